"""Running jobs on Slurm, as job arrays.

All jobs of one `out` folder have one name in Slurm, which is how a study finds those of its earlier
start. Their states come from `squeue`, since not every cluster has `sacct`. Their results come
from the batches' folders, so none of submitit's pickles is read back.
"""

import logging
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lit_ertransfer.errors import Interrupted, UserError
from lit_ertransfer.files import write_text
from lit_ertransfer.hashing import digest
from lit_ertransfer.study import cost
from lit_ertransfer.study.jobs import Job, SourceJob
from lit_ertransfer.study.slurm_settings import sbatch_parameters

log = logging.getLogger(__name__)

# Slurm's default MaxArraySize allows no more.
LONGEST_ARRAY = 1_000
SECONDS_WITHOUT_ANSWER = 600
_FAILURE = "failure.txt"
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
_USUAL_REASONS = {"None", "Priority", "Resources", "Dependency", "JobArrayTaskLimit"}


def check_available() -> None:
    if find_spec("submitit") is None:
        raise UserError("--executor slurm needs the extra `slurm`. Run `pip install submitit`.")
    for program in ("sbatch", "srun", "squeue", "scancel"):
        if shutil.which(program) is None:
            raise UserError(
                f"--executor slurm needs Slurm, and there is no `{program}` here. "
                "Run this on a cluster's login node, or leave out --executor."
            )


def run_on_slurm(
    jobs: Sequence[Job],
    on_wait: Callable[[set[str]], None],
    out: Path,
    settings: Mapping[str, Any],
    processes: int,
) -> dict[str, str]:
    queue, folder = _Queue(f"lit-ertransfer-{digest(str(out.resolve()), 8)}"), out / "slurm"
    try:
        if queue.refresh():
            log.info("Waiting for the Slurm jobs of an earlier start, named %s.", queue.name)
            queue.wait(lambda: on_wait(set()))
        left = [job for job in cost.longest_first(jobs) if not job.is_done()]
        ids = _submit(left, queue, folder, settings, processes)

        def show() -> None:
            on_wait({job.name for job in jobs if ids.get(job.name) not in queue.live})

        def in_sight() -> bool:
            """A shared file system may show a job's files only some time after its end."""
            return all(job.is_done() for job in left if queue.state(ids[job.name]) == "COMPLETED")

        queue.wait(show, in_sight)
    except Interrupted:
        queue.cancel()
        raise
    return {
        job.name: _cause(job, ids[job.name], queue.last_seen.get(ids[job.name]), folder)
        for job in left
        if not job.is_done()
    }


def _submit(
    jobs: Sequence[Job], queue: "_Queue", folder: Path, settings: Mapping[str, Any], processes: int
) -> dict[str, str]:
    """Each array waits for the one before: sources come first, and `processes` limits them all."""
    import submitit

    ids, dependency = dict[str, str](), None
    for array in _arrays(jobs):
        # With `exec` and no srun, Slurm's SIGTERM reaches our process, which then has time to save.
        executor = submitit.SlurmExecutor(folder, python=f"exec {shlex.quote(sys.executable)}")
        executor.update_parameters(
            **sbatch_parameters(settings, array),
            job_name=queue.name,
            dependency=dependency,
            array_parallelism=processes,
            use_srun=False,
            stderr_to_stdout=True,
            signal_delay_s=0,
        )
        for job in array:
            (job.folder / _FAILURE).unlink(missing_ok=True)
        try:
            submitted = executor.map_array(_run_job, array)
        except submitit.core.utils.FailedJobError as error:
            queue.cancel()
            cause = " ".join(str(error).split())
            raise UserError(f"Slurm refused the jobs. Check the `slurm` block. {cause}") from error
        ids |= {job.name: each.job_id for job, each in zip(array, submitted, strict=True)}
        array_id = submitted[0].job_id.partition("_")[0]
        dependency = f"afterany:{array_id}"
        log.info("Submitted Slurm job %s, with %d of the batches.", array_id, len(array))
    return ids


def _arrays(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    for sources in (True, False):
        stage = [job for job in jobs if isinstance(job, SourceJob) == sources]
        for first in range(0, len(stage), LONGEST_ARRAY):
            yield stage[first : first + LONGEST_ARRAY]


def _run_job(job: Job) -> None:
    """On the compute node."""
    # submitit ignores SIGTERM. While a batch trains, its own handler saves first.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        cause = job()
    except Interrupted as stop:
        sys.exit(stop.exit_status)
    if cause is not None:
        with suppress(OSError):
            write_text(job.folder / _FAILURE, cause)
        sys.exit(cause)


def _cause(job: Job, job_id: str, state: str | None, folder: Path) -> str:
    if (job.folder / _FAILURE).exists():
        return (job.folder / _FAILURE).read_text("utf-8")
    ending = f"ended as {state}" if state in _ENDED else "left the queue without a result"
    if (output := folder / f"{job_id}_0_log.out").exists():
        ending += f" (see {output})"
    return f"Slurm job {job_id} {ending}"


class _Queue:
    """The user's jobs of one name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.live: set[str] = set()
        # Slurm forgets a job some minutes after its end.
        self.last_seen: dict[str, str] = {}
        self._states: dict[str, str] = {}
        self._reasons = set(_USUAL_REASONS)

    def state(self, job_id: str) -> str | None:
        return self._states.get(job_id)

    def refresh(self) -> set[str]:
        """Returns the jobs that have not ended."""
        listing = self._call("squeue", "--noheader", "--array", "--states=all", "--format=%i|%T|%r")
        self._states = {}
        for job_id, state, reason in (line.split("|", 2) for line in listing.splitlines()):
            self._states[job_id] = state
            if state == "PENDING" and reason not in self._reasons:
                self._reasons.add(reason)
                log.warning("Slurm job %s is waiting, with the reason: %s.", job_id, reason)
        self.last_seen |= self._states
        self.live = {job_id for job_id, state in self._states.items() if state not in _ENDED}
        return self.live

    def wait(self, show: Callable[[], None], settled: Callable[[], bool] = lambda: True) -> None:
        began = answered = busy = time.monotonic()
        while True:
            try:
                self.refresh()
            except UserError:
                # A controller that is busy or restarting is no reason to abandon its jobs.
                if time.monotonic() - answered > SECONDS_WITHOUT_ANSWER:
                    raise
            else:
                answered = time.monotonic()
                show()
                if self.live:
                    busy = answered
                elif settled() or answered - busy > 120:
                    return
            # Short studies end promptly, and long ones spare the controller.
            time.sleep(min(0.5 + (time.monotonic() - began) / 30, 30))

    def cancel(self) -> None:
        self._call("scancel")

    def _call(self, program: str, *options: str) -> str:
        command = [program, "--me", f"--name={self.name}", *options]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise UserError(
                f"`{program}` failed ({' '.join(done.stderr.split())}). "
                "Once Slurm answers, the same command takes up the jobs that are in its queue."
            )
        return done.stdout
