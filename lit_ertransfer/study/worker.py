"""A local worker process. This module imports nothing slow, so that it is in charge at once."""

import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.connection import Connection
from pathlib import Path

from lit_ertransfer.errors import Interrupted
from lit_ertransfer.importing import import_quickly
from lit_ertransfer.quiet import quiet_libraries


def serve(connection: Connection, gpu: int | None) -> None:
    """Run each job that arrives, and answer with the cause of its failure, or None."""
    _see_only(gpu)
    # Ctrl-C reaches the study's process too, which then stops us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    quiet_libraries()
    try:
        while True:
            # The log comes first, to catch what a job's imports print.
            _print_to(connection.recv())
            import_quickly("lit_ertransfer.study.jobs")
            connection.send(connection.recv()())
    except Interrupted as stop:
        sys.exit(stop.exit_status)
    except EOFError:
        pass


def _see_only(gpu: int | None) -> None:
    """Before CUDA starts, so that no library can take memory on another worker's GPU."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    # `gpu` counts among those that the study's process sees.
    name = "" if gpu is None else visible.split(",")[gpu].strip() if visible else str(gpu)
    os.environ["CUDA_VISIBLE_DEVICES"] = name


def _print_to(path: Path) -> None:
    """Whatever a library, a compiler or a user's agent prints would garble the terminal."""
    # If the log cannot be written, the job is about to say why.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
                stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
