"""Masked-LM surprisal: which word pieces does a pretrained masked language model not expect?

    surprisal(piece) = log(sum of P(alternative | text)) - log P(piece | text)

over the corpus's most frequent other pieces. Such a model is trained on texts in which some pieces
were replaced at random, so one pass over the unmasked text is enough. Logistic regression on the
mean hidden state of that pass gives a third auxiliary classifier. `fine_tuning` improves both.
"""

import statistics
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from treated.classifiers.base import Floats, Ints, is_exported
from treated.classifiers.exported import OnnxGraph
from treated.detectors.combined.swap.auxiliary import logistic_regression
from treated.detectors.storage import read_arrays, read_json, write_arrays, write_json
from treated.models import batches
from treated.models.pieces import Pieces
from treated.privacy import FEWEST_TEXTS, shared_counts

_ORIGIN = "hub_origin.json"


class ExportedModel:
    def __init__(self, graph: OnnxGraph, origin: str | None) -> None:
        """`origin` is the `name@commit` on the Hub of the model that was exported."""
        self._graph, self._origin = graph, origin
        self.token_budget = graph.token_budget

    def read(self, ids: Ints, lengths: Ints) -> tuple[Floats, Floats]:
        surprisal, states = self._graph({"ids": ids, "lengths": lengths})
        return surprisal, states

    def save(self, folder: Path) -> None:
        self._graph.save(folder)
        if self._origin:
            write_json(folder / _ORIGIN, self._origin)

    @classmethod
    def load(cls, folder: Path) -> Self:
        origin = read_json(folder / _ORIGIN) if (folder / _ORIGIN).is_file() else None
        return cls(OnnxGraph.load(folder), origin)


ALTERNATIVES = 6000  # scoring the whole vocabulary would double the cost
FIT_TEXTS, FIT_PIECES = 5000, 70_000  # of the corpus, to fit the classifier
HEAD_C = 0.003  # scikit-learn's C, the inverse of the L2 penalty


class Surprisal(NamedTuple):
    spans: Ints  # [pieces, 2], in characters
    values: Floats  # the surprisal of each piece
    class_scores: Floats

    def around(self, spans: Ints) -> Floats:
        """The largest surprisal within each span, that before it, and that after it: [3, spans]."""
        first = np.searchsorted(self.spans[:, 1], spans[:, 0], side="right") + 1
        after = np.searchsorted(self.spans[:, 0], spans[:, 1]) + 1
        median = self.median
        values = np.concatenate([[median], self.values, [median, median]])
        within = [
            values[low : max(high, low + 1)].max() for low, high in zip(first, after, strict=True)
        ]
        return np.array([within, values[first - 1], values[after]])

    @property
    def median(self) -> float:
        return statistics.median(self.values.tolist()) if len(self.values) else 0.0


class Reader(Protocol):
    """A masked language model, on PyTorch or exported."""

    token_budget: int

    def read(self, ids: Ints, lengths: Ints) -> tuple[Floats, Floats]:
        """For padded ids, the surprisal, [texts, pieces], and the sum of states, [texts, width]."""

    def save(self, folder: Path) -> None: ...


class Proofreader:
    def __init__(self, reader: Reader, pieces: Pieces, alternatives: Ints, head: Floats) -> None:
        self.reader, self.pieces, self._alternatives = reader, pieces, alternatives
        self.head = head  # [a state's width + 1, classes]: weights, then biases
        self.was_fine_tuned = False  # in this process

    @classmethod
    def open(
        cls,
        source: str,
        texts: Sequence[str],
        classes: int,
        device: str,
        fewest_texts: int = FEWEST_TEXTS,
    ) -> Self:
        """With no classifier yet. The alternatives are the most frequent pieces of `texts`."""
        from treated.detectors.combined.swap.masked_model import MaskedModel, open_masked_model

        model, pieces = open_masked_model(source)
        spaced = [f" {text}" for text in texts[:FIT_TEXTS]]
        sequences = dict(zip(spaced, pieces.encode(spaced), strict=True))
        frequent = shared_counts(spaced, sequences.__getitem__, fewest_texts)
        ranked = list(dict.fromkeys([*frequent, *range(len(pieces))]))
        alternatives = np.sort(ranked[:ALTERNATIVES])
        head = np.zeros((model.config.hidden_size + 1, classes))
        return cls(MaskedModel(model, alternatives, device), pieces, alternatives, head)

    @classmethod
    def fit(
        cls,
        source: str,
        texts: Sequence[str],
        labels: Ints,
        classes: int,
        device: str,
        fewest_texts: int = FEWEST_TEXTS,
    ) -> Self:
        """The language model stays as it was pretrained."""
        fitted = cls.open(source, texts, classes, device, fewest_texts)
        sequences = fitted.pieces.encode([f" {text}" for text in texts[:FIT_TEXTS]])
        count = 1 + int(np.searchsorted(np.cumsum([*map(len, sequences[:-1])]), FIT_PIECES))
        states = np.array([state for _, state in fitted._read(sequences[:count])])
        centre, scale = states.mean(0), states.std(0) + 1e-3
        for label in range(classes == 2, classes):  # as in `AuxiliaryClassifiers.fit`
            members = labels[:count] == label
            if members.any() and not members.all():
                weights, bias = logistic_regression((states - centre) / scale, members, HEAD_C)
                fitted.head[:, label] = [*(weights / scale), bias - centre @ (weights / scale)]
        return fitted

    def __call__(self, texts: Sequence[str]) -> list[Surprisal]:
        # The space makes a first word read like any other.
        encodings = self.pieces.encodings([f" {text}" for text in texts])
        windows = [[encoding, *encoding.overflowing] for encoding in encodings]
        rows = iter(self._read([window.ids for own in windows for window in own]))
        found = []
        for own in windows:
            spans = np.array([span for window in own for span in window.offsets]).reshape(-1, 2)
            values, states = zip(*islice(rows, len(own)), strict=True)
            state = np.average(states, axis=0, weights=[*map(len, values)])
            real = spans[:, 1] > np.maximum(spans[:, 0], 1)
            scores = np.append(state, 1) @ self.head
            found.append(Surprisal(spans[real] - 1, np.concatenate(values)[real], scores))
        return found

    def _read(self, sequences: list[list[int]]) -> list[tuple[Floats, Floats]]:
        """Each sequence's surprisal, and its mean state."""
        rows = {}
        for batch in batches.by_length(sequences, self.reader.token_budget):
            chosen = [sequences[row] for row in batch]
            ids, lengths = batches.pad_arrays(chosen, self.pieces.padding_id)
            odds, sums = self.reader.read(ids, lengths)
            for at, (row, length) in enumerate(zip(batch, lengths, strict=True)):
                rows[row] = odds[at, :length], sums[at] / length
        return [rows[row] for row in range(len(sequences))]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.reader.save(folder)
        pieces = self.pieces
        pieces.save(folder)
        write_json(
            folder / "pieces.json", [pieces.max_length, pieces.padding_id, pieces.unknown_token]
        )
        fitted = {"rivals": self._alternatives, "opinion": self.head}
        write_arrays(folder / "fitted.safetensors", fitted)

    @classmethod
    def load(cls, folder: Path, device: str) -> Self:
        pieces = Pieces.load(folder, *read_json(folder / "pieces.json"))
        fitted = read_arrays(folder / "fitted.safetensors")
        reader: Reader
        if is_exported(folder):
            reader = ExportedModel.load(folder)
        else:
            from treated.detectors.combined.swap.masked_model import MaskedModel

            reader = MaskedModel.load(folder, fitted["rivals"], device)
        return cls(reader, pieces, fitted["rivals"], fitted["opinion"])
