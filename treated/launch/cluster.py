"""`treated submit`: training, an array of attack shards and evaluation, as a chain of jobs."""

import itertools
import logging
import os
import secrets
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from treated.console import say
from treated.errors import UserError
from treated.launch import cluster_slurm
from treated.launch.cluster_job import Job
from treated.pipeline import preflight, seeds
from treated.pipeline.config import SeedConfigs
from treated.pipeline.plan import make_plan, settled
from treated.pipeline.schema import Config
from treated.pipeline.tracking import asked_mode, choose_mode
from treated.report.run_folder import read_run
from treated.report.terminal import format_results

_LONGEST_POLL_SECONDS = 30
_LOG_LINES_SHOWN = 12

log = logging.getLogger(__name__)
Submitted = list[tuple[Job, submitit.Job[Any]]]


@dataclass(frozen=True, eq=False)
class Step:
    jobs: list[Job]  # several are an array
    after: list["Step"]  # they start once all the jobs of these have succeeded

    @property
    def title(self) -> str:
        return self.jobs[0].title

    def executor(self, ids: Mapping["Step", str]) -> cluster_slurm.Executor:
        job, after = self.jobs[0], ":".join(ids[step] for step in self.after)
        return cluster_slurm.executor_for(job.config, job.step, job.folder, after)


def submit(loaded: Config | SeedConfigs, *, dry_run: bool) -> None:
    if isinstance(loaded, SeedConfigs):
        loaded = seeds.settled_seeds(loaded)
        config, out = loaded.configs[0], loaded.out
        steps = _chains_and_summary(loaded)
    else:
        config = loaded = settled(loaded)
        out = Path(config.out).expanduser()
        steps = _chain(config, os.environ.get("WANDB_RUN_ID"))
    if dry_run:
        _print_scripts(steps)
        return
    local = config.cluster.executor == "local"
    if not local:
        cluster_slurm.require_slurm()
    _check_run(loaded)
    for job in (step.jobs[0] for step in steps if not step.after):
        say(f"Logs are in {job.folder}, and the W&B run id is {job.run_id}.")
    if local:
        submitted = _run_locally(config, steps)
    else:
        submitted = _queue(steps)
        if not config.cluster.wait:
            say(f"The results will be in {out}.")
            return
        _wait_for_slurm(submitted)
    _check_finished(submitted)
    if isinstance(loaded, SeedConfigs):
        seeds.print_summary(out)
    else:
        say(f"\n{format_results(read_run(out))}\n\nThe results are in {out}")


def _check(config: Config) -> None:
    nodes = config.trainer.get("num_nodes", 1)
    if type(nodes) is not int or nodes < 1:
        raise UserError(f"trainer.num_nodes must be a whole number above 0, not {nodes!r}.")
    if nodes > 1 and config.cluster.executor == "local":
        raise UserError(f"cluster.executor=local has one node, but trainer.num_nodes is {nodes}.")


def _check_run(loaded: Config | SeedConfigs) -> None:
    """Find now what would otherwise fail after hours in the queue."""
    if isinstance(loaded, SeedConfigs):
        choose_mode(loaded.configs[0].wandb.mode)
        seeds.prepare(loaded, "run")
    else:
        choose_mode(loaded.wandb.mode)
        preflight.check_settings(loaded)
        preflight.check(make_plan(loaded), "run")


def _chain(config: Config, run_id: str | None, *, listed: bool = False) -> list[Step]:
    _check(config)
    run_id = run_id or secrets.token_hex(4)
    job = Job("train", config, run_id, _log_folder(config, run_id), listed=listed)
    # A job may start in another folder, or without this environment, and must still stay offline.
    if (mode := asked_mode(config.wandb.mode)) in ("offline", "disabled"):
        job.environment = {"WANDB_MODE": mode}
    shards = 0 if config.attack.file else min(config.cluster.shards, config.attack.examples)
    attacks = [replace(job, step="attack", shard=shard) for shard in range(shards)]
    steps: list[Step] = []
    for jobs in filter(None, [[job], attacks, [replace(job, step="eval")]]):
        steps.append(Step(jobs, after=steps[-1:]))
    return steps


def _chains_and_summary(loaded: SeedConfigs) -> list[Step]:
    """The seeds run side by side, and one more job waits for them all."""
    chains = [_chain(each, seeds.seed_run_id(each), listed=True) for each in loaded.configs]
    config = replace(loaded.configs[0], out=str(loaded.out))
    summary = Job("summary", config, "", _log_folder(config, "summary"))
    return [*itertools.chain(*chains), Step([summary], after=[chain[-1] for chain in chains])]


def _log_folder(config: Config, name: str) -> Path:
    jobs = Path(config.out).expanduser().absolute() / "jobs"
    folder = jobs / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}"
    if not str(folder).isprintable() or {"%", "\\"} & set(str(folder)):
        raise UserError(f"Slurm cannot write logs under {jobs}: choose a plainer `out`.")
    return folder


def _print_scripts(steps: Sequence[Step]) -> None:
    ids = {step: f"{step.title.upper().replace('-', '_')}_JOB_ID" for step in steps}
    for step in steps:
        say(f"# ----- {step.title} -----\n{step.executor(ids).script(len(step.jobs))}")


def _queue(steps: Sequence[Step]) -> Submitted:
    submitted: Submitted = []
    ids: dict[Step, str] = {}
    try:
        for step in steps:
            handles = step.executor(ids).submit_array(step.jobs)
            submitted += zip(step.jobs, handles, strict=True)
            ids[step] = _slurm_id(handles[0])
            array = f" ({len(step.jobs)} shards)" if len(step.jobs) > 1 else ""
            say(f"Submitted {step.title} as job {ids[step]}{array}.")
    except BaseException as error:
        # Half a chain would spend its hours and leave no result.
        cluster_slurm.cancel(list(ids.values()))
        if isinstance(error, FailedJobError):
            reason = " ".join(str(error).split())
            raise UserError(
                f"Slurm refused the {step.title} job, so none is queued: {reason}"
            ) from error
        raise
    return submitted


def _slurm_id(handle: submitit.Job[Any]) -> str:
    return handle.job_id.partition("_")[0]


def _wait_for_slurm(submitted: Submitted) -> None:
    # submitit's own `result` needs Slurm's accounting, and without it hangs on a killed job.
    ids = {_slurm_id(handle) for _, handle in submitted}
    started = time.monotonic()
    while True:
        try:
            if not ids & cluster_slurm.queued_jobs():
                return
        except UserError as error:
            log.warning("%s Still waiting.", error)
        time.sleep(min(1 + (time.monotonic() - started) / 50, _LONGEST_POLL_SECONDS))


def _run_locally(config: Config, steps: Sequence[Step]) -> Submitted:
    cluster = config.cluster
    at_once = cluster.max_parallel_shards or max((os.cpu_count() or 1) // config.attack.workers, 1)
    submitted: Submitted = []
    for jobs in (step.jobs for step in steps):
        executor = submitit.LocalExecutor(jobs[0].folder, max_num_timeout=cluster.max_timeouts)
        executor.update_parameters(
            timeout_min=cluster.resources(jobs[0].step).minutes,
            signal_delay_s=cluster.warning_seconds,
            stderr_to_stdout=True,
        )
        for job in jobs:
            _wait_until_fewer(submitted, at_once)
            # submitit's local executor hides the GPUs. This gives back the submitter's view.
            gpus = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}
            job.environment = job.environment | gpus
            submitted.append((job, handle := executor.submit(job)))
            say(f"Started {job.name} as local job {handle.job_id}.")
        _wait_until_fewer(submitted, 1)
        if not all(job.done_file.exists() for job in jobs):
            break
    return submitted


def _wait_until_fewer(submitted: Submitted, running: int) -> None:
    while sum(not handle.done() for _, handle in submitted) >= running:
        time.sleep(0.2)


def _check_finished(submitted: Submitted) -> None:
    for job, handle in submitted:
        if not job.done_file.exists():
            raise UserError(
                f"The {job.name} job ({handle.job_id}) did not finish, so the later ones did not "
                f"run. Submit again to go on from where it stopped. {_log_ending(handle)}"
            )


def _log_ending(handle: submitit.Job[Any]) -> str:
    path = handle.paths.stdout
    if not path.exists():
        return "It never started."
    with path.open(errors="replace") as file:
        return f"{path} ends:\n{''.join(deque(file, _LOG_LINES_SHOWN)).rstrip()}"
