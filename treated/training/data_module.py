"""Encoded examples, in batches of like length, shared out between ranks."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from treated.data.examples import Example
from treated.models.batches import pad
from treated.models.pieces import Pieces
from treated.models.vocabulary import Vocabulary

_BATCHES_SORTED_TOGETHER = 32


class Batch(NamedTuple):
    ids: Tensor
    lengths: Tensor
    labels: Tensor


class EncodedExamples(Dataset[Batch]):
    """Indexed by a list of rows, since padding is done a batch at a time."""

    def __init__(self, examples: Sequence[Example], encoder: Vocabulary | Pieces) -> None:
        self.sequences = encoder.encode([example.text for example in examples])
        self.lengths = np.array([len(sequence) for sequence in self.sequences])
        self.labels = torch.tensor([example.label for example in examples])
        self.padding_id = encoder.padding_id

    def __getitem__(self, rows: list[int]) -> Batch:
        ids, lengths = pad([self.sequences[row] for row in rows], self.padding_id)
        return Batch(ids, lengths, self.labels[rows])


def shuffled_batches(lengths: np.ndarray, size: int, seed: Sequence[int]) -> list[list[int]]:
    """Random batches, each of texts of like length."""
    random = np.random.default_rng(seed)
    shuffled = random.permutation(len(lengths))
    batches = []
    for pool in _pieces(shuffled, size * _BATCHES_SORTED_TOGETHER):
        batches += _pieces(pool[lengths[pool].argsort(kind="stable")], size)
    return [batches[index].tolist() for index in random.permutation(len(batches))]


def _pieces(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


class _EpochBatches:
    """This rank's batches for the trainer's current epoch, so that resuming changes no order."""

    def __init__(self, lengths: np.ndarray, size: int, seed: int, trainer: Trainer) -> None:
        self.lengths, self.size, self.seed, self.trainer = lengths, size, seed, trainer

    def __len__(self) -> int:
        return math.ceil(len(self.lengths) / self.size / self.trainer.world_size)

    def __iter__(self) -> Iterator[list[int]]:
        trainer = self.trainer
        batches = shuffled_batches(self.lengths, self.size, (self.seed, trainer.current_epoch))
        # Every rank must take as many steps, so the last one may wrap round.
        for step in range(len(self)):
            yield batches[(step * trainer.world_size + trainer.global_rank) % len(batches)]


class TextDataModule(LightningDataModule):
    """Gives each training step one batch per seed: one for TREATED, and N for STM."""

    def __init__(
        self,
        train: Sequence[Example],
        validation: Sequence[Example],
        encoder: Vocabulary | Pieces,
        *,
        batch_size: int,
        seeds: Sequence[int],
    ) -> None:
        super().__init__()
        self.train_examples = EncodedExamples(train, encoder)
        self.validation_examples = EncodedExamples(validation, encoder)
        self.batch_size = batch_size
        self.seeds = seeds

    def train_dataloader(self) -> list[DataLoader[Batch]]:
        assert self.trainer
        examples = self.train_examples
        orders = [
            _EpochBatches(examples.lengths, self.batch_size, seed, self.trainer)
            for seed in self.seeds
        ]
        return [DataLoader(examples, sampler=order, batch_size=None) for order in orders]

    def val_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer
        examples = self.validation_examples
        # Unlike DistributedSampler this repeats no row, so metrics do not depend on the ranks.
        rows = examples.lengths.argsort(kind="stable")
        own = rows[self.trainer.global_rank :: self.trainer.world_size]
        batches = [batch.tolist() for batch in _pieces(own, self.batch_size)]
        return DataLoader(examples, sampler=batches, batch_size=None)
