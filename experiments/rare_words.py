"""What it costs that a guard on a user's texts stores no rare words.

Each cell is one run, made twice: as a named data set, and as if the same texts were a user's.
"""

import argparse
import json
from dataclasses import replace
from fnmatch import fnmatch
from typing import Any

from experiments.evasion_victims import tfidf
from experiments.jobs import RUNS
from treated.data.datasets import load_splits
from treated.evaluation.results import Result, to_records
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import Given, Plan, make_plan
from treated.pipeline.stages.cache import StageCache

_DISGUISES = (
    "attack.recipes=homoglyph,leet,spacing,respell,padding,leet.all,spacing.all,respell.all"
)
CELLS = {
    "sms-spam-tfidf": ["sms-spam", _DISGUISES],
    "offensive-tfidf": ["offensive", _DISGUISES],
    "sms-spam-cnn": ["sms-spam", _DISGUISES],
    "offensive-cnn": ["offensive", _DISGUISES],
    "imdb-cnn": ["demo", "attack.recipes=pwws,deepwordbug"],
}
_OF_ATTACKS, _OF_CLEAN_TEXTS = ("through", "f1", "auroc"), ("fpr_clean", "clean_acc", "certified")


def figures(plan: Plan) -> dict[str, Any]:
    """Each with the ends of its 95% interval."""
    cache = StageCache()
    models = steps.train(cache, plan)
    run = steps.evaluate(cache, plan, models, list(steps.attack(cache, plan, models)))
    rows = to_records(Result, run.results)
    found = {f"{row.attack} {name}": getattr(row, name) for row in rows for name in _OF_ATTACKS}
    found |= {name: getattr(rows[0], name) for name in _OF_CLEAN_TEXTS}
    return {name: own and [own.value, own.low, own.high] for name, own in found.items()}


def measure(cell: str, overrides: list[str]) -> dict[str, Any]:
    name, *own = CELLS[cell]
    settings = ["device=cpu", "detect.methods=combined", f"out={RUNS / cell}", *own, *overrides]
    config = load_config(name, settings)
    splits = load_splits(**vars(config.data), seed=config.seed, quiet=True)
    plan = make_plan(config, Given(victim=tfidf(splits) if cell.endswith("tfidf") else None))
    private = replace(plan, splits=replace(plan.splits, public=False))
    return {"kept": figures(plan), "dropped": figures(private)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="given to every cell")
    parser.add_argument("--only", default="*", metavar="GLOB", help="the cells to measure")
    arguments = parser.parse_args()
    for cell in (cell for cell in CELLS if fnmatch(cell, arguments.only)):
        print(cell, json.dumps(measure(cell, arguments.overrides)), flush=True)
