"""Puts checks on one scale, so that one threshold shares the false alarms between them.

    evidence_j = log(share_j) - log P(an honest text scores as high in check j)
    score = max_j evidence_j

P is estimated on fitting texts, and the threshold is then calibrated on others. So a poor estimate
only moves false alarms between checks, and one that never fires leaves its share to the rest.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from treated.classifiers.base import Floats
from treated.errors import UserError, option

TOP = 8  # the highest scores, which give the slope of the tail beyond them
PRIOR_SCALE, PRIOR_WEIGHT, OUTLIER = 1.0, 8, 8
SOFTNESS = 0.5  # of the threshold, in nats: it is not yet known, and P is an estimate
# Real attacks are harder than synthetic ones, so a check keeps a part in proportion to its weight.
# One with no attacks of its kind keeps next to nothing.
DOUBT, FLOOR = 0.1, 0.002


@dataclass(frozen=True)
class Tail:
    """-log P(score ≥ s): straight between knots, and an exponential tail beyond the last.

    It rises strictly, so it makes no ties and keeps a check's order of texts.
    """

    knots: list[float]
    surprisals: list[float]
    scale: float

    @classmethod
    def fit(cls, scores: Floats) -> Self:
        """A check that is silent on some texts must score above 0 on the others."""
        fired = np.sort(scores[np.isfinite(scores)])[::-1]
        if len(fired) < len(scores) or not len(fired):
            fired = np.append(fired, 0.0)
        ranks = [TOP * 2**n for n in range(len(fired).bit_length()) if TOP * 2**n < len(fired)]
        # Of tied scores, the last rank counts.
        points = {float(fired[rank - 1]): rank for rank in [*ranks, len(fired)]}
        knots = sorted(points)
        excess = fired[fired > knots[-1]] - knots[-1]
        # One monstrous text must not make all high scores look usual.
        excess = np.minimum(excess, OUTLIER * np.median([*excess, PRIOR_SCALE, PRIOR_SCALE]))
        scale = (excess.sum() + PRIOR_SCALE * PRIOR_WEIGHT) / (len(excess) + PRIOR_WEIGHT)
        return cls(knots, [math.log((len(scores) + 1) / points[k]) for k in knots], float(scale))

    def __call__(self, scores: Floats) -> Floats:
        beyond = scores - np.minimum(np.maximum(scores, self.knots[0]), self.knots[-1])
        return np.interp(scores, self.knots, self.surprisals) + beyond / self.scale


def fit_shares(
    evidence: Mapping[str, Floats], weights: Mapping[str, float], fpr: float
) -> dict[str, float]:
    """The shares under which most synthetic attacks are flagged, by any check.

    Args:
        evidence: For each check that has attacks of its kind, their -log P: [checks, attacks].
        weights: For every check, how much its kind matters.
        fpr: The rate that they divide.
    """
    from scipy.optimize import minimize  # slow to import
    from scipy.special import expit, log_softmax, softmax

    prior = FLOOR + DOUBT * np.array([weights[name] * (name in evidence) for name in weights])

    def loss(logs: Floats) -> float:
        logs, flagged = log_softmax(logs), 0.0
        for name, own in evidence.items():
            beyond = (own + logs[:, None]).max(0) + math.log(fpr)
            flagged += weights[name] * expit(beyond / SOFTNESS).mean()
        return -flagged - prior @ logs

    shares = softmax(minimize(loss, np.log(prior), method="L-BFGS-B").x)
    return dict(zip(weights, shares.tolist(), strict=True))


def settle_shares(
    asked: Mapping[str, float] | None, usual: Mapping[str, float]
) -> dict[str, float]:
    """The checks that `asked` leaves out divide the rest in their usual proportions."""
    asked, setting = asked or {}, option(python="shares", config="detect.shares", flag="shares")
    if not isinstance(asked, Mapping) or not asked.keys() <= usual.keys():
        raise UserError(f"{setting} must map some of {list(usual)} to fractions, not {asked!r}.")
    for name, share in asked.items():
        if not (isinstance(share, Real) and 0 < share < 1):
            raise UserError(f"The share of {name} must be above 0 and below 1, not {share!r}.")
    others = {name: share for name, share in usual.items() if name not in asked}
    rest = round(1 - sum(asked.values()), 9)
    if rest < 0 or (others and not rest):
        raise UserError(
            f"The shares add up to {1 - rest:g}. They must add up to at most 1, and leave "
            "something for each check that they do not name."
        )
    given = {name: float(share) for name, share in asked.items()}
    return {name: share * rest / sum(others.values()) for name, share in others.items()} | given
