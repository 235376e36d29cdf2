"""Every speed benchmark, on the shipped configs' victims. Run it on an otherwise idle machine.

The measurements replace those in experiments/results/speed.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from experiments.documents import update_documents
from experiments.tables.speed import KEPT
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.stages.cache import StageCache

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep the measurements made so far")
    if not parser.parse_args().resume:
        shutil.rmtree(KEPT, ignore_errors=True)
        shutil.rmtree(_WORK, ignore_errors=True)
    KEPT.mkdir(parents=True, exist_ok=True)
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
    update_documents()


if __name__ == "__main__":
    main()
