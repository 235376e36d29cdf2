"""Detection metrics with 95% intervals: Wilson's for a share, a bootstrap's for the rest.

Rates are fractions. A figure that its data do not define is None, never 0. SciPy and scikit-learn
are imported where they are used, because `posteriors` needs neither and they are slow to import.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Scored = tuple[Floats, Floats, float]  # the scores of originals and of their attacks; a threshold

ROUNDS, PERMUTATIONS = 1000, 4999
FPR_PERCENTS = (1, 5, 10)
F1_OF_FLAGGING_EVERYTHING = 2 / 3
SIGNIFICANCE = 0.05
_TIE = 1e-12
_BLOCK_CELLS = 200_000  # resamples are drawn in blocks of this size, which bounds the memory


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Detection(NamedTuple):
    tpr: Estimate
    fpr: Estimate
    f1: Estimate
    auroc: Estimate
    tpr_at: dict[int, Estimate]  # by FPR in percent, where that is at least one of the originals


class Difference(NamedTuple):
    value: float
    p: float


class Posteriors(NamedTuple):
    """The probability that a text is an attack; NaN where the condition never holds."""

    agree: Floats
    disagree: Floats


def share(outcomes: ArrayLike) -> Estimate | None:
    """The share of true outcomes, one outcome a source text."""
    hits = np.asarray(outcomes, dtype=bool)
    return _wilson(hits.sum(), hits.size) if hits.size else None


def ratio(numerators: ArrayLike, denominators: ArrayLike, seed: int = 0) -> Estimate | None:
    """A pooled share: each source text adds some items, and how many of them are hits."""
    above, below = np.asarray(numerators, dtype=float), np.asarray(denominators, dtype=float)
    above, below = above[below > 0], below[below > 0]
    if not below.size:
        return None
    return _bootstrap(lambda weights: [weights @ above / (weights @ below)], len(below), seed)[0]


def detection(
    original: ArrayLike, adversarial: ArrayLike, threshold: float, seed: int = 0
) -> Detection | None:
    """From the scores of attacks and of their originals, which are resampled in pairs."""
    negatives, positives = np.asarray(original, dtype=float), np.asarray(adversarial, dtype=float)
    count = len(positives)
    if len(negatives) != count:
        raise ValueError("each adversarial score needs the score of its original")
    if not count:
        return None
    caught, mistaken = positives > threshold, negatives > threshold
    allowed = {percent: most for percent in FPR_PERCENTS if (most := count * percent // 100)}
    order = np.argsort(negatives)
    beaten = np.searchsorted(negatives[order], positives, side="left")
    beaten_or_tied = np.searchsorted(negatives[order], positives, side="right")

    # scikit-learn's metrics give the same figures, but would sort the scores of every resample.
    def figures(weights: Floats) -> list[Floats]:
        running = np.pad(weights[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        below = running[:, beaten]
        wins = (below + running[:, beaten_or_tied]) / 2
        return [
            2 * (weights @ caught) / (count + weights @ caught + weights @ mistaken),
            (weights * wins).sum(axis=1) / count**2,
            # Flagging an attack also flags every original that scores at least as high.
            *((weights * (count - below <= most)).sum(axis=1) / count for most in allowed.values()),
        ]

    f1, auroc, *tprs = _bootstrap(figures, count, seed)
    tpr, fpr = _wilson(caught.sum(), count), _wilson(mistaken.sum(), count)
    return Detection(tpr, fpr, f1, auroc, dict(zip(allowed, tprs, strict=True)))


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value, from the counts of texts on which two methods differ."""
    from scipy.stats import binomtest

    differing = only_first + only_second
    return float(binomtest(only_first, differing).pvalue) if differing else 1.0


def rate_difference(first: Floats, second: Floats) -> Difference:
    """From each side's 0 or 1 on the same texts."""
    gaps = first - second
    return Difference(float(gaps.mean()), mcnemar(int((gaps > 0).sum()), int((gaps < 0).sum())))


def paired_differences(first: Scored, second: Scored, seed: int = 0) -> dict[str, Difference]:
    """Of two detectors on the same texts, two-sided. The rates get McNemar's exact test. F1 and
    AUROC get a permutation test, which swaps the two detectors' outcomes on random texts."""
    count = len(first[0])
    one, other = (np.greater(side[:2], side[2]).T * 1.0 for side in (first, second))
    found = dict(zip(("fpr", "tpr"), map(rate_difference, one.T, other.T), strict=True))

    def f1(flags: Floats) -> Floats:
        return 2 * flags[:, 1] / (count + flags.sum(1))

    swaps = np.random.default_rng(seed).integers(2, size=(PERMUTATIONS + 1, count), dtype=np.int8)
    swaps[0] = 0
    moved = swaps @ (other - one)
    parts = _auroc_parts(*first[:2]) - _auroc_parts(*second[:2])
    drawn = {
        "f1": f1(one.sum(0) + moved) - f1(other.sum(0) - moved),
        "auroc": (parts.sum() - 2 * (swaps @ parts)) / count,
    }
    for name, gaps in drawn.items():
        found[name] = Difference(float(gaps[0]), float(np.mean(abs(gaps) >= abs(gaps[0]) - _TIE)))
    return found


def _auroc_parts(negatives: Floats, positives: Floats) -> Floats:
    """What each text adds, by DeLong's placements of its original and its attack. Their mean is
    the AUROC."""

    def share_below(scores: Floats, others: Floats) -> Floats:
        ranked = np.sort(others)
        twice = ranked.searchsorted(scores, "left") + ranked.searchsorted(scores, "right")
        return twice / (2 * len(others))

    wins, losses = share_below(positives, negatives), 1 - share_below(negatives, positives)
    return wins + losses - wins.mean()


def f1_of(tpr: Estimate, fpr: Estimate) -> Estimate:
    """For rates measured on separate texts. The interval joins their worst and their best ends."""
    ends = zip(tpr, (fpr.value, fpr.high, fpr.low), strict=True)
    return Estimate(*(2 * caught / (1 + caught + mistaken) for caught, mistaken in ends))


def roc_curve(original: ArrayLike, adversarial: ArrayLike) -> tuple[Floats, Floats]:
    """The FPR and the TPR at every threshold, from (0, 0) to (1, 1)."""
    import sklearn.metrics

    is_attack = np.repeat([False, True], [np.size(original), np.size(adversarial)])
    scores = np.concatenate([original, adversarial])
    fpr, tpr, _ = sklearn.metrics.roc_curve(is_attack, scores, drop_intermediate=False)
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


@lru_cache(maxsize=4096)  # the rows of many classes and detectors repeat a few small counts
def _wilson(hits: int, count: int) -> Estimate:
    from scipy.stats import binomtest

    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return Estimate(float(hits / count), float(low), float(high))


def _bootstrap(figures: Callable[[Floats], list[Floats]], count: int, seed: int) -> list[Estimate]:
    """`figures` takes how often each text was drawn, [resamples, texts]."""
    from scipy.stats import bootstrap

    values = [float(value[0]) for value in figures(np.ones((1, count)))]
    if count == 1:
        return [Estimate(value, 0.0, 1.0) for value in values]

    def statistic(drawn: NDArray[np.int64], axis: int) -> Floats:
        weights = [np.bincount(row, minlength=count) for row in np.atleast_2d(drawn)]
        return np.reshape(figures(np.array(weights, dtype=float)), (-1, *drawn.shape[:axis]))

    lows, highs = bootstrap(
        (np.arange(count),),
        statistic,
        n_resamples=ROUNDS,
        batch=max(1, _BLOCK_CELLS // count),
        method="percentile",
        rng=seed,
    ).confidence_interval
    return [
        # Every resample of a perfect result is perfect, which would claim certainty.
        _wilson(int(value) * count, count)
        if low == high and value in (0, 1)
        else Estimate(value, float(low), float(high))
        for value, low, high in zip(values, lows, highs, strict=True)
    ]


def _divide(above: Floats, below: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return above / below
