"""The noisy-channel detector: was this text made from a likelier one with another label?

For the word w at site i and a candidate original c, with m the victim's margin:

    g(i, c) = EDIT_RATE * P(w | c) * P(the text with c) / P(the text)
    delta(i, c) = the change in m when c is put back
    E = sum over i of log((1 + sum over c of g * exp(-delta)) / (1 + sum over c of g))

The score is E - m.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from treated.detectors.base import Detector, FitData, Repair
from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.repair import explain, without_overlaps
from treated.detectors.restoration.state import read_originals, write_originals
from treated.detectors.restoration.swaps import describe_lexicons
from treated.detectors.restoration.victim import class_scores, question
from treated.models.classifier import Classifier, Floats
from treated.text import Edit

FAST_QUERIES, SLOW_QUERIES = 128, 16  # candidates put to the victim, for each text


class _Weighing(NamedTuple):
    label: int
    support: Floats  # E - m, for each class taken as the true one
    edits: list[Edit]
    shares: Floats  # [edits, classes]: the chance that an edit undoes an attack on that class


class Channel(Detector):
    needs = frozenset({"corpus", "lexicons"})
    version = 2

    def __init__(self, classifier: Classifier, originals: Originals) -> None:
        super().__init__(classifier)
        self.originals = originals

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        detector = cls(classifier, Originals.fit(Corpus.encode(data.corpus), data.lexicons)[0])
        detector.variant = describe_lexicons(data.lexicons)
        return detector

    def score(self, texts: Sequence[str]) -> Floats:
        weighings = map(self._weigh, texts)
        return np.array([np.delete(w.support, w.label).max() for w in weighings], dtype=np.float64)

    def repair(self, text: str) -> Repair:
        label, support, edits, shares = self._weigh(text)
        rival = next(other for other in np.argsort(-support) if other != label)
        likely = without_overlaps(edits[row] for row in np.flatnonzero(shares[:, rival] > 0.5))
        name = self.classifier.labels[rival if support[rival] > 0 else label]
        return explain(text, name, likely, self.classifier.unknown_token)

    def _weigh(self, text: str) -> _Weighing:
        reading = self.originals.read(self.read_part(text))
        odds = reading.candidates.odds.sum(1)
        budget = FAST_QUERIES if self.classifier.cheap_queries else SLOW_QUERIES
        chosen = np.argsort(-odds, kind="stable")[:budget]
        edits = [self.originals.edit(reading, candidate) for candidate in chosen]

        prediction = question(self.classifier, reading.text, edits)
        label = int(prediction.probabilities[0].argmax())
        scores = class_scores(prediction)
        margins = scores[:, [label]] - scores
        weights = odds[chosen, None] * np.exp(margins[0] - margins[1:])

        _, sites = np.unique(reading.candidates.sites[chosen], return_inverse=True)
        totals = np.ones((len(chosen), len(margins[0])))
        np.add.at(totals, sites, weights)
        # The predicted class's own column has delta = 0, so it is the formula's denominator.
        evidence = np.log(totals / totals[:, [label]]).sum(0)
        return _Weighing(label, evidence - margins[0], edits, weights / totals[sites])

    def save(self, folder: Path) -> None:
        write_originals(folder, self.originals)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, read_originals(folder))
