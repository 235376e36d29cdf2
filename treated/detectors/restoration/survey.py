"""What can be said of each site of a text without questioning the victim about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from treated.data import lexicons
from treated.detectors.restoration.context import ContextModel
from treated.detectors.restoration.corpus import UNSEEN
from treated.detectors.restoration.language_model import Singles
from treated.detectors.restoration.opinions import Opinions
from treated.detectors.restoration.originals import Originals, Reading
from treated.detectors.restoration.victim import Answer
from treated.models.classifier import Floats

if TYPE_CHECKING:
    from treated.detectors.restoration.proofreader import Doubts, Proofreader

TOTAL_ODDS = 0  # the feature that holds the log-odds of all of a site's candidates
UNLISTED_ODDS = 1e-5  # of an original that no source proposes
GREED = np.array([2.0, 1.0])  # how much likelier a swap is for each unit gained on each opinion


@dataclass(frozen=True)
class Survey:
    reading: Reading
    answer: Answer
    rival: int  # the class that the text most likely had, if it was attacked
    leads: Floats  # of the victim's label over the rival, in each opinion
    odds: Floats  # that each candidate is its site's original
    gains: Floats  # how much of `leads` each site's swap would have made, [sites, 2]
    features: Floats  # [sites, features]
    proofread: Floats  # the proofreader's score for each class; zeros without one


@dataclass(frozen=True)
class Surveyor:
    originals: Originals
    context: ContextModel
    opinions: Opinions
    proofreader: "Proofreader | None"

    def __call__(self, readings: Sequence[Reading], answers: Sequence[Answer]) -> list[Survey]:
        doubts: Sequence[Doubts | None] = [None] * len(readings)
        if self.proofreader:
            doubts = self.proofreader([reading.text for reading in readings])
        return list(map(self._survey, readings, answers, doubts))

    def _survey(self, reading: Reading, answer: Answer, doubts: "Doubts | None") -> Survey:
        sites, candidates, stream = reading.sites, reading.candidates, reading.stream
        size = len(sites.words)
        scores = self.opinions.scores(stream)
        proofread = doubts.class_scores if doubts else np.zeros(len(answer.scores))
        rival = answer.rival(scores.sum(0) + proofread)

        # The sites' own words and all candidates go through each model together.
        owners = np.concatenate([np.arange(size), candidates.sites])
        words = np.concatenate([sites.words, candidates.originals])
        left, right = stream[sites.first - 1][owners], stream[sites.after][owners]
        support = self.opinions.support(left, words, right, answer.label, rival)
        suits = self.context.suitability(stream, sites, owners, words)
        gains = np.clip(support[candidates.sites] - support[size:], -6, 6)
        better = suits[size:] - suits[candidates.sites]

        def by_site(values: Floats) -> Floats:
            return np.bincount(candidates.sites, values, size).astype(np.float64, copy=False)

        by_source = candidates.odds * np.exp(0.5 * better)[:, None]
        odds = by_source.sum(1) * np.exp(gains @ GREED)
        total = by_site(odds) + UNLISTED_ODDS
        shares = odds / total[candidates.sites]
        # An unlisted original is taken to be neutral: all of the word's support was gained.
        site_gains = np.column_stack([by_site(shares * column) for column in gains.T])
        site_gains += support[:size] * (UNLISTED_ODDS / total)[:, None]
        source_totals = np.array([by_site(column) for column in by_source.T])

        features = np.array(
            [
                np.log(total),
                *self._oddness(reading),
                suits[:size],
                *support[:size].T,
                *site_gains.T,
                *np.log(source_totals + UNLISTED_ODDS),
                np.log(source_totals.sum(0) + UNLISTED_ODDS),
                by_site(shares * better),
                by_site(shares * self.originals.model.log_unigram[candidates.originals]),
                *([*doubts.around(sites.spans), np.full(size, doubts.usual)] if doubts else []),
            ]
        ).T
        leads = scores[:, answer.label] - scores[:, rival]
        return Survey(reading, answer, rival, leads, odds, site_gains, features, proofread)

    def _oddness(self, reading: Reading) -> Sequence[np.ndarray]:
        """How rare each site's word is, and how well it joins its neighbours."""
        model, sites, stream = self.originals.model, reading.sites, reading.stream
        counts, unigrams = model.counts[sites.words], model.log_unigram[stream]
        token_counts = sites.after - sites.first
        return [
            model.log_unigram[sites.words],
            model.log_listed[sites.words],
            np.log1p(counts),
            counts == 0,
            sites.words == UNSEEN,
            token_counts == 2,
            token_counts == 3,
            np.log(sites.spans[:, 1] - sites.spans[:, 0]),
            reading.steps[sites.first - 1] - unigrams[sites.first],
            reading.steps[sites.after - 1] - unigrams[sites.after],
            np.log(model.fallback[stream[sites.first - 1]]),
            unigrams[sites.after],
            np.full(len(counts), np.log(len(stream))),
            np.full(len(counts), unigrams.mean()),
        ]


def unit_vectors(originals: Originals, allowed: Sequence[str]) -> Singles:
    """GloVe, centred, in the order of the vocabulary; zeros for a word that it lacks."""
    if "glove" not in allowed:
        return np.zeros((len(originals.words), 1), dtype=np.float32)
    glove = lexicons.glove()
    centred = glove.vectors - glove.vectors.mean(0)
    vectors = np.zeros((len(originals.words), centred.shape[1]), dtype=np.float32)
    rows = [originals.numbers[word] for word in glove.words]
    vectors[rows] = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
    return vectors
