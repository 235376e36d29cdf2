"""WordCNN and the LSTM in NumPy. On a CPU, tables and reuse beat the plain forward pass."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from treated.classifiers.base import Classifier, Floats, Prediction, Singles, softmax
from treated.classifiers.tables import (
    EditedCNN,
    EditedLSTM,
    Splice,
    SplitText,
    TabledCNN,
    TabledLSTM,
)
from treated.data.examples import Label
from treated.lazy import cached_property
from treated.models.vocabulary import Vocabulary
from treated.products import product
from treated.text import Edit

if TYPE_CHECKING:
    from treated.models.network import Architecture

_TEXTS_AT_ONCE = 256  # or edits; their activations stay in the processor's cache
_TEXTS_KEPT = 64  # a genetic search returns to each member of its population
_LONGEST_KEPT = 100_000


class ArrayClassifier(Classifier):
    """`weights` holds a WordCNN's or a WordLSTM's `state_dict`, as arrays."""

    cheap_queries = True

    def __init__(
        self,
        weights: Mapping[str, Singles],
        architecture: "Architecture",
        vocabulary: Vocabulary,
        labels: Sequence[Label],
    ) -> None:
        self.weights, self.architecture, self.encoder = weights, architecture, vocabulary
        self.labels = tuple(labels)
        self.reference_count = architecture.references
        self._kept = lru_cache(maxsize=_TEXTS_KEPT)(self._prepare)

    def __getstate__(self) -> tuple[Any, ...]:
        return self.weights, self.architecture, self.encoder, self.labels  # without the caches

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        ArrayClassifier.__init__(self, *state)

    def predict(self, texts: Sequence[str]) -> Prediction:
        sequences = self.encoder.encode(texts)
        logits = self._no_logits(len(texts))
        order = sorted(range(len(texts)), key=lambda row: -len(sequences[row]))
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            rows = order[start : start + _TEXTS_AT_ONCE]
            logits[rows] = self._logits(self._tables.pool([sequences[row] for row in rows]))
        return self._prediction(logits)

    def predict_edits(self, text: str, edits: Sequence[Edit]) -> Prediction:
        split, around = (self._kept if len(text) <= _LONGEST_KEPT else self._prepare)(text)
        rows: dict[Splice, int] = {}  # many edits give the same ids: most typos are just unknown
        chosen = [rows.setdefault(splice, len(rows)) for splice in split.splices(edits)]
        splices, logits = list(rows), self._no_logits(len(rows))
        for start in range(0, len(splices), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            logits[part] = self._logits(around.pool(splices[part]))
        probabilities, references = self._prediction(logits)
        return Prediction(probabilities[chosen], None if references is None else references[chosen])

    def read_length(self, text: str) -> int:
        return self.encoder.read_length(text)

    @cached_property
    def _tables(self) -> TabledCNN | TabledLSTM:
        kind = TabledCNN if "convolution.weight" in self.weights else TabledLSTM
        return kind(self._views(), self.weights, self.encoder.max_length)

    def _views(self) -> Singles:
        """The table as `MultiEmbedding.views` reads it: [words, views, view_width]."""
        table, references = self.weights["embedding.table.weight"], self.architecture.references
        if self.architecture.decomposition == "mask":
            whole = table[:, None]
            own = np.eye(references, dtype=np.float32).repeat(table.shape[1] // references, axis=1)
            parts = whole * own * references
        else:
            parts = table.reshape(len(table), references, -1)
            whole = parts.mean(1, keepdims=True)
        has_whole = self.architecture.aggregation == "whole"
        return np.concatenate([parts, whole], 1) if has_whole else parts

    def _prepare(self, text: str) -> tuple[SplitText, EditedCNN | EditedLSTM]:
        split = SplitText(text, self.encoder)
        return split, self._tables.around(split.ids)

    def _no_logits(self, count: int) -> Floats:
        views = self.architecture.references + (self.architecture.aggregation == "whole")
        # Texts vary fastest in memory, since NumPy is slow to reduce over a short inner axis.
        return np.empty((count, views, len(self.labels)), order="F")

    def _logits(self, pooled: Singles) -> Singles:
        """[texts, views * width] to [texts, views, classes]."""
        hidden, output = self.weights["hidden.weight"].T, self.weights["output.weight"].T
        features = product(pooled.reshape(-1, len(hidden)), hidden)
        features += self.weights["hidden.bias"]
        logits = product(np.maximum(features, 0, out=features), output)
        logits += self.weights["output.bias"]
        return logits.reshape(len(pooled), -1, len(self.labels))

    def _prediction(self, logits: Floats) -> Prediction:
        """As `network.victim_log_probabilities`."""
        views, aggregation = softmax(logits), self.architecture.aggregation
        if aggregation == "logits":
            victim = softmax(logits.mean(1))
        else:
            victim = views[:, -1] if aggregation == "whole" else views.mean(1)
        return Prediction(victim, views[:, : self.architecture.references])
