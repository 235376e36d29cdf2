"""Turn the `cluster.*` keys into sbatch scripts, and ask Slurm about its jobs."""

import getpass
import shutil
import subprocess
from pathlib import Path
from typing import Any

from submitit import SlurmExecutor

from treated.errors import UserError
from treated.pipeline.plan import keeps_victim_on_cpu
from treated.pipeline.schema import Config

_CPUS_PER_PROCESS = 2
_RUN_LOCALLY = "To run the same jobs on this machine, add cluster.executor=local."


class Executor(SlurmExecutor):
    @classmethod
    def affinity(cls) -> int:
        return 1  # a dry run needs no Slurm, and `require_slurm` has the better message

    def script(self, jobs: int) -> str:
        """What sbatch would be given for this many jobs."""
        if jobs > 1:
            self.parameters["map_count"] = jobs
        return self._make_submission_file_text(self._submitit_command_str, uid="")


def executor_for(config: Config, step: str, folder: Path, after: str | None) -> Executor:
    """One task a node: it starts a training rank for each of the node's devices itself."""
    cluster = config.cluster
    resources = cluster.resources(step)
    partition = resources.partition or cluster.partition
    gpus = resources.gpus
    if gpus is None:
        gpus = _default_gpus(config, step, partition)
    processes = (_devices(config) or gpus or 1) if step == "train" else config.attack.workers
    options: dict[str, Any] = {
        name: value
        for name, value in cluster.sbatch.items()
        if value is not None and value is not False
    }
    options["requeue"] = True
    if after:  # without the second option, a failed parent leaves its child pending for ever
        options |= {"dependency": f"afterok:{after}", "kill-on-invalid-dep": "yes"}
    executor = Executor(folder, max_num_timeout=cluster.max_timeouts)
    executor.update_parameters(
        job_name=f"treated-{step}",
        partition=partition,
        account=cluster.account,
        qos=cluster.qos,
        constraint=cluster.constraint,
        time=resources.minutes,
        nodes=config.trainer.get("num_nodes", 1) if step == "train" else 1,
        ntasks_per_node=1,
        cpus_per_task=(cpus := resources.cpus or _CPUS_PER_PROCESS * processes),
        gpus_per_node=gpus or None,
        array_parallelism=cluster.max_parallel_shards or cluster.shards,
        signal_delay_s=cluster.warning_seconds,
        setup=cluster.setup or None,
        stderr_to_stdout=True,
        # Some releases of srun do not take the CPUs of a task from sbatch.
        srun_args=[f"--cpus-per-task={cpus}", "--kill-on-bad-exit=1"],
        additional_parameters=options,
    )
    if resources.memory_gb:
        executor.update_parameters(mem=f"{round(resources.memory_gb * 1024)}M")
    return executor


def _devices(config: Config) -> int | None:
    """Training devices on each node; None where Lightning is to take all that it finds."""
    devices = config.trainer.get("devices", 1)
    if isinstance(devices, list):
        return len(devices)
    return devices if isinstance(devices, int) and devices > 0 else None


def _default_gpus(config: Config, step: str, partition: str | None) -> int:
    accelerator = config.trainer.get("accelerator", "auto")
    choice = accelerator if step == "train" and accelerator != "auto" else config.device
    if choice == "cpu" or step == "summary" or (step != "train" and keeps_victim_on_cpu(config)):
        return 0
    if choice == "auto" and not _has_gpus(partition):
        return 0
    if step != "train":
        return 1
    if devices := _devices(config):
        return devices
    raise UserError("Slurm needs a number of GPUs: set trainer.devices or cluster.train.gpus.")


def _has_gpus(partition: str | None) -> bool:
    try:
        lines = _ask("sinfo", "--format=%P %G").splitlines()
    except UserError:
        return True  # a dry run away from the cluster
    wanted = partition.split(",") if partition else []
    return any(
        "gpu" in resources and (name.rstrip("*") in wanted if wanted else name.endswith("*"))
        for name, _, resources in (line.partition(" ") for line in lines)
    )


def require_slurm() -> None:
    try:
        _ask("sinfo")
    except UserError as error:
        raise UserError(f"{error} {_RUN_LOCALLY}") from None


def queued_jobs() -> set[str]:
    """The user's unfinished jobs; an array counts under its own id."""
    return set(_ask("squeue", f"--user={getpass.getuser()}", "--format=%F").split())


def cancel(job_ids: list[str]) -> None:
    if job_ids:
        subprocess.run(["scancel", *job_ids], check=False)


def _ask(program: str, *options: str) -> str:
    if not shutil.which(program):
        raise UserError(f"There is no Slurm here: {program} is not on the PATH.")
    answer = subprocess.run([program, "--noheader", *options], capture_output=True, text=True)
    if answer.returncode:
        reason = answer.stderr.strip().rpartition("\n")[2]
        raise UserError(f"Slurm does not answer ({reason}).")
    return answer.stdout
