"""The disguise check: does the classifier change its mind on another reading of the text?"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import NamedTuple, Self

from treated.classifiers.base import Prediction
from treated.detectors.combined.analysis import AnalyzedText
from treated.detectors.combined.check import SILENT, Check, CheckData, Finding, Inquiry
from treated.detectors.combined.normalize.edits import GUESSES, Change, changes_of
from treated.detectors.combined.normalize.normalizer import Normalization, Normalizer
from treated.detectors.combined.parameters import Parameters
from treated.detectors.combined.readings import READINGS, Reading, repair_of
from treated.text import first_texts

MOST_COUNTED = 75_000  # characters of each class
PRIOR_WORDS = 500  # each kind of change starts as if it was seen once in this many words


class _Candidate(NamedTuple):
    reading: Reading
    changes: list[Change]
    gains: list[float]  # what each change should add to the margin


@dataclass(frozen=True)
class DisguiseCheck(Check):
    """With m the margin as typed, each reading with a higher margin m' scores

        margin_weight · log(1 + clip(m' + shift_weight · (m' - m), 0, largest_margin))
            + progress · (√surprise + progress · intent) + new_label

    Progress is 1 if the label changes. Honest emoji, accents and foreign words make none, so they
    raise no alarm however rare they are. The weights were chosen on attacks on spam, abusive tweets
    and Spanish tweets.
    """

    name, share, protecting_share = "disguise", 0.05, 0.45

    rates: Mapping[str, float]  # how often a word of clean text gets each kind of change
    readings: Sequence[str] = field(default_factory=lambda: list(READINGS))
    least_gain: float = 0.25  # of the margin; guesses with less cannot change the label
    margin_weight: float = 2.0
    shift_weight: float = 0.5
    largest_margin: float = 8.0
    new_label: float = 1.0  # added if the label changes
    spread: float = 1.5  # of high honest scores; it divides the score, since fusion expects 1
    # Where decoding may have missed a part, a reading makes progress without a new label.
    progress_rate: float = 2.0  # for each share of the way to the boundary
    garbled_margin: float = 0.1  # added to that way in a garbled text
    least_way: float = 1e-9  # and in any other
    garbled_share: float = 0.5  # of the characters: joined, spaced or in leetspeak
    shortest_garbled: int = 20  # characters
    least_weight: float = 0.02  # of a change with no gain, in the mean intent

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        """A kind's rate is that of the class where it is commonest: spam that the classifier simply
        misses is full of codes and joined words."""
        classes = filter(None, [fitting.honest, fitting.protected])
        rates = [_rates(fitting.analyzer.normalizer, texts) for texts in classes]
        return cls({kind: max(own[kind] for own in rates) for kind in rates[0]})

    def inquire(self, text: AnalyzedText) -> Inquiry[Finding] | None:
        readings: dict[str, Reading] = {}
        for name in self.readings:
            if reading := READINGS[name](text):
                readings.setdefault(reading.rewritten.text, reading)
        asked = [_candidate(text, each) for each in readings.values() if each.rewritten.edits]
        if not (asked := [each for each in asked if self._could_matter(text, each)]):
            return None
        questions = [each.reading.rewritten.text for each in asked]
        return Inquiry(questions, partial(self._finding, text, asked))

    def _could_matter(self, text: AnalyzedText, candidate: _Candidate) -> bool:
        """Most readings of honest text only turn a rare word into a common and harmless one."""
        is_known = text.analyzer.words.knows_importance
        return sum(candidate.gains) > self.least_gain * -text.margin or any(
            each.kind not in GUESSES or not is_known(each.normalized) for each in candidate.changes
        )

    def _finding(self, text: AnalyzedText, asked: list[_Candidate], answers: Prediction) -> Finding:
        margins = list(map(text.margin_of, answers.probabilities))
        score = max(map(partial(self._score, text), asked, margins))
        # The likeliest reading comes first, and is the repair if it is enough.
        at = next(at for at, margin in enumerate(margins) if margin > 0 or margin == max(margins))
        repair = partial(repair_of, text, asked[at].reading.rewritten, answers.probabilities[at])
        return Finding(score / self.spread, repair) if score > 0 else SILENT

    def _score(self, text: AnalyzedText, candidate: _Candidate, margin: float) -> float:
        if not (progress := self._progress(text, candidate, margin)):
            return 0.0
        reach = margin + self.shift_weight * (margin - text.margin)
        score = self.margin_weight * math.log1p(min(max(reach, 0), self.largest_margin))
        surprise = self._surprise(text, candidate.changes, guesses=margin > 0)
        weights = [gain + self.least_weight for gain in candidate.gains]
        intent = fmean([change.intent for change in candidate.changes], weights)
        score += progress * (math.sqrt(surprise) + progress * intent)
        return score + self.new_label * (margin > 0 and not candidate.reading.is_chosen)

    def _progress(self, text: AnalyzedText, candidate: _Candidate, margin: float) -> float:
        shift = self.progress_rate * (margin - text.margin)
        if margin > 0:
            return 1.0
        if shift > 0 and self._is_garbled(text, candidate):
            return min(shift / (self.garbled_margin - text.margin), 1)
        if shift > 0 and text.normalization.corrections:
            return max(shift / (self.least_way - text.margin) - 1, 0) * max(1 + margin, 0)
        return 0.0

    def _is_garbled(self, text: AnalyzedText, candidate: _Candidate) -> bool:
        """Such a text is hard to read in full, and is no honest style."""
        garbled = (each for each in candidate.changes if each.kind in ("joined", "spaced", "leet"))
        letters = sum(len(each.typed) for each in garbled if each.intent and "_" not in each.typed)
        return letters > max(self.garbled_share * len(text.typed), self.shortest_garbled)

    def _surprise(self, text: AnalyzedText, changes: Iterable[Change], *, guesses: bool) -> float:
        """The Poisson log-likelihood ratio of each kind of change that is commoner than usual.

        Honest text is full of guesses, so those count only where they change the label.
        """
        surprise = 0.0
        for kind, count in _counts(changes).items():
            usual = self.rates[kind] * _words(text.normalization, text.parameters)
            if count > usual and (guesses or kind not in GUESSES):
                surprise += count * math.log(count / usual) - count + usual
        return surprise


def _candidate(text: AnalyzedText, reading: Reading) -> _Candidate:
    changes = text.changes(reading.rewritten)
    gains = [max(text.gain(change.typed, change.normalized), 0) for change in changes]
    return _Candidate(reading, changes, gains)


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
