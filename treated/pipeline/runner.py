"""`treated train`, `attack`, `eval` and `run`: each runs or reuses the stages before its own."""

import logging
import os
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from treated.console import say
from treated.evaluation.results import Run, flat_metrics
from treated.evaluation.soundness import victim_warnings
from treated.guard import Guard
from treated.pipeline import preflight, steps, tracking
from treated.pipeline.config import to_yaml
from treated.pipeline.defences import compares
from treated.pipeline.out_folder import OutFolder
from treated.pipeline.plan import Given, Plan, make_plan
from treated.pipeline.provenance import source_commit
from treated.pipeline.schema import Config
from treated.pipeline.stages.attack import FinishedAttack, attack_file_name, attack_shard
from treated.pipeline.stages.cache import StageCache
from treated.pipeline.stages.victim import Model, predicted_labels
from treated.pipeline.tracking import Tracker, track
from treated.report.run_folder import DEFENCE_FILES, GUARD, is_listed_seed
from treated.report.terminal import format_results

log = logging.getLogger(__name__)

_LONGEST_GROUP = 128  # characters that W&B's server takes


def run_command(
    command: str,
    config: Config,
    given: Given | None = None,
    *,
    run_id: str | None = None,
    after_shards: bool = False,
) -> dict[str, float]:
    """Returns the logged metrics. `after_shards` marks the last job of `treated submit`."""
    source_commit()  # noted now, since a checkout may move on during a long run
    preflight.check_settings(config, given)
    plan, cache = make_plan(config, given), StageCache()
    config, out = plan.config, preflight.check(plan, command)
    if compares(plan) and command in ("eval", "run"):
        out.check(DEFENCE_FILES)
    # Before an evaluation, the earlier stages are only progress.
    tell = say if command in ("train", "attack") else partial(log.info, "%s")
    out.write_config(to_yaml(config))
    with track(
        command=command,
        config=asdict(config),
        folder=out.path,
        run_id=run_id,
        private=tracking.is_private(config),
        **_wandb_settings(config, out.path.resolve()),
    ) as tracker:
        for note in (*plan.splits.reading, *plan.notes):
            log.info("%s", note)
        for name, reason in plan.unavailable.items():
            log.info("Leaving out %s: %s.", name, reason)
        if after_shards:  # the training job has logged the training to the same W&B run
            models = steps.train(cache, plan)
        else:
            models = steps.train(cache, plan, tracker.log_curve)
            tell(_report_accuracy(cache, plan, models.victim, tracker))
        if command == "train":
            return tracker.metrics

        attacks = []
        shards = config.cluster.shards if after_shards else 1
        for attack in steps.attack(cache, plan, models, shards):
            tell(_record(attack, out, tracker, config.eval.split))
            attacks.append(attack)
        if command != "attack":
            run = steps.evaluate(cache, plan, models, attacks, shards)
            _publish(run, _deployed_guard(cache, plan, models), out, tracker, config)
    return tracker.metrics


def run_shard(config: Config, shard: int) -> None:
    """Attack one share of the sampled texts, with every attack, goal and defence."""
    plan, cache, shards = make_plan(config), StageCache(), config.cluster.shards
    models = steps.train(cache, plan)
    for task in steps.attack_tasks(cache, plan, models):
        attack_shard(cache, task, shard, shards, workers=config.attack.workers)
    if compares(plan):
        contest = steps.contest(cache, plan, models)
        for name, task in contest.tasks():
            attack_shard(cache, task, shard, shards, workers=contest.workers(name))


def _wandb_settings(config: Config, out: Path) -> dict[str, Any]:
    """An experiment's commands and seeds are one group, named after its folder.

    That is not saved, so that a config can be reused.
    """
    settings, folder = asdict(config.wandb), out.absolute()
    del settings["upload"]
    if is_listed_seed(out, config.seed):
        folder = folder.parent
        name = f"{os.environ.get('WANDB_NAME') or folder.name}-seed-{config.seed}"
        settings["name"] = settings["name"] or name
    if "WANDB_SWEEP_ID" not in os.environ:  # the sweep holds its trials together
        group = str(folder).removeprefix(f"{Path.cwd()}/").removeprefix("runs/")[-_LONGEST_GROUP:]
        settings["group"] = settings["group"] or os.environ.get("WANDB_RUN_GROUP") or group
    return settings


def _report_accuracy(cache: StageCache, plan: Plan, victim: Model, tracker: Tracker) -> str:
    split, labels = plan.config.eval.split, plan.splits.labels
    truths = [labels[example.label] for example in plan.evaluated]
    predicted = [labels[index] for index in predicted_labels(cache, victim, plan.evaluated)]
    accuracy = fmean(truth == label for truth, label in zip(truths, predicted, strict=True))
    tracker.log_metrics({f"{split}/clean_acc": accuracy})
    for warning in victim_warnings(truths, predicted):
        log.warning("Warning: %s", warning)
    return f"The victim's accuracy is {accuracy:.1%} on {len(truths):,} {split} texts."


def _record(attack: FinishedAttack, out: OutFolder, tracker: Tracker, split: str) -> str:
    name = attack_file_name(attack.name, attack.goal, attack.target)
    path = out.write_attack(name, attack.path.read_bytes())
    outcomes = Counter(row.outcome for row in attack.rows())
    if attempted := outcomes.total() - outcomes["skipped"]:
        scope = "/".join(filter(None, [split, attack.name, attack.goal, attack.target]))
        tracker.log_metrics({f"{scope}/attack_success": outcomes["success"] / attempted})
    return f"{path}: " + ", ".join(f"{count} {name}" for name, count in outcomes.most_common())


def _deployed_guard(cache: StageCache, plan: Plan, models: steps.Models) -> Guard:
    guard = steps.build_guard(cache, plan, models, plan.guard).load(models.victim.classifier)
    texts = [example.text for example in plan.splits.calibration]
    return Guard(
        guard.detector, guard.threshold, guard.fpr, protect=guard.protect, probe_texts=texts
    )


def _publish(run: Run, guard: Guard, out: OutFolder, tracker: Tracker, config: Config) -> None:
    """The disk first, so that nothing W&B does can lose a result."""
    from treated.report.examples import examples_table  # Matplotlib is slow to import
    from treated.report.figures import figures

    out.write_results(run, guard)
    say(f"\n{format_results(run)}\n")
    say(f"Every detector and figure: {out.path / 'report.html'}\nThe guard: {out.path / GUARD}")

    split, metrics = config.eval.split, flat_metrics(run)
    tracker.log_metrics({f"{split}/{name}": value for name, value in metrics.items()})
    tracker.log_table("results", run.results)
    tracker.log_table("classes", run.classes)
    if run.comparison:
        tracker.log_table("defences", run.comparison.table())
    tracker.log_figures(figures(run))
    if tracking.EXAMPLES in tracking.allowed(config):
        tracker.log_table("examples", examples_table(run))
    if tracking.GUARD in tracking.allowed(config):
        tracker.log_guard(out.path / GUARD)
