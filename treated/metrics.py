"""Detection metrics, with 95% intervals from a bootstrap over source texts.

Rates are fractions. A figure that its data do not define is None, never 0.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

ROUNDS = 1000
FPR_PERCENTS = (1, 5, 10)
F1_OF_FLAGGING_EVERYTHING = 2 / 3
_BLOCK_CELLS = 200_000  # resamples are drawn in blocks of this size, which bounds the memory


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Posteriors(NamedTuple):
    """The probability that a text is an attack; NaN where the condition never holds."""

    agree: Floats
    disagree: Floats


def share(outcomes: ArrayLike, seed: int = 0) -> Estimate | None:
    """The share of true outcomes, one outcome a source text."""
    hits = np.asarray(outcomes, dtype=bool)
    if not hits.size:
        return None
    # The hits in a resample are binomial, so even a large set needs no resampling of its texts.
    draws = np.random.default_rng(seed).binomial(hits.size, hits.mean(), ROUNDS)
    return _estimate(hits.mean(), draws / hits.size)


def ratio(numerators: ArrayLike, denominators: ArrayLike, seed: int = 0) -> Estimate | None:
    """A ratio of sums, to which each source text adds one numerator and one denominator."""
    above, below = np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float)
    if not below.sum():
        return None
    return _bootstrap(
        lambda weights: {"ratio": _divide(weights @ above, weights @ below)}, len(below), seed
    )["ratio"]


def detection(
    original: ArrayLike, adversarial: ArrayLike, threshold: float, seed: int = 0
) -> dict[str, Estimate]:
    """`tpr`, `fpr`, `f1`, `auroc` and `tpr_at_K` from the scores of attacks and their originals.

    A text and its attack are resampled together. `tpr_at_K` is left out where K% of the originals
    is less than one text.
    """
    negatives, positives = np.asarray(original, dtype=float), np.asarray(adversarial, dtype=float)
    count = len(positives)
    if len(negatives) != count:
        raise ValueError("each adversarial score needs the score of its original")
    if not count:
        return {}
    order = np.argsort(negatives)
    beaten = np.searchsorted(negatives[order], positives, side="left")
    beaten_or_tied = np.searchsorted(negatives[order], positives, side="right")

    def figures(weights: Floats) -> dict[str, Floats]:
        caught, mistaken = weights @ (positives > threshold), weights @ (negatives > threshold)
        running = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        below = running[:, beaten]
        wins = (below + running[:, beaten_or_tied]) / 2
        found = {
            "tpr": caught / count,
            "fpr": mistaken / count,
            "f1": 2 * caught / (count + caught + mistaken),
            "auroc": (weights * wins).sum(axis=1) / count**2,
        }
        for percent in FPR_PERCENTS:
            if allowed := count * percent // 100:
                # Flagging an attack also flags every original that scores at least as high.
                found[f"tpr_at_{percent}"] = (weights * (count - below <= allowed)).sum(1) / count
        return found

    return _bootstrap(figures, count, seed)


def roc_curve(original: ArrayLike, adversarial: ArrayLike) -> tuple[Floats, Floats]:
    """The FPR and the TPR at every threshold, from (0, 0) to (1, 1)."""
    negatives, positives = np.sort(original), np.sort(adversarial)
    thresholds = np.append(np.unique(np.concatenate([negatives, positives]))[::-1], -math.inf)
    fpr, tpr = (
        1 - np.searchsorted(scores, thresholds, side="right") / len(scores)
        for scores in (negatives, positives)
    )
    return fpr, tpr


def posteriors(p: ArrayLike, q: ArrayLike, attack_share: ArrayLike = 0.5) -> Posteriors:
    """Equation 2 of Zhu et al. (2021), which takes half of all texts to be attacks, at any share.

    `p` and `q` are the shares of clean texts and of attacks on which the references agree. For any
    other detector they are 1 - FPR and 1 - TPR, and `disagree` is its precision.
    """
    clean, attacked, prior = (np.asarray(rate, dtype=float) for rate in (p, q, attack_share))
    missed, caught = prior * attacked, prior * (1 - attacked)
    return Posteriors(
        agree=_divide(missed, missed + (1 - prior) * clean),
        disagree=_divide(caught, caught + (1 - prior) * (1 - clean)),
    )


def _bootstrap(
    figures: Callable[[Floats], dict[str, Floats]], count: int, seed: int
) -> dict[str, Estimate]:
    """`figures` takes how often each text was drawn, [resamples, texts]."""
    blocks = [figures(weights) for weights in _resamples(count, seed)]
    return {
        name: _estimate(value[0], np.concatenate([block[name] for block in blocks]))
        for name, value in figures(np.ones((1, count))).items()
    }


def _resamples(count: int, seed: int) -> Iterator[Floats]:
    generator = np.random.default_rng(seed)
    step = max(1, _BLOCK_CELLS // count)
    for done in range(0, ROUNDS, step):
        rounds = min(step, ROUNDS - done)
        drawn = generator.integers(count, size=(rounds, count))
        drawn += count * np.arange(rounds)[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)


def _estimate(value: float, resampled: Floats) -> Estimate:
    low, high = np.percentile(resampled[~np.isnan(resampled)], [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))


def _divide(above: Floats, below: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return above / below
