"""A named data set or the user's files, as DataLoaders."""

import os
from pathlib import Path
from typing import Any

from pytorch_lightning import LightningDataModule
from torch import distributed
from torch.utils.data import DataLoader

from treated.data.datasets import load_splits
from treated.data.examples import Splits
from treated.data.named import READERS
from treated.errors import UserError
from treated.lazy import cached_property
from treated.models.network import Ensemble
from treated.models.pieces import Pieces
from treated.models.vocabulary import Vocabulary
from treated.privacy import fewest_texts
from treated.training.batching import Batch, EncodedExamples, EvaluationBatches, TrainingBatches
from treated.training.seeds import member_seeds


class TextDataModule(LightningDataModule):
    """Splits `source` as a run does, and encodes it with the vocabulary of the Trainer's module.

    `source` is a data set's name or a training file. `options` are the other `data.*` config keys,
    such as `test`, `text_column` and `limit`, and `labels`: the classes of a trained model.
    Loaders made with no Trainer use `vocabulary`, by default the training texts' commonest words.
    """

    def __init__(
        self,
        source: str | Path | Splits,
        *,
        batch_size: int = 64,
        max_length: int = 400,
        vocabulary_size: int = 40_000,
        min_count: int = 1,
        vocabulary: Vocabulary | Pieces | None = None,
        balance: bool = True,
        seed: int = 0,
        **options: Any,
    ) -> None:
        super().__init__()
        if min(batch_size, max_length, vocabulary_size) < 1:
            raise UserError("batch_size, max_length and vocabulary_size must be at least 1.")
        self.splits = source if isinstance(source, Splits) else _load(source, seed, options)
        self.labels = self.splits.labels
        self.batch_size, self.balance, self.seed = batch_size, balance, seed
        self._word_limits = {
            "size": vocabulary_size,
            "min_count": min_count,
            "max_length": max_length,
            "fewest_texts": fewest_texts(public=self.splits.public),
        }
        self._given_vocabulary = vocabulary
        self._encoded: dict[str, EncodedExamples] = {}

    @cached_property
    def vocabulary(self) -> Vocabulary | Pieces:
        if self._given_vocabulary is not None:
            return self._given_vocabulary
        return Vocabulary.build((e.text for e in self.splits.train), **self._word_limits)

    def examples(self, part: str) -> EncodedExamples:
        """`train`, `validation`, `calibration` or `test`."""
        vocabulary = getattr(self._module, "vocabulary", None) or self.vocabulary
        if part not in self._encoded or self._encoded[part].vocabulary is not vocabulary:
            examples = getattr(self.splits, part)
            self._encoded[part] = EncodedExamples(examples, vocabulary, self.labels)
        return self._encoded[part]

    def train_dataloader(self) -> DataLoader[Batch] | list[DataLoader[Batch]]:
        """One loader, or one for each member when the Trainer's module is STM."""
        examples = self.examples("train")

        def loader(seed: int) -> DataLoader[Batch]:
            batches = TrainingBatches(
                examples, self.batch_size, self._place, seed, balance=self.balance
            )
            return DataLoader(examples, sampler=batches, batch_size=None)

        if isinstance(network := getattr(self._module, "network", None), Ensemble):
            return [loader(seed) for seed in member_seeds(self.seed, len(network.members))]
        return loader(self.seed)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._by_length("validation")

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._by_length("test")

    def predict_dataloader(self) -> DataLoader[Any]:
        """The test texts, in the order of `splits.test`."""
        examples = self.examples("test")
        rows: Any = range(len(examples))
        return DataLoader(rows, batch_size=self.batch_size, collate_fn=examples)

    def _by_length(self, part: str) -> DataLoader[Batch]:
        examples = self.examples(part)
        batches = EvaluationBatches(examples, self.batch_size, self._place)
        return DataLoader(examples, sampler=batches, batch_size=None)

    @property
    def _module(self) -> Any:
        return self.trainer and self.trainer.lightning_module

    def _place(self) -> tuple[int, int]:
        if self.trainer:
            return self.trainer.global_rank, self.trainer.world_size
        if distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return 0, 1


def _load(source: str | Path, seed: int, options: dict[str, Any]) -> Splits:
    if source in READERS:
        return load_splits(name=str(source), seed=seed, **options)
    if test := options.get("test"):
        options = options | {"test": os.fspath(test)}
    return load_splits(name=None, train=os.fspath(source), seed=seed, **options)
