"""Running jobs in processes on this machine."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait

from lit_ertransfer.errors import Interrupted
from lit_ertransfer.study.cost import longest_first
from lit_ertransfer.study.jobs import Job


def run_locally(
    jobs: Sequence[Job], on_wait: Callable[[set[str]], None], processes: int
) -> dict[str, str]:
    """Workers are reused, since imports take seconds, and replaced if they die."""
    waiting, idle = longest_first(jobs), list[_Worker]()
    busy: dict[_Worker, Job] = {}
    ended: set[str] = set()
    failures: dict[str, str] = {}
    try:
        while waiting or busy:
            for job in [job for job in waiting if job.needs <= ended]:
                if failed := sorted(job.needs & failures.keys()):
                    failures[job.name] = f"its sources failed ({failed[0]})"
                    ended.add(job.name)
                elif len(busy) < processes:
                    worker = idle.pop() if idle else _Worker()
                    busy[worker] = job
                    worker.connection.send(job)
                else:
                    continue
                waiting.remove(job)
            ready = wait([worker.connection for worker in busy], timeout=0.5)
            for worker in [worker for worker in busy if worker.connection in ready]:
                name, cause = busy.pop(worker).name, worker.result()
                ended.add(name)
                if cause is not None:
                    failures[name] = cause
                if worker.process.is_alive():
                    idle.append(worker)
            on_wait(ended)
    finally:
        workers = [*idle, *busy]
        for worker in workers:
            worker.process.terminate()  # a worker that is training saves first
        for worker in workers:
            worker.process.join()
    return failures


class _Worker:
    def __init__(self) -> None:
        context = get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs,))
        self.process.start()
        theirs.close()

    def result(self) -> str | None:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            return f"its process ended with status {self.process.exitcode} (out of memory?)"


def _serve(connection: Connection) -> None:
    # Ctrl-C reaches the study's process too, which then stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        while True:
            connection.send(connection.recv()())
    except (Interrupted, EOFError):
        pass


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
