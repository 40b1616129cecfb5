"""Running jobs in processes on this machine."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import wait

import psutil

from lit_ertransfer.study import cost
from lit_ertransfer.study.jobs import Job
from lit_ertransfer.study.worker import serve


def processes_that_fit(jobs: Sequence[Job]) -> int:
    """As many as the cores and the free memory allow."""
    process = psutil.Process()
    # macOS does not say which cores a process may use.
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count()
    threads = max((job.execution.threads for job in jobs), default=1)
    free, sizes = psutil.virtual_memory().available, [cost.memory(job) for job in jobs]
    counts = range(1, (cores or 1) // threads + 1)
    return max((count for count in counts if cost.peak_memory(sizes, count) <= free), default=1)


def run_locally(
    jobs: Sequence[Job], on_wait: Callable[[set[str]], None], processes: int
) -> dict[str, str]:
    """Workers are reused, since imports take seconds, and replaced if they die."""
    waiting, workers = cost.longest_first(jobs), list[_Worker]()
    ended: set[str] = set()
    failures: dict[str, str] = {}
    try:
        while len(ended) < len(jobs):
            workers = [worker for worker in workers if worker.job or worker.process.is_alive()]
            for job in [job for job in waiting if job.needs <= ended]:
                if idle := _idle_worker_for(job, workers, processes):
                    idle.start(job)
                    waiting = [other for other in waiting if other is not job]
            ready = wait([worker.connection for worker in workers], timeout=0.5)
            for worker in workers:
                if worker.job and worker.connection in ready:
                    name = worker.job.name
                    if (cause := worker.finish(worker.job)) is not None:
                        failures[name] = cause
                    ended.add(name)
            on_wait(ended)
    finally:
        for worker in workers:
            worker.process.terminate()  # a worker that is training saves first
        for worker in workers:
            worker.process.join()
    return failures


def _idle_worker_for(job: Job, workers: list["_Worker"], processes: int) -> "_Worker | None":
    """Starts one if need be, and adds it to `workers`. No two of them share a GPU."""
    busy = [worker.gpu for worker in workers if worker.job]
    free: Sequence[int | None] = (
        [gpu for gpu in job.gpus if gpu not in busy] if job.gpus else [None]
    )
    if len(busy) >= processes or not free:
        return None
    idle = [worker for worker in workers if not worker.job]
    if suited := next((worker for worker in idle if worker.gpu in free), None):
        return suited
    if len(workers) >= processes:  # one that is bound to another device makes way
        idle[0].process.terminate()
        idle[0].process.join()
        workers.remove(idle[0])
    workers.append(_Worker(free[0]))
    return workers[-1]


class _Worker:
    def __init__(self, gpu: int | None) -> None:
        context = get_context("spawn")
        self.gpu = gpu
        self.job: Job | None = None
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, gpu))
        self.process.start()
        theirs.close()

    def start(self, job: Job) -> None:
        self.job = job
        with suppress(OSError):  # it has died, which `finish` reports
            self.connection.send(job.log)
            self.connection.send(job)

    def finish(self, job: Job) -> str | None:
        self.job = None
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
        if self.process.exitcode == -9:
            return "its process was killed, perhaps for lack of memory (try fewer --jobs)"
        return f"its process ended with status {self.process.exitcode} (see {job.log})"
