"""The detector `channel`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from treated.classifiers.base import Classifier, Floats
from treated.console import steps
from treated.detectors.base import Detector, FitData, Repair
from treated.detectors.combined.parameters import SwapParameters, restored
from treated.detectors.combined.swap.channel import (
    NoisyChannel,
    describe_lexicons,
    repair_by,
    without_overlaps,
)
from treated.detectors.combined.swap.features import class_scores, predict_with_edits
from treated.detectors.combined.swap.language_model import Corpus
from treated.detectors.storage import read_json, write_json
from treated.text import Edit

FAST_QUERIES, SLOW_QUERIES = 128, 16  # candidates put to the victim, for each text
SUSPECT_PROBABILITY = 0.5
_PARAMETERS = "parameters.json"


class _Evidence(NamedTuple):
    label: int
    support: Floats  # E - m, for each class taken as the true one
    edits: list[Edit]
    shares: Floats  # [edits, classes]: the probability that an edit undoes an attack on that class


class Channel(Detector):
    """A simpler form of the swap check, and our own: was this text made from a likelier one with
    another label?

    For the word w at token position i and a candidate original c, with m the victim's margin:

        g(i, c) = edit_rate * P(w | c) * P(the text with c) / P(the text)
        delta(i, c) = the change in m when c is put back
        E = sum over i of log((1 + sum over c of g * exp(-delta)) / (1 + sum over c of g))

    The score is E - m.
    """

    needs = frozenset({"corpus", "lexicons"})
    version = 3

    def __init__(self, classifier: Classifier, channel: NoisyChannel) -> None:
        super().__init__(classifier)
        self.channel = channel

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        with steps("Fitting channel", 2) as begin:
            begin("reading the corpus")
            corpus = Corpus.encode(data.corpus, data.fewest_texts)
            begin("language model and lexicons")
            detector = cls(classifier, NoisyChannel.fit(corpus, data.lexicons, SwapParameters())[0])
        detector.variant = describe_lexicons(data.lexicons)
        return detector

    def score(self, texts: Sequence[str]) -> Floats:
        found = map(self._evidence, texts)
        return np.array([np.delete(e.support, e.label).max() for e in found], dtype=np.float64)

    def repair(self, text: str) -> Repair:
        label, support, edits, shares = self._evidence(text)
        target = next(other for other in np.argsort(-support) if other != label)
        likely = without_overlaps(
            edits[row] for row in np.flatnonzero(shares[:, target] > SUSPECT_PROBABILITY)
        )
        name = self.classifier.labels[target if support[target] > 0 else label]
        return repair_by(text, name, likely, self.classifier.unknown_token)

    def _evidence(self, text: str) -> _Evidence:
        encoded = self.channel.encode([self.read_part(text)])
        odds = encoded.candidates.odds.sum(1)
        budget = FAST_QUERIES if self.classifier.cheap_queries else SLOW_QUERIES
        chosen = np.argsort(-odds, kind="stable")[:budget]
        edits = [self.channel.edit(encoded, candidate) for candidate in chosen]

        prediction = predict_with_edits(self.classifier, encoded.texts[0], edits)
        label = int(prediction.probabilities[0].argmax())
        scores = class_scores(prediction, self.channel.parameters)
        margins = scores[:, [label]] - scores
        weights = odds[chosen, None] * np.exp(margins[0] - margins[1:])

        _, positions = np.unique(encoded.candidates.positions[chosen], return_inverse=True)
        totals = np.ones((len(chosen), len(margins[0])))
        np.add.at(totals, positions, weights)
        # The predicted class's own column has delta = 0, so it is the formula's denominator.
        evidence = np.log(totals / totals[:, [label]]).sum(0)
        return _Evidence(label, evidence - margins[0], edits, weights / totals[positions])

    def save(self, folder: Path) -> None:
        self.channel.save(folder)
        write_json(folder / _PARAMETERS, asdict(self.channel.parameters))

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        parameters = restored(SwapParameters, read_json(folder / _PARAMETERS))
        return cls(classifier, NoisyChannel.load(folder, parameters))
