"""Two measurements that `treated eval` does not offer, made from its cached stages."""

import json
from dataclasses import replace
from itertools import compress

from experiments.jobs import RESULTS, RUNS, Job, keep
from treated.pipeline import preflight, steps
from treated.pipeline.config import load_config, to_yaml
from treated.pipeline.plan import Plan, make_plan
from treated.pipeline.provenance import hardware, source_commit
from treated.pipeline.stages.attack import attack_stage
from treated.pipeline.stages.cache import StageCache

PROVED_SEARCHED = 10


def _plan(job: Job, overrides: list[str]) -> Plan:
    settings = [*job.overrides.split(), *overrides, f"out={RUNS / job.name}"]
    return make_plan(load_config(job.config, settings))


def measure_clean(job: Job, overrides: list[str]) -> None:
    """With no attack, the share proved is of all the test texts, and not of a sample."""
    cache, plan = StageCache(), _plan(job, overrides)
    out = preflight.check(plan, "eval")
    out.write_config(to_yaml(plan.config))
    out.write_results(steps.evaluate(cache, plan, steps.train(cache, plan), []))
    keep(out.path, RESULTS / job.name)


def measure_unproved(job: Job, overrides: list[str]) -> None:
    """The texts lost to an adaptive attack on every sampled text that has no proof.

    On a proved text the searches must fail, and they take longest to do so. So only a few of those
    are attacked, as a check on the proof, and the others count as held.
    """
    cache, plan = StageCache(), _plan(job, overrides)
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
    kept = {
        "texts": len(correct),
        "proved": len(proved),
        "searched": len(searched),
        "lost": round(row.lost.value * len(searched)),
        "mean_queries": row.mean_queries,
        "commit": source_commit(),
        "hardware": hardware(),
    }
    path = RESULTS / f"{job.name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(kept, indent=1) + "\n")
