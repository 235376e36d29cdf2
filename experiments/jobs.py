"""Run `treated eval` for a list of jobs, and keep each one's small result files."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from treated.pipeline.provenance import hardware, source_commit
from treated.store import write_atomically

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "experiments" / "results"
RUNS = Path("runs") / "experiments"


@dataclass(frozen=True)
class Job:
    name: str  # its folder under experiments/results
    config: str
    overrides: str = ""
    needs_gpu: bool = False
    kept: bool = True  # whether the docs quote it


def parse_arguments(description: str | None) -> argparse.Namespace:
    return argument_parser(description).parse_args()


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="given to every job")
    parser.add_argument("--only", action="append", metavar="GLOB", help="the jobs to run, by name")
    parser.add_argument("--parallel", type=int, default=1, metavar="N", help="jobs at a time")
    parser.add_argument("--minutes", type=float, help="stop then; the same command goes on")
    return parser


def is_chosen(name: str, arguments: argparse.Namespace) -> bool:
    return any(fnmatch(name, glob) for glob in arguments.only or "*")


def run_jobs(jobs: Sequence[Job], arguments: argparse.Namespace) -> bool:
    """Whether all succeeded. Finished stages are cached, so a second call goes on from there."""
    chosen = [job for job in jobs if is_chosen(job.name, arguments)]
    if not shutil.which("nvidia-smi"):
        for job in (job for job in chosen if job.needs_gpu):
            print(f"{job.name}: not run, because it needs a GPU")
        chosen = [job for job in chosen if not job.needs_gpu]
    deadline = arguments.minutes and time.monotonic() + 60 * arguments.minutes
    with ThreadPoolExecutor(arguments.parallel) as pool:
        return all(list(pool.map(lambda job: _run(job, arguments, deadline), chosen)))


def _run(job: Job, arguments: argparse.Namespace, deadline: float | None) -> bool:
    out, started = RUNS / job.name, time.monotonic()
    out.mkdir(parents=True, exist_ok=True)
    settings = [*job.overrides.split(), *arguments.overrides, f"out={out}"]
    command = [sys.executable, "-m", "treated", "eval", job.config, *settings]
    if deadline and started > deadline:
        status = None
    elif arguments.parallel == 1:
        status = _call(command, deadline)
    else:
        with open(out / "log.txt", "w") as log:
            one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | dict(os.environ)
            status = _call(command, deadline, stdout=log, stderr=log, env=one_thread)
    outcome = {None: "unfinished, so run this again", 0: "done"}.get(status, f"FAILED, see {out}")
    print(f"{job.name}: {outcome} ({time.monotonic() - started:.0f} s)", flush=True)
    if status == 0 and job.kept:
        keep(out, RESULTS / job.name)
    return status == 0


def _call(command: list[str], deadline: float | None, **options: Any) -> int | None:
    """None if it was interrupted at the deadline, which keeps all finished work."""
    with subprocess.Popen(command, **options) as process:
        try:
            return process.wait(deadline and deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
    return 0 if process.returncode == 0 else None


def keep(out: Path, kept: Path) -> None:
    kept.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(out / "results.csv", kept / "results.csv")
    if (out / "defences.json").exists():
        shutil.copyfile(out / "defences.csv", kept / "defences.csv")
        comparison = json.loads((out / "defences.json").read_text())
        comparison["trials"] = []  # they quote the data
        (kept / "defences.json").write_text(json.dumps(comparison) + "\n")
    config = (out / "config.yaml").read_text()
    if root := os.environ.get("TREATED_DATA"):  # so that the config runs on another machine
        config = config.replace(f": {root}/", ": ${oc.env:TREATED_DATA}/")
    (kept / "config.yaml").write_text(config)
    run = json.loads((out / "run.json").read_text())
    record = run["provenance"] | {"warnings": run["warnings"]}
    (kept / "provenance.json").write_text(json.dumps(record, indent=1) + "\n")


def keep_part(path: Path, measure: Callable[[], dict[str, Any]]) -> None:
    """A measurement that is no run. One that this commit has made is not made again."""
    commit, started = source_commit(), time.monotonic()
    made = commit and path.exists() and json.loads(path.read_bytes()).get("commit") == commit
    if not made or str(commit).endswith("-dirty"):
        part = measure() | {"commit": commit, "hardware": hardware()}
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(part) + "\n")
        print(f"{path.relative_to(RESULTS)}: done ({time.monotonic() - started:.0f} s)", flush=True)


def kept_jobs(*groups: str) -> list[str]:
    """The names of the measured jobs under these folders."""
    kept = (
        path.parent for group in groups for path in sorted((RESULTS / group).rglob("results.csv"))
    )
    return [folder.relative_to(RESULTS).as_posix() for folder in kept]


def result_rows(name: str) -> list[dict[str, Any]]:
    """A job's kept rows; none if it has not been measured."""
    path = RESULTS / name / "results.csv"
    return _parsed(path.read_bytes()) if path.exists() else []


@cache
def _parsed(content: bytes) -> list[dict[str, Any]]:
    from treated.evaluation.results import Result, cells, to_records
    from treated.report.run_folder import parse_table

    return list(map(cells, to_records(Result, parse_table(Result, content))))


def provenance(name: str) -> dict[str, Any]:
    path = RESULTS / name / "provenance.json"
    return json.loads(path.read_text()) if path.exists() else {}
