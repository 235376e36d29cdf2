"""The disguise check: does the classifier change its mind on another reading of the text?"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import ClassVar, NamedTuple, Self

from treated.classifiers.base import Prediction
from treated.detectors.base import Repair
from treated.detectors.combined.analysis import AnalyzedText, Reading
from treated.detectors.combined.check import CheckData, FittedCheck, Inquiry, Measured
from treated.detectors.combined.normalize.edits import GUESSES, Change, changes_of
from treated.detectors.combined.normalize.normalizer import Normalization, Normalizer
from treated.detectors.combined.parameters import Parameters
from treated.detectors.combined.readings import repair_of
from treated.detectors.combined.synthetic import disguised
from treated.text import first_texts

MOST_COUNTED = 75_000  # characters of each class
PRIOR_WORDS = 500  # each kind of change starts as if it was seen once in this many words


class Candidate(NamedTuple):
    reading: Reading
    changes: list[Change]
    gains: list[float]  # what each change should add to the margin


@dataclass(frozen=True, kw_only=True)
class DisguiseCheck(FittedCheck):
    """How far its readings move the classifier, and how unlike honest slips their changes are.

    Progress is the share of the way to a new label. Honest emoji, accents and foreign words make
    none, so they raise no alarm however rare they are.
    """

    name, weight, protecting_weight = "disguise", 0.05, 0.25
    curiosity, effort = 3, 2  # only the classifier knows a word that the corpus lacks
    prior: ClassVar = {
        "margin": 1.0,
        "shift": 1.0,
        "new label": 1.0,
        "progress": 1.0,
        "surprise": 1.0,
        "intent": 1.0,
        "revealed keywords": 0.3,
        "keywords": 0.2,
    }

    rates: Mapping[str, float]  # how often a word of clean text gets each kind of change
    least_gain: float = 0.25  # of the margin; guesses with less cannot change the label
    least_shift: float = 0.05
    least_way: float = 0.1  # added to the way to the boundary, which may be next to nothing
    least_weight: float = 0.02  # of a change with no gain, in the mean intent

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        """A kind's rate is that of the class where it is commonest: spam that the classifier simply
        misses is full of codes and joined words."""
        classes = filter(None, [fitting.honest, fitting.protected])
        rates = [_rates(fitting.analyzer.normalizer, texts) for texts in classes]
        check = cls(rates={kind: max(own[kind] for own in rates) for kind in rates[0]})
        harmless = fitting.analyzed([*fitting.materials.harmless, *fitting.materials.styled])
        return check.trained(fitting, fitting.fooling(disguised), harmless)

    def measure(self, text: AnalyzedText) -> Inquiry[Measured | None] | None:
        if not (asked := candidates(text, self.least_gain)):
            return None

        def conclude(answers: Prediction) -> Measured | None:
            margins = list(map(text.margin_of, answers.probabilities))
            if max(margins) < min(text.margin + self.least_shift, 0):
                return None
            each = map(partial(self._features, text), asked, margins)
            keywords = text.strength - text.typed_strength, text.strength
            features = [*map(max, zip(*each, strict=True)), *keywords]
            return Measured(features, partial(best_repair, text, asked, answers))

        return Inquiry([each.reading.rewritten.text for each in asked], conclude)

    def _features(self, text: AnalyzedText, candidate: Candidate, margin: float) -> list[float]:
        shift = max(margin - text.margin, 0)
        progress = 1 if margin > 0 else shift / (self.least_way - text.margin)
        surprise = surprise_of(text, self.rates, candidate.changes, guesses=margin > 0)
        weights = [gain + self.least_weight for gain in candidate.gains]
        return [
            math.asinh(margin),
            math.log1p(shift),
            margin > 0 and not candidate.reading.is_chosen,
            progress,
            progress * math.log1p(surprise),
            progress * fmean([change.intent for change in candidate.changes], weights),
        ]


def candidates(text: AnalyzedText, least_gain: float) -> list[Candidate]:
    """Most readings of honest text only turn a rare word into a common and harmless one."""
    found, is_known = [], text.analyzer.words.knows_importance
    for reading in text.readings:
        changes = text.changes(reading.rewritten)
        gains = [max(text.gain(change.typed, change.normalized), 0) for change in changes]
        if sum(gains) > least_gain * -text.margin or any(
            each.kind not in GUESSES or not is_known(each.normalized) for each in changes
        ):
            found.append(Candidate(reading, changes, gains))
    return found


def best_repair(text: AnalyzedText, asked: Sequence[Candidate], answers: Prediction) -> Repair:
    """The likeliest reading comes first, and is the repair if it is enough."""
    margins = list(map(text.margin_of, answers.probabilities))
    at = next(at for at, margin in enumerate(margins) if margin > 0 or margin == max(margins))
    return repair_of(text, asked[at].reading.rewritten, answers.probabilities[at])


def surprise_of(
    text: AnalyzedText, rates: Mapping[str, float], changes: Iterable[Change], *, guesses: bool
) -> float:
    """The Poisson log-likelihood ratio of each kind of change that is commoner than usual.

    Honest text is full of guesses, so those count only where they change the label.
    """
    surprise = 0.0
    for kind, count in _counts(changes).items():
        usual = rates[kind] * _words(text.normalization, text.parameters)
        if count > usual and (guesses or kind not in GUESSES):
            surprise += count * math.log(count / usual) - count + usual
    return surprise


def _rates(normalizer: Normalizer, texts: Sequence[str]) -> dict[str, float]:
    parameters = normalizer.parameters
    counts, words = Counter(list(parameters.changes.intent)), float(PRIOR_WORDS)
    for form in map(normalizer, first_texts(texts, MOST_COUNTED)):
        counts += _counts(changes_of(form.typed, form.normalized.edits, parameters))
        words += _words(form, parameters)
    return {kind: count / words for kind, count in counts.items()}


def _words(form: Normalization, parameters: Parameters) -> float:
    return len(form.normalized.text) / parameters.analysis.letters_a_word + 1


def _counts(changes: Iterable[Change]) -> Counter[str]:
    counts = Counter[str]()
    for change in changes:
        counts[change.kind] += change.size
    return counts
