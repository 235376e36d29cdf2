"""The part of the evasion experiment in which the attacker sees inside the guard."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from experiments.evasion_victims import Cell
from treated import Detector, Guard, Scores
from treated.attacks.attacker import Attacker
from treated.attacks.spec import AttackSpec
from treated.classifiers.base import Floats
from treated.detectors.combined.cascade import Cascade
from treated.detectors.combined.detector import Combined

TEXTS, QUERIES = 17, 600  # for each of its two searches


class _ShowingDoubt(Detector):
    """The same scores, but an attack steers by the first stage's number."""

    def __init__(self, detector: Combined) -> None:
        super().__init__(detector.classifier)
        self._detector = detector

    def score(self, texts: Sequence[str]) -> Floats:
        scores, screen = self._detector.score(texts), self._detector.cascade.screen
        assert screen and isinstance(scores, Scores) and scores.probabilities is not None
        analyzed = map(self._detector.analyzer, texts, scores.probabilities)
        return Scores.of(scores, scores.probabilities, np.array(list(map(screen.doubt, analyzed))))


def steered(cell: Cell, *, by_screen: bool = False) -> dict[str, Any]:
    """`disguise` under the goal `adaptive`, and how many successes it owes to the cascade."""
    guard, detector = cell.guard, cell.guard.detector
    assert isinstance(detector, Combined)
    seen = _ShowingDoubt(detector) if by_screen else detector
    spec = AttackSpec("disguise", "adaptive", seed=cell.seed, query_budget=QUERIES)
    target = Guard(seen, guard.threshold, protect=guard.protect)
    attacker = Attacker(spec, cell.victim, target, background=cell.background)
    rows = list(map(attacker, cell.caught[:TEXTS]))
    whole = copy(detector)
    whole.cascade = Cascade()
    through = [row.perturbed for row in rows if row.outcome == "success"]
    return {
        "outcomes": [row.outcome for row in rows],
        "gained": int((Guard(whole, guard.threshold).scores(through) > guard.threshold).sum()),
    }
