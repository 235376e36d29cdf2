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
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.provenance import hardware
from treated.pipeline.stages.cache import StageCache
from treated.store import write_atomically

_WORK = Path("runs") / "bench"
_COMPARED_TEXTS = {"imdb": 20, "sst2": 120}


def _guard(config: str) -> Path:
    cache, plan = StageCache(), make_plan(load_config(config, ["device=cpu"]))
    models = steps.train(cache, plan)
    guard = steps.build_guard(cache, plan, models, plan.guard)
    guard.load(models.victim.classifier).save(_WORK / config)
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
    kept = json.loads(draft.read_text()) if resume and draft.exists() else {"hardware": hardware()}
    for part, (side, checkout) in product(guard_timings.PARTS, checkouts.items()):
        own = kept.setdefault(side, {"commit": _commit(checkout)})
        if part not in own:
            own[part] = _timings(part, checkout, draft.with_name(side))
            write_atomically(draft, json.dumps(kept, indent=1) + "\n")
    shutil.copy(draft, guard_speed.FILE)


def measure_the_rest() -> None:
    guard, sst2_guard = _guard("imdb-cnn"), _guard("sst2-lstm")
    imdb, sst2 = guard / "classifier", sst2_guard / "classifier"

    def attacks(data: str, victim: Path, *arguments: object) -> None:
        _run(
            "bench_attacks",
            "--data",
            data,
            "--victim",
            victim,
            "--out",
            KEPT / "attacks.json",
            *arguments,
        )

    for data, victim in (("imdb", imdb), ("sst2", sst2)):
        attacks(data, victim, "--texts", _COMPARED_TEXTS[data], "--work", _WORK)
    attacks("imdb", imdb, "--mode", "encoder", "--texts", 1000)
    attacks("imdb", imdb, "--mode", "workers", "--texts", 1000)
    attacks("imdb", imdb, "--mode", "volume", "--texts", 1000)
    for name, more in {
        "models": [],
        "detect": ["--guard", guard],
        "serve": ["--guard", guard],
    }.items():
        if not (KEPT / f"{name}.json").exists():
            _run(f"bench_{name}", *more, "--out", KEPT / f"{name}.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another checkout, to measure beside this one")
    parser.add_argument("--all", action="store_true", help="also attacks, training and the server")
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
