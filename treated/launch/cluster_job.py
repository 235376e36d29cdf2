"""What runs inside one submitted job, and what it does when Slurm takes its node away."""

import logging
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import submitit
from submitit.helpers import Checkpointable

from treated.errors import UserError
from treated.pipeline.schema import Config
from treated.store import write_atomically

_WARNING_LAG_SECONDS = 2  # some clusters send SIGTERM first, and the warning right after it


@dataclass
class Job(Checkpointable):
    """Its progress lives in the stage cache, so after a requeue it simply starts again."""

    step: str
    config: Config
    run_id: str
    folder: Path
    shard: int | None = None
    listed: bool = False  # the config's seed is one of a list
    environment: dict[str, str | None] = field(default_factory=dict)  # None removes a variable

    @property
    def title(self) -> str:
        """Of its step, which all the shards share."""
        return f"seed-{self.config.seed}-{self.step}" if self.listed else self.step

    @property
    def name(self) -> str:
        return self.title if self.shard is None else f"{self.title}-{self.shard}"

    @property
    def done_file(self) -> Path:
        return self.folder / f"{self.name}.done"

    def __call__(self) -> None:
        if submitit.JobEnvironment().global_rank == 0:
            _requeue_when_warned()
        for name, value in self.environment.items():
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
        from treated.pipeline import runner, seeds
        from treated.training.ranks import run_once

        command = partial(runner.run_command, self.step, self.config, run_id=self.run_id)
        if self.step == "train":
            if run_once(self.config.trainer, command) is None:
                return  # only the first node speaks for the job
        elif self.step == "summary":
            seeds.write_summary(Path(self.config.out))
        elif self.shard is not None:
            runner.run_shard(self.config, self.shard)
        else:
            command(after_shards=True)
        write_atomically(self.done_file, "")


def _requeue_when_warned() -> None:
    """Slurm warns of a time-out with submitit's signal, and of a pre-emption with SIGTERM.

    Any other SIGTERM ends the job: Slurm has cancelled it, requeued it, or seen a task fail.
    """
    warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG}"]
    submitit_requeue: Any = signal.getsignal(warning)
    received: list[int] = []

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if len(received) > 1:
            return
        # Requeueing sends SIGTERM to the whole job, and `scontrol` must inherit deafness to it.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        preempted = number == signal.SIGTERM and _in_grace_time()
        if number == signal.SIGTERM and not preempted:
            time.sleep(_WARNING_LAG_SECONDS)
        if preempted or warning in received:
            try:
                submitit_requeue(warning, frame)
            except Exception as error:  # let through, it would pass for one text's error
                _fail(error)
        sys.exit(128 + number)

    signal.signal(warning, stop)
    signal.signal(signal.SIGTERM, stop)


def _in_grace_time() -> bool:
    """Whether Slurm has chosen this job for pre-emption, but has not stopped it yet."""
    job = submitit.JobEnvironment()
    if job.cluster != "slurm":
        return False
    query = ["scontrol", "show", "job", job.job_id]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace").stdout
    return "JobState=RUNNING" in answer and bool(re.search(r"PreemptTime=\d", answer))


def _fail(error: Exception) -> NoReturn:
    print(f"treated: error: {error}", file=sys.stderr)
    sys.exit(2)
