"""Split-conformal thresholds, and which texts may set them."""

import logging
import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Real

import numpy as np

from treated.classifiers.base import Classifier, Floats, flaggable
from treated.console import passing_bar
from treated.detectors.base import Detector, FitData
from treated.errors import UserError, option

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


def check_enough_flaggable(
    classifier: Classifier, clean_texts: Sequence[str], fpr: float, protected: Sequence[int]
) -> None:
    """`fpr` is a share of the texts that get no protected label. It asks until it has enough."""
    needed, count = texts_needed(fpr), 0
    for start in range(0, len(clean_texts), needed):
        count += len(flaggable(classifier, clean_texts[start : start + needed], protected))
        if count >= needed:
            return
    if needed <= len(clean_texts):
        advice = "Give more texts, or raise the rate."
        if count < len(clean_texts) / 2:
            advice += " Are the labels named in the order of the classifier's columns?"
        raise UserError(
            f"A false-positive rate of {fpr} needs at least {needed} clean calibration "
            f"texts that get no protected label, but only {count} of the {len(clean_texts)} "
            f"that are left for the threshold do. {advice}"
        )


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
    detector: Detector,
    clean_texts: Sequence[str],
    fpr: float,
    further: Sequence[str] = (),
    protected: Sequence[int] = (),
) -> float:
    """It bounds the flagged share of texts like `clean_texts`, with `further` and without.

    Those that get a `protected` label are never flagged, and do not count.
    """
    if detector.votes:
        return 0.0
    check_enough_texts(len(clean_texts), fpr)
    scores = flaggable_scores(detector, [*clean_texts, *further], protected)
    return threshold_for(detector, scores, clean_texts, fpr, further)


def flaggable_scores(
    detector: Detector, texts: Sequence[str], protected: Sequence[int]
) -> dict[str, float]:
    texts = list(dict.fromkeys(texts))
    scores: dict[str, float] = {}
    with passing_bar("Setting the threshold", len(texts)) as bar:
        for start in range(0, len(texts), _TEXTS_A_STEP):
            part = texts[start : start + _TEXTS_A_STEP]
            found = detector.score(part)
            given = getattr(found, "probabilities", None)
            kept = set(flaggable(detector.classifier, part, protected, given))
            pairs = zip(part, checked(found, detector, len(part)), strict=True)
            scores.update(pair for pair in pairs if pair[0] in kept)
            bar.update(len(part))
    return scores


def threshold_for(
    detector: Detector,
    scores: Mapping[str, float],
    clean_texts: Sequence[str],
    fpr: float,
    further: Sequence[str],
) -> float:
    samples = (
        [scores[t] for t in own if t in scores] for own in (clean_texts, [*clean_texts, *further])
    )
    threshold = max(threshold_above(np.array(own), fpr) for own in samples)
    if threshold >= (limit := detector.unread_score()):
        unread = [text for text, score in scores.items() if score >= limit]
        raise UserError(
            f"{len(unread):,} clean text(s) hold too much gibberish to be read, such as "
            f"{unread[0]!r:.60}. The guard flags all such texts, and they are more than a "
            f"false-positive rate of {fpr} allows. Take them out, or raise the rate."
        )
    return threshold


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
        setting = option(python="fpr", flag="--fpr")
        raise UserError(f"{setting} must be a fraction between 0 and 1, such as 0.01, not {fpr!r}.")
    return Fraction(str(fpr))


# Which of a user's texts fit the detector, and which set its threshold. The bound on false alarms
# needs calibration texts that are like the traffic: honest, repeated as often, and new to both the
# detector and the classifier.

log = logging.getLogger(__name__)

_FEWEST_FITTING_TEXTS = 10
_MOST_VALIDATION_TEXTS = 1000
_SPARE, _LEAST_SPARE = 3, 1.5  # times the fewest texts that the rate needs are never lent


def divide_texts(
    kind: type[Detector],
    honest: Sequence[str],
    protected: Sequence[str],
    corpus: Sequence[str] | None,
    data: FitData,
) -> tuple[FitData, list[str], list[str]]:
    """Give `data` the texts that the detector fits on. Return the others, for the threshold, and
    those that were lent to the detector beside its corpus or its attacks.

    `protected` are texts whose true label is protected, so only the detector has a use for them.
    """
    learnt = {text for pair in data.attacked for text in pair} if "attacks" in kind.needs else set()
    held_out = [text for text in honest if text not in learnt]
    if corpus is not None and not kind.votes:
        why = "are also in the corpus, which the classifier was probably trained on"
        held_out = outside_corpus(held_out, corpus, data.fpr, why)
    lent: list[str] = []
    rng = random.Random(data.seed)
    if tunes := learnt and data.protect:  # it learns to tell the attacks from honest texts
        held_out, for_tuning = lending(held_out, data.fpr, rng, eagerly=True)
    if "corpus" in kind.needs:
        if corpus is None:
            held_out, corpus = _halves(held_out, data.fpr, rng)
        elif "traffic" in kind.needs:
            held_out, lent = lending(held_out, data.fpr, rng)
        fitting = _shuffled_corpus([*corpus, *protected], {*held_out, *lent}, rng)
        cut = min(len(fitting) // 5, _MOST_VALIDATION_TEXTS - len(lent) // 2)
        data = replace(
            data, validation=fitting[:cut] + lent[::2], corpus=fitting[cut:] + lent[1::2]
        )
    if tunes:
        data = replace(data, corpus=[*data.corpus, *data.validation], validation=for_tuning)
        lent += for_tuning
    if not kind.votes:
        check_enough_texts(len(held_out), data.fpr)
    return data, held_out, lent


def lending(
    texts: Sequence[str], fpr: float, rng: random.Random, *, eagerly: bool = False
) -> tuple[list[str], list[str]]:
    """Traffic holds kinds of text that the corpus lacks. A check that has not met them would take
    all the false alarms, and leave none to the others."""
    spared = (_LEAST_SPARE if eagerly else _SPARE) * texts_needed(fpr)
    count = min(len(texts) // 2, len(texts) - math.ceil(spared), _MOST_VALIDATION_TEXTS)
    rows, count = rng.sample(list(texts), len(texts)), max(count, 0)
    kept = set(rows[count:])
    return rows[count:], [text for text in dict.fromkeys(rows[:count]) if text not in kept]


def outside_corpus(texts: Sequence[str], corpus: Sequence[str], fpr: float, why: str) -> list[str]:
    """A model is surer of its training texts, which would set the threshold too low.

    A template is in any two samples of the traffic. So its copies are only thinned, by the share
    of the different texts that come from the corpus.
    """
    keys = [text.strip().lower() for text in texts]
    copies = Counter(keys)
    shared = copies.keys() & {text.strip().lower() for text in corpus}
    for key in shared:
        copies[key] = copies[key] * (len(copies) - len(shared)) // len(copies)
    kept = []
    for text, key in zip(texts, keys, strict=True):
        copies[key] -= 1
        if copies[key] >= 0:
            kept.append(text)
    if len(kept) < len(texts):
        cause = f"{len(texts) - len(kept):,} of the {len(texts):,} clean texts {why}"
        if len(kept) < texts_needed(fpr):
            raise UserError(
                f"{cause}. A false-positive rate of {fpr} needs at least {texts_needed(fpr)} that "
                "it has not seen. Give new texts, or raise the rate."
            )
        log.info("%s, so they do not set the threshold.", cause)
    return kept


def _halves(texts: Sequence[str], fpr: float, rng: random.Random) -> tuple[list[str], list[str]]:
    """Rows are drawn, copies and all, until half of the different texts are left to fit on."""
    distinct, needed = len(set(texts)), texts_needed(fpr)
    if distinct < needed + _FEWEST_FITTING_TEXTS:
        raise UserError(
            f"A false-positive rate of {fpr} needs at least {needed + _FEWEST_FITTING_TEXTS} "
            f"different clean texts ({needed} for the threshold and {_FEWEST_FITTING_TEXTS} to fit "
            f"the detector), but there are {distinct}. Give more texts or a separate corpus, "
            "or raise the rate."
        )
    drawn = max(distinct - max(distinct // 2, _FEWEST_FITTING_TEXTS), needed)
    rows = rng.sample(list(texts), len(texts))
    cut = rows.index(list(dict.fromkeys(rows))[drawn])
    return rows[:cut], rows[cut:]


def _shuffled_corpus(corpus: Sequence[str], held_out: set[str], rng: random.Random) -> list[str]:
    texts = [text for text in dict.fromkeys(corpus) if text not in held_out]
    if len(texts) < _FEWEST_FITTING_TEXTS:
        raise UserError(
            f"The corpus needs at least {_FEWEST_FITTING_TEXTS} different texts that are not "
            f"among the calibration texts, but it has {len(texts)}."
        )
    return rng.sample(texts, len(texts))
