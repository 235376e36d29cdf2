"""The `cluster.*` keys: where `treated submit` runs its jobs, and with what."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class JobResources:
    """What one kind of job asks Slurm for. Memory and GPUs are per node, CPUs per task."""

    minutes: int = 240
    cpus: int = 4
    memory_gb: float | None = None
    # None: training takes `trainer.devices` GPUs unless its accelerator is the CPU; other jobs
    # take one if training does.
    gpus: int | None = None
    partition: str | None = None  # None: `cluster.partition`


@dataclass
class ClusterConfig:
    """Nodes and tasks of the training job come from `trainer.num_nodes` and `trainer.devices`."""

    executor: str = "slurm"  # or "local": the same jobs as processes on this machine
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    shards: int = 4  # tasks in the attack array
    max_parallel_shards: int | None = None
    max_timeouts: int = 3  # requeues after running out of time; pre-emptions are not counted
    warning_seconds: int = 90  # how long before its time limit a job is told to requeue
    wait: bool = False  # follow the jobs to their end; the local executor always does
    setup: list[str] = field(default_factory=list)  # shell lines run before each job
    sbatch: dict[str, Any] = field(default_factory=dict)  # further sbatch options
    train: JobResources = field(default_factory=JobResources)
    attack: JobResources = field(default_factory=JobResources)
    eval: JobResources = field(default_factory=JobResources)
