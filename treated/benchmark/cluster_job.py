"""What runs inside one submitted job, and what it does when Slurm takes its node away."""

import logging
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import submitit
from submitit.helpers import Checkpointable

from treated.benchmark.schema import Config
from treated.errors import UserError
from treated.store import write_atomically


@dataclass
class Job(Checkpointable):
    """Its progress lives in the stage cache, so after a requeue it simply starts again."""

    step: str
    config: Config
    run_id: str
    folder: Path
    shard: int | None = None
    # submitit's local executor hides the GPUs. This gives back the submitter's view of them.
    environment: dict[str, str | None] | None = None

    @property
    def name(self) -> str:
        return self.step if self.shard is None else f"{self.step}-{self.shard}"

    @property
    def done_file(self) -> Path:
        return self.folder / f"{self.name}.done"

    def __call__(self) -> None:
        if submitit.JobEnvironment().global_rank == 0:
            _requeue_when_warned()
        for name, value in (self.environment or {}).items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        log = logging.getLogger("treated")
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
        try:
            self._work()
        except (UserError, OSError) as error:
            _fail(error)

    def _work(self) -> None:
        from treated.benchmark import runner
        from treated.training.ranks import run_once

        command = partial(runner.run_command, self.step, self.config, run_id=self.run_id)
        if self.step == "train":
            if run_once(self.config.trainer, command) is None:
                return  # only the first node speaks for the job
        elif self.shard is not None:
            runner.run_shard(self.config, self.shard)
        else:
            command(after_shards=True)
        write_atomically(self.done_file, "")


def _requeue_when_warned() -> None:
    """Slurm warns of a time-out with submitit's signal, and of a pre-emption with SIGTERM."""
    warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
    submitit_requeue: Any = signal.getsignal(warning)

    def stop(number: int, frame: FrameType | None) -> None:
        # Requeueing sends SIGTERM too, which must not cut short `scontrol` or W&B's last words.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(warning, signal.SIG_IGN)
        if number == warning or _left_running():
            try:
                submitit_requeue(warning, frame)
            except Exception as error:  # let through, it would pass for one text's error
                _fail(error)
        sys.exit(128 + number)

    signal.signal(warning, stop)
    signal.signal(signal.SIGTERM, stop)


def _left_running() -> bool:
    """True in a pre-emption's grace time. False once Slurm has cancelled or requeued the job."""
    job = submitit.JobEnvironment()
    if job.cluster != "slurm":
        return False
    query = ["squeue", "--noheader", "--format=%T", f"--jobs={job.job_id}"]
    return subprocess.run(query, capture_output=True, text=True).stdout.strip() == "RUNNING"


def _fail(error: Exception) -> NoReturn:
    print(f"treated: error: {error}", file=sys.stderr)
    sys.exit(2)
