"""WordCNN and the LSTM on a CPU, where tables and reuse beat the plain forward pass."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from treated.data.examples import Label
from treated.models.classifier import Prediction
from treated.models.lstm import WordLSTM
from treated.models.splices import Splice, SplitText
from treated.models.tabled_cnn import EditedCNN, TabledCNN
from treated.models.tabled_lstm import EditedLSTM, TabledLSTM
from treated.models.trained import TrainedClassifier
from treated.models.vocabulary import Vocabulary
from treated.models.wordcnn import WordCNN
from treated.text import Edit

_EDITS_AT_ONCE = 256  # their activations stay in the processor's cache
_TEXTS_KEPT = 64  # a genetic search returns to each member of its population
_LONGEST_KEPT = 100_000


class TabledClassifier(TrainedClassifier):
    network: WordCNN | WordLSTM
    encoder: Vocabulary

    def __init__(
        self, network: WordCNN | WordLSTM, encoder: Vocabulary, labels: Sequence[Label]
    ) -> None:
        super().__init__(network, encoder, labels)
        self._kept = lru_cache(maxsize=_TEXTS_KEPT)(self._prepare)

    @cached_property
    def _tables(self) -> TabledCNN | TabledLSTM:
        if isinstance(self.network, WordCNN):
            return TabledCNN(self.network, self.encoder.max_length)
        return TabledLSTM(self.network, self.encoder.max_length)

    def _prepare(self, text: str) -> tuple[SplitText, EditedCNN | EditedLSTM]:
        split = SplitText(text, self.encoder)
        return split, self._tables.around(split.ids)

    def _logits(self, pooled: Tensor) -> Tensor:
        views = pooled.view(len(pooled), -1, self.network.hidden.in_features)
        return self.network.output(self.network.hidden(views).relu_())

    def predict_edits(self, text: str, edits: Sequence[Edit]) -> Prediction:
        if not len(edits):
            return self.predict([])
        split, around = (self._kept if len(text) <= _LONGEST_KEPT else self._prepare)(text)
        rows: dict[Splice, int] = {}  # many edits give the same ids: most typos are just unknown
        chosen = [rows.setdefault(split.splice(edit), len(rows)) for edit in edits]
        splices = list(rows)
        logits = [
            self._logits(around.pool(splices[start : start + _EDITS_AT_ONCE]))
            for start in range(0, len(splices), _EDITS_AT_ONCE)
        ]
        victim, references = self._prediction(torch.cat(logits))
        return Prediction(victim[chosen], None if references is None else references[chosen])
