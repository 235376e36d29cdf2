"""What the swap check's margin term gains under BAE, and what it costs under PWWS.

The attacks are on calibration texts: the detector is not fitted on them, and no run scores them.
"""

import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from experiments.documents import update_documents
from experiments.tables.margin_term import KEPT
from treated import FitData, Guard
from treated.detectors.combined.detector import Combined
from treated.detectors.combined.fitting import validation_texts
from treated.detectors.combined.swap.check import MARGIN_WEIGHTS
from treated.guard.calibration import conformal_threshold
from treated.metrics import detection
from treated.pipeline import steps
from treated.pipeline.config import load_config
from treated.pipeline.plan import make_plan
from treated.pipeline.provenance import hardware
from treated.pipeline.stages.attack import attack_stage
from treated.pipeline.stages.cache import StageCache

FACTORS = (0, 1, 2)  # times the shipped weights


class Trial(NamedTuple):
    recipe: str
    goal: str
    texts: int
    override: str = "attack.lazy_constraints=true"


TRIALS = {
    "sst2-lstm": [
        Trial("bae", "flip", 260),
        Trial("bae", "confident", 70),
        Trial("pwws", "flip", 450),
        Trial("pwws", "confident", 450),
    ],
    "imdb-cnn": [
        Trial("bae", "flip", 45, "attack.lazy_constraints=true attack.bae_window=16"),
        Trial("pwws", "flip", 150),
        Trial("pwws", "confident", 150),
    ],
}


def successes(config: str, trial: Trial) -> tuple[list[str], list[str]]:
    """The originals, and the texts that the attack made of them."""
    settings = f"attack.recipes={trial.recipe} attack.goals={trial.goal} {trial.override}"
    cache = StageCache()
    plan = make_plan(load_config(config, ["detect.methods=combined", *settings.split()]))
    (task,) = steps.attack_tasks(cache, plan, steps.train(cache, plan))
    calibration = plan.splits.calibration
    order = np.random.default_rng(0).permutation(len(calibration))
    task = replace(task, examples=[calibration[row] for row in order[: trial.texts]])
    rows = [row for row in attack_stage(cache, task, workers=1).rows() if row.outcome == "success"]
    return [row.original for row in rows], [row.perturbed for row in rows]


def measure(config: str) -> list[dict[str, Any]]:
    cache, plan = StageCache(), make_plan(load_config(config, ["detect.methods=combined"]))
    models = steps.train(cache, plan)
    victim = models.victim.classifier
    fitted = steps.build_guard(cache, plan, models, plan.guard).load(victim).detector
    assert isinstance(fitted, Combined)
    validation = FitData(validation=[each.text for each in plan.held_out], seed=plan.config.seed)
    honest, *_ = validation_texts(victim, validation)
    clean = [each.text for each in plan.splits.calibration]
    right = victim(clean).argmax(1) == [each.label for each in plan.splits.calibration]
    correct = [text for text, is_right in zip(clean, right, strict=True) if is_right]
    attacks = {trial: successes(config, trial) for trial in TRIALS[config]}

    records = []
    for factor in FACTORS:
        weights = {name: factor * weight for name, weight in MARGIN_WEIGHTS.items()}
        settings = replace(fitted.settings, margin_weights=weights)
        detector = Combined(fitted.restoration, fitted.knowledge, settings, fitted.certified)
        detector.fit_tails(honest)
        threshold = conformal_threshold(detector.score(clean), plan.config.detect.fpr)
        figures = []
        for trial, (originals, attacked) in attacks.items():
            found = detection(detector.score(originals), detector.score(attacked), threshold)
            assert found
            figures.append(
                {"attack": trial.recipe, "goal": trial.goal, "successes": len(attacked)}
                | {"f1": found.f1.value, "auroc": found.auroc.value}
            )
        proved = float(np.mean(Guard(detector, threshold).certify(correct)))
        records.append({"weights": weights, "proved": proved, "attacks": figures})
    return records


def keep() -> None:
    kept = {"hardware": hardware(), "victims": {config: measure(config) for config in TRIALS}}
    KEPT.write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    keep()
    update_documents()
