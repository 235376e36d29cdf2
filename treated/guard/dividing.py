"""Which of a user's texts fit the detector, and which set its threshold.

The bound on false alarms needs calibration texts that are like the traffic: honest, repeated as
often, and new to both the detector and the classifier.
"""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from treated.detectors.base import Detector, FitData
from treated.errors import UserError
from treated.guard.calibration import check_enough_texts, texts_needed

log = logging.getLogger(__name__)

_FEWEST_FITTING_TEXTS = 10
_MOST_VALIDATION_TEXTS = 1000


def divide_texts(
    kind: type[Detector],
    honest: Sequence[str],
    protected: Sequence[str],
    corpus: Sequence[str] | None,
    data: FitData,
) -> tuple[FitData, list[str]]:
    """Give `data` the texts that the detector fits on; return the others, for the threshold.

    `protected` are texts whose true label is protected, so only the detector has a use for them.
    """
    learnt = {text for pair in data.attacked for text in pair} if "attacks" in kind.needs else set()
    held_out = [text for text in honest if text not in learnt]
    if corpus is not None and not kind.votes:
        held_out = _outside_corpus(held_out, corpus, data.fpr)
    if "corpus" in kind.needs:
        rng = random.Random(data.seed)
        if corpus is None:
            held_out, corpus = _halves(held_out, data.fpr, rng)
        fitting = _shuffled_corpus([*corpus, *protected], set(held_out), rng)
        cut = min(len(fitting) // 5, _MOST_VALIDATION_TEXTS)
        data = replace(data, validation=fitting[:cut], corpus=fitting[cut:])
    if not kind.votes:
        check_enough_texts(len(held_out), data.fpr)
    return data, held_out


def _outside_corpus(texts: Sequence[str], corpus: Sequence[str], fpr: float) -> list[str]:
    """A classifier is surer of its training texts, which would set the threshold too low.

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
        cause = (
            f"{len(texts) - len(kept):,} of the {len(texts):,} clean texts are also in the corpus, "
            "which the classifier was probably trained on"
        )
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
