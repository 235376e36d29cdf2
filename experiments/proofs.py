"""What an attacker who steers by the guard's score gets past it, with and without a proof."""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from experiments.documents import update_documents
from experiments.jobs import RESULTS, RUNS, Job, is_chosen, keep_part, parse_arguments, run_jobs
from experiments.tables.proofs import SEARCHED, UNPROVED
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.stages.attack import attack_stage
from treated.pipeline.stages.cache import StageCache

PROVED_SEARCHED = 10


def _job(name: str, config: str, detector: str, recipe: str, texts: int) -> Job:
    return Job(
        f"proofs/{config}/{name}",
        config,
        f"detect.methods={detector} detect.guard={detector} data.test_size=2500 "
        f"attack.recipes={recipe} attack.goals=flip,confident,adaptive attack.examples={texts}",
    )


def jobs() -> Iterator[Job]:
    for (config, detector, recipe), texts in SEARCHED.items():
        yield _job(recipe, config, detector, recipe, texts)


def _lost(job: Job, overrides: list[str]) -> dict[str, Any]:
    """The texts lost to an adaptive attack on every sampled text that has no proof.

    On a proved text the searches must fail, and they take longest to do so. So only a few of those
    are attacked, as a check on the proof, and the others count as held.
    """
    settings = [*job.overrides.split(), *overrides, f"out={RUNS / job.name}"]
    cache, plan = StageCache(), make_plan(load_config(job.config, settings))
    models = steps.train(cache, plan)
    guard = steps.build_guard(cache, plan, models, plan.guard).load(models.victim.classifier)
    tasks = list(steps.attack_tasks(cache, plan, models))
    sampled = tasks[0].examples
    labels = guard.classifier([each.text for each in sampled]).argmax(1)
    correct = [each for each, label in zip(sampled, labels, strict=True) if each.label == label]
    proved = list(compress(correct, guard.certify([each.text for each in correct])))
    searched = [each for each in correct if each not in proved[PROVED_SEARCHED:]]
    attacks = [attack_stage(cache, replace(task, examples=searched), workers=1) for task in tasks]
    *_, row = steps.evaluate(cache, plan, models, attacks).rows  # a broken proof raises here
    assert row.lost is not None
    return {
        "texts": len(correct),
        "proved": len(proved),
        "searched": len(searched),
        "lost": round(row.lost.value * len(searched)),
    }


def measure_unproved(arguments: argparse.Namespace) -> None:
    for (config, recipe), texts in UNPROVED.items():
        job = _job(f"adaptive-{recipe}", config, "combined", recipe, texts)
        if is_chosen(job.name, arguments):
            keep_part(RESULTS / f"{job.name}.json", partial(_lost, job, arguments.overrides))


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    measure_unproved(arguments)
    succeeded = run_jobs(list(jobs()), arguments)
    update_documents()
    sys.exit(not succeeded)
