"""What the default guard costs, as ratios in one run. Run it on an otherwise idle machine.

The measurements replace those in experiments/results/speed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import Any

from experiments import guard_timings
from experiments.documents import update_documents
from experiments.jobs import ROOT
from experiments.tables import guard_speed
from experiments.tables.speed import KEPT
from treated.classifiers.base import Storable
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.provenance import hardware, source_commit
from treated.pipeline.stages.cache import StageCache
from treated.store import write_atomically

_WORK = Path("runs") / "bench"


def _victim(config: str) -> Path:
    plan = make_plan(load_config(config, ["device=cpu", "detect.methods=combined"]))
    victim = steps.train(StageCache(), plan).victim.classifier
    assert isinstance(victim, Storable)
    victim.save(_WORK / config)
    return _WORK / config


def _run(module: str, *arguments: object) -> None:
    command = [sys.executable, "-m", f"experiments.{module}", *map(str, arguments)]
    # As the `treated` command does; both sides of every ratio get it.
    subprocess.run(command, check=True, env={"THP_MEM_ALLOC_ENABLE": "1"} | dict(os.environ))


def _timings(part: str, checkout: Path, work: Path) -> Any:
    """With a cache of its own, so that no side reuses the other's. None if the other fails."""
    work.mkdir(parents=True, exist_ok=True)
    settings = {"PYTHONPATH": checkout, "TREATED_CACHE": work / "cache", "OMP_NUM_THREADS": 1}
    settings["WANDB_MODE"] = "disabled"
    environment = dict(os.environ) | {name: str(value) for name, value in settings.items()}
    command = [sys.executable, guard_timings.__file__, part, str(work)]
    # Not from the checkout's folder, whose package would be imported in place of the other's.
    done = subprocess.run(
        command, env=environment, cwd=work, stdout=subprocess.PIPE, check=checkout == ROOT
    )
    return None if done.returncode else json.loads(done.stdout.splitlines()[-1])


def _commit(checkout: Path) -> str:
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True).strip()


def measure_guard(other: Path | None, resume: bool) -> None:
    """The sides take turns, part by part."""
    checkouts = {"own": ROOT} | ({"other": other.resolve()} if other else {})
    draft = _WORK.resolve() / "guard.json"
    origin: dict[str, Any] = {"commit": source_commit(), "hardware": hardware()}
    kept = json.loads(draft.read_text()) if resume and draft.exists() else origin
    for part, (side, checkout) in product(guard_timings.PARTS, checkouts.items()):
        own = kept.setdefault(side, {"commit": _commit(checkout)})
        if part not in own:
            own[part] = _timings(part, checkout, draft.with_name(side))
            write_atomically(draft, json.dumps(kept, indent=1) + "\n")
    shutil.copy(draft, guard_speed.FILE)


def _attacks(options: str, out: str = "attacks") -> None:
    _run("bench_attacks", *options.split(), "--work", _WORK, "--out", KEPT / f"{out}.json")


def measure_the_rest() -> None:
    imdb, sst2 = _victim("imdb-cnn"), _victim("sst2-lstm")
    _attacks(f"--data imdb --victim {imdb} --texts 10 --recipes pwws deepwordbug textfooler")
    _attacks(f"--data sst2 --victim {sst2} --texts 20")
    _attacks("--data imdb --mode encoder --texts 1000")
    _attacks("--data sst2 --mode strength --texts 500 --recipes pwws hard-label", "tfidf")
    _attacks(
        f"--data sst2 --mode strength --texts 112 --recipes charmer deepwordbug --split test "
        f"--victim {guard_timings.DISTILBERT} --sides scores",
        "distilbert",
    )
    if not (KEPT / "models.json").exists():
        _run("bench_models", "--out", KEPT / "models.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout, to measure beside this one")
    parser.add_argument("--all", action="store_true", help="also attacks and training")
    parser.add_argument("--resume", action="store_true", help="keep the measurements made so far")
    arguments = parser.parse_args()
    if not arguments.resume:
        shutil.rmtree(_WORK, ignore_errors=True)
        if arguments.all:
            shutil.rmtree(KEPT, ignore_errors=True)
    KEPT.mkdir(parents=True, exist_ok=True)
    measure_guard(arguments.against, arguments.resume)
    if arguments.all:
        measure_the_rest()
    update_documents()
    print(guard_speed.costs())


if __name__ == "__main__":
    main()
