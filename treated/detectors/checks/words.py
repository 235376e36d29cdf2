"""What each word of the corpus says of the classes: to the classifier, and by its frequency."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Self

import numpy as np

from treated.detectors.plain.alphabet import UNSPACED
from treated.detectors.plain.memo import Memo
from treated.detectors.restoration.pairs import Ints
from treated.detectors.storage import read_arrays, read_json, write_arrays, write_json
from treated.lazy import cached_property
from treated.models.classifier import Classifier, Floats
from treated.privacy import shared_counts

MOST_TOKENS = 40_000
MOST_ASKED_CHEAPLY, MOST_ASKED = 20_000, 6_000  # words that the classifier is asked about
CARRIER_WORDS = 3
LEAST_PROBABILITY = 6e-6  # a classifier may answer with probabilities of exactly 0

_TOKEN = re.compile(rf"(?:[^\W_{UNSPACED}]|[\u0900-\u0dff])+|\S")
_UNLISTED = ""  # no token is spelt so; its counts keep the lengths of texts right
_DIGIT = re.compile(r"\d")
_ASCII_TOKEN, _ASCII_DIGITS = re.compile(r"[a-z0]++|\S"), str.maketrans("123456789", "0" * 9)


def log_probabilities(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def _tokens(text: str) -> list[str]:
    """Numbers count by their shape, so that a new telephone number is like the known ones."""
    if text.isascii():  # the same, but quicker
        return _ASCII_TOKEN.findall(text.lower().translate(_ASCII_DIGITS))
    return _TOKEN.findall(_DIGIT.sub("0", text.lower()))


@dataclass(frozen=True)
class WordTable:
    """Its arrays are [tokens + 1, classes]. The last row, of zeros, is for unknown tokens."""

    tokens: list[str]
    pulls: Floats  # how the token changes the classifier's log probabilities
    counts: Floats  # how often it occurs in the texts of each class
    texts: Floats  # [classes]: how many texts were counted

    @classmethod
    def fit(
        cls, classifier: Classifier, corpus: Sequence[str], labels: Sequence[int], fewest_texts: int
    ) -> Self:
        """`labels` may be those of only the first texts."""
        classes = len(classifier.labels)
        by_class = [Counter[str]() for _ in range(classes)]
        for text, label in zip(corpus, labels, strict=False):
            by_class[label].update(_tokens(text))
        tokens = list(shared_counts(corpus, _tokens, fewest_texts))[:MOST_TOKENS]
        counts = np.zeros((len(tokens) + 2, classes))
        counts[:-2] = np.array([[own[token] for token in tokens] for own in by_class]).T
        counts[-2] = [own.total() for own in by_class] - counts.sum(0)

        # Beside a few common words, a word shows how much it weighs as well as which way.
        carrier = " ".join([token for token in tokens if token.isalpha()][:CARRIER_WORDS])
        asked = tokens[: MOST_ASKED_CHEAPLY if classifier.cheap_queries else MOST_ASKED]
        logs = log_probabilities(classifier([carrier, *(f"{carrier} {token}" for token in asked)]))
        pulls = np.zeros_like(counts)
        pulls[: len(asked)] = logs[1:] - logs[0]
        texts = np.bincount(labels, minlength=classes).astype(float)
        return cls([*tokens, _UNLISTED], pulls, counts, texts)

    def save(self, folder: Path) -> None:
        write_json(folder / "tokens.json", self.tokens)
        arrays = {"pulls": self.pulls, "counts": self.counts, "texts": self.texts}
        write_arrays(folder / "tokens.safetensors", arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(read_json(folder / "tokens.json"), **read_arrays(folder / "tokens.safetensors"))

    def rows(self, text: str) -> list[int]:
        return list(map(self._rows.get, _tokens(text), repeat(-1)))

    @cached_property
    def pulls_of(self) -> Memo[list[float]]:
        """For a word or two, the sum of its tokens' pulls."""
        return Memo(self._summed_pulls, longest=40, characters=120_000)

    def _summed_pulls(self, text: str) -> list[float]:
        rows = self.rows(text)
        return (self.pulls[rows[0]] if len(rows) == 1 else self.pulls[rows].sum(0)).tolist()

    def knows_pull(self, text: str) -> bool:
        """Whether fitting asked the classifier about each of its tokens."""
        return all(0 <= row < self._asked for row in self.rows(text))

    def ratios(self, rows: Ints, rival: int, label: int) -> Floats:
        """P(token | rival) / P(token | label), drawn towards 1 as if by one more occurrence."""
        counts = self.counts.take(rows, axis=0)
        of_rival, of_label = self._totals.item(rival), self._totals.item(label)
        both = of_rival + of_label
        return (counts[:, rival] * (both / of_rival) + 1) / (
            counts[:, label] * (both / of_label) + 1
        )

    def usual_length(self, label: int) -> float:
        """The mean number of tokens in a text of this class, or of any if it has none."""
        if self.texts[label]:
            return float(self._totals[label] / self.texts[label])
        return float(self._totals.sum() / max(self.texts.sum(), 1))

    @cached_property
    def _asked(self) -> int:
        return int(np.flatnonzero(self.pulls.any(1)).max(initial=-1)) + 1

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {token: row for row, token in enumerate(self.tokens)}

    @cached_property
    def _totals(self) -> Floats:
        return self.counts.sum(0) + 1
