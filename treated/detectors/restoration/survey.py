"""What can be said of each site of a text without questioning the victim about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treated.data import lexicons
from treated.detectors.restoration.corpus import UNSEEN, Corpus
from treated.detectors.restoration.language_model import Singles
from treated.detectors.restoration.opinion import Opinion
from treated.detectors.restoration.originals import Originals, Reading
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.victim import lead
from treated.models.classifier import Floats

TOPIC_WIDTH = 96
EDIT_RATE = 0.003
TINY = 1e-6


@dataclass(frozen=True)
class Topics:
    """Unit word vectors of few dimensions, in bytes; zero for a word that has none."""

    vectors: NDArray[np.int8]

    @classmethod
    def compress(cls, vectors: Singles) -> Self:
        _, axes = np.linalg.eigh(vectors.T @ vectors)
        return cls(np.round(127 * _unit(vectors @ axes[:, -TOPIC_WIDTH:])).astype(np.int8))

    def __getitem__(self, words: Ints) -> Singles:
        return self.vectors[words] / np.float32(127)


@dataclass(frozen=True)
class Survey:
    reading: Reading
    label: int  # the victim's
    features: Floats  # [sites, features]
    odds: Floats  # that each candidate is its site's original
    opinions: Floats  # [opinions, classes]
    shifts: Floats  # in `opinions`, were a site put right: [sites, opinions, classes]
    saliency: Floats  # how much each site's word supports the label


@dataclass(frozen=True)
class Surveyor:
    originals: Originals
    topics: Topics
    opinions: tuple[Opinion, Opinion]

    @classmethod
    def fit(
        cls,
        originals: Originals,
        corpus: Corpus,
        labels: Ints,
        classes: int,
        allowed: Sequence[str],
    ) -> Self:
        size = len(originals.words)
        vectors = np.zeros((size, 1), dtype=np.float32)
        if "glove" in allowed:
            glove = lexicons.glove()
            vectors = np.zeros((size, glove.vectors.shape[1]), dtype=np.float32)
            rows = [originals.numbers[word] for word in glove.words]
            vectors[rows] = _unit(glove.vectors - glove.vectors.mean(0))
        opinions = (
            Opinion.from_ngrams(corpus, labels, classes, size),
            Opinion.from_vectors(corpus, labels, classes, vectors),
        )
        return cls(originals, Topics.compress(vectors), opinions)

    def survey(self, reading: Reading, label: int) -> Survey:
        model, words, sites = self.originals.model, reading.words, reading.sites
        size = len(words)

        def by_site(values: Floats) -> Floats:
            return np.bincount(sites, values, size)

        opinions = np.stack([opinion.scores(reading.stream) for opinion in self.opinions])
        removals = np.stack([opinion.removals(reading) for opinion in self.opinions], axis=1)
        changes = removals[sites] + np.stack(
            [opinion.insertions(reading, sites, reading.originals) for opinion in self.opinions], 1
        )
        leads = lead(opinions, label)
        gains = np.clip(leads - lead(opinions + changes, label), -6, 6)
        supports = leads - lead(opinions + removals, label)

        by_source = EDIT_RATE * reading.chances * np.exp(reading.log_ratios)[:, None]
        plain = by_source.sum(1)
        odds = plain * np.exp(2 * gains[:, 0] + gains[:, 1])
        total = by_site(odds) + TINY
        shares = odds / total[sites]
        # With no likely candidate, putting a site right means taking its word out.
        shifts = removals * (TINY / total)[:, None, None]
        np.add.at(shifts, sites, shares[:, None, None] * changes)

        vectors = self.topics[reading.stream]
        rarity = 1 / (1 + 1000 * np.exp(model.log_unigram[reading.stream]))
        own = self.topics[words]
        topic = _unit(rarity @ vectors - rarity[reading.first, None] * vectors[reading.first])
        left, right = vectors[reading.first - 1], vectors[reading.after]
        surroundings = np.stack([topic, left, right], axis=1)
        meant = np.zeros_like(own)
        likely = np.flatnonzero(shares > 0.05)
        np.add.at(
            meant,
            sites[likely],
            shares[likely, None].astype(np.float32) * self.topics[reading.originals[likely]],
        )

        unigram = model.log_unigram[words]
        per_text = np.ones(size)
        features = np.column_stack(
            [
                unigram,
                model.log_listed[words],
                np.log1p(model.counts[words]),
                model.counts[words] == 0,
                words == UNSEEN,
                reading.after - reading.first == 2,
                reading.after - reading.first == 3,
                np.log(reading.spans[:, 1] - reading.spans[:, 0]),
                reading.steps[reading.first - 1] - model.log_unigram[reading.stream[reading.first]],
                reading.steps[reading.after - 1] - model.log_unigram[reading.stream[reading.after]],
                np.log(model.fallback[reading.stream[reading.first - 1]]),
                model.log_unigram[reading.stream[reading.after]],
                *(np.log(by_site(column) + TINY) for column in by_source.T),
                np.log(by_site(plain) + TINY),
                np.log(total),
                by_site(shares * model.log_unigram[reading.originals]),
                supports,
                leads - lead(opinions + shifts, label),
                np.einsum("sd,skd->sk", own, surroundings),
                np.einsum("sd,skd->sk", meant, surroundings),
                np.einsum("sd,sd->s", own, meant),
                per_text * np.log(len(reading.stream)),
                per_text * model.log_unigram[reading.stream].mean(),
            ]
        )
        return Survey(reading, label, features, odds, opinions, shifts, supports.sum(1))


def _unit(vectors: Singles) -> Singles:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-6))
