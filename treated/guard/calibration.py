"""Split-conformal thresholds."""

import math
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real

import numpy as np

from treated.detectors.base import Detector
from treated.errors import UserError
from treated.guard.protection import flaggable
from treated.models.classifier import Classifier, Floats
from treated.progress import passing_bar

# Single precision moves a score by less than these shares of the scores' spread, and of its size.
_OF_SPREAD, _OF_SIZE = 1e-4, 1e-6
_LOW_SCORES = 0.05  # the quantile that the spread is measured from
_TEXTS_A_STEP = 256


def texts_needed(fpr: float) -> int:
    """The fewest clean texts that can bound the false-positive rate by `fpr`."""
    return math.ceil(1 / _exact(fpr)) - 1


def check_enough_texts(count: int, fpr: float) -> None:
    if count < texts_needed(fpr):
        raise UserError(
            f"A false-positive rate of {fpr} needs at least {texts_needed(fpr)} clean calibration "
            f"texts, but there are {count}. Give more texts, or raise the rate."
        )


def threshold_texts(
    classifier: Classifier, clean_texts: Sequence[str], fpr: float, protected: Sequence[int]
) -> list[str]:
    """The clean texts that could be flagged, since `fpr` is a share of those."""
    texts = flaggable(classifier, clean_texts, protected)
    if len(texts) < texts_needed(fpr) <= len(clean_texts):
        raise UserError(
            f"A false-positive rate of {fpr} needs at least {texts_needed(fpr)} clean calibration "
            f"texts that get no protected label, but only {len(texts)} of the {len(clean_texts)} "
            "do. Give more texts, or raise the rate."
        )
    return texts


def conformal_threshold(scores: Floats, fpr: float) -> float:
    """The ceil((n + 1)(1 - fpr))-th smallest of n clean scores.

    A new text from the same source is as likely to take any rank among them, so it scores above
    the threshold with probability at most `fpr`.
    """
    check_enough_texts(len(scores), fpr)
    rank = math.ceil((len(scores) + 1) * (1 - _exact(fpr)))
    return float(np.sort(scores)[rank - 1])


def threshold_above(scores: Floats, fpr: float) -> float:
    """The conformal threshold, and a little more: a score's last digits depend on its batch.

    Rounding alone would otherwise flag the text that set the threshold, and all its copies.
    """
    exact = conformal_threshold(scores, fpr)
    spread = max(exact - float(np.quantile(scores, _LOW_SCORES)), 0)
    return exact + _OF_SPREAD * spread + _OF_SIZE * abs(exact)


def calibrated_threshold(
    detector: Detector, clean_texts: Sequence[str], fpr: float, repeats: Sequence[str] = ()
) -> float:
    """It bounds the flagged share of texts like `clean_texts`, with `repeats` and without."""
    if detector.votes:
        return 0.0
    check_enough_texts(len(clean_texts), fpr)
    texts = list(dict.fromkeys([*clean_texts, *repeats]))
    scores: dict[str, float] = {}
    with passing_bar("Setting the threshold", len(texts)) as bar:
        for start in range(0, len(texts), _TEXTS_A_STEP):
            part = texts[start : start + _TEXTS_A_STEP]
            scores.update(zip(part, checked_scores(detector, part), strict=True))
            bar.update(len(part))
    samples = clean_texts, [*clean_texts, *repeats]
    return max(threshold_above(np.array([scores[text] for text in own]), fpr) for own in samples)


def checked_scores(detector: Detector, texts: Sequence[str]) -> Floats:
    return checked(detector.score(texts) if texts else np.empty(0), detector, len(texts))


def checked(scores: Floats, detector: Detector, count: int) -> Floats:
    """A NaN is never above a threshold: unchecked, a faulty detector would pass every attack."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.shape != (count,) or not np.isfinite(scores).all():
        raise UserError(f"{type(detector).__name__}.score must return one finite number a text.")
    return scores


def _exact(fpr: float) -> Fraction:
    """The rate as it was written: in floats, 10 * (1 - 0.7) is above 3 and costs a rank."""
    if not (isinstance(fpr, Real) and 0 < fpr < 1):
        raise UserError(f"fpr must be a fraction between 0 and 1, such as 0.01, not {fpr!r}.")
    return Fraction(str(fpr))
