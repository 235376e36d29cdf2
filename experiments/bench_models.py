"""What the references cost, apart from what WordCNN's fast paths gain.

Three models take the same batches in turn, so that noise hits them alike: a plain WordCNN in stock
layers, ours with one reference, and ours with three. Times are CPU times on one thread.
"""

import argparse
import json
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from treated import Guard
from treated.data.datasets import load_splits
from treated.detectors.treated import Treated
from treated.models import batches
from treated.pipeline.provenance import hardware, source_commit
from treated.training import TextDataModule, WordCNNModule
from treated.training.data_module import Batch, shuffled_batches
from treated.training.modules import joint_loss

_DROPOUT = 0.2
_TEXTS_A_CALL = 250


class PlainWordCNN(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 300, padding_idx=0)
        self.convolution = nn.Conv1d(300, 128, 3, padding=1)
        self.head = nn.Sequential(
            nn.Dropout(_DROPOUT),
            nn.Linear(128, 100),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(100, 2),
        )

    def forward(self, ids: Tensor, _lengths: Tensor) -> Tensor:
        peaks = self.convolution(self.embedding(ids).transpose(1, 2)).max(2).values
        return self.head(peaks.relu())[:, None]


def seconds_in_turn(
    sides: Mapping[str, Callable[[Any], object]], inputs: Sequence[Any]
) -> dict[str, float]:
    """Each side's time for all the inputs, after one warm-up. Who goes first rotates."""
    for work in sides.values():
        work(inputs[0])
    names, seconds = list(sides), dict.fromkeys(sides, 0.0)
    for turn, given in enumerate(inputs):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            started = time.process_time()
            sides[name](given)
            seconds[name] += time.process_time() - started
    return seconds


def epoch_seconds(networks: Mapping[str, nn.Module], data: TextDataModule) -> dict[str, float]:
    def step(network: nn.Module, optimizer: torch.optim.Optimizer, batch: Batch) -> None:
        ids, lengths, labels = batch
        optimizer.zero_grad()
        joint_loss(network(ids, lengths), labels).backward()
        optimizer.step()

    sides = {
        name: partial(step, network, torch.optim.AdamW(network.parameters(), fused=True))
        for name, network in networks.items()
    }
    examples = data.examples("train")
    epoch = [examples[rows] for rows in shuffled_batches(examples.lengths, 64, [0])]
    return seconds_in_turn(sides, epoch)


def inference_seconds(
    plain: PlainWordCNN, ours: Mapping[str, WordCNNModule], texts: list[str]
) -> dict[str, float]:
    """From texts to probabilities; and for `verdicts`, to the whole verdicts of `treated`."""
    classifiers = {name: module.classifier() for name, module in ours.items()}
    encoder = ours["n1"].vocabulary  # all share it, and take turns at filling its cache of words
    plain.eval()

    @torch.inference_mode()
    def classify(texts: list[str]) -> None:
        sequences = encoder.encode(texts)
        for batch in batches.by_length(sequences, batches.token_budget("cpu")):
            plain(*batches.pad([sequences[index] for index in batch], 0)).softmax(-1)

    sides: dict[str, Callable[[list[str]], object]] = {
        "plain": classify,
        **{name: classifier.predict for name, classifier in classifiers.items()},
        "verdicts": Guard(Treated(classifiers["n3"]), 0.0, None),
    }
    calls = [texts[start : start + _TEXTS_A_CALL] for start in range(0, len(texts), _TEXTS_A_CALL)]
    return seconds_in_turn(sides, calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=6000, help="to train on, and to classify")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    threadpool_limits(1)
    splits = load_splits(name="imdb", limit=arguments.texts, test_size=arguments.texts, seed=0)
    data = TextDataModule(splits, vocabulary_size=20_000)
    build = partial(
        WordCNNModule, data.vocabulary, data.labels, vectors="random", dropout=_DROPOUT, seed=0
    )
    ours = {"n1": build(references=1), "n3": build(references=3)}
    plain = PlainWordCNN(len(data.vocabulary))
    networks = {"plain": plain, **{name: module.network for name, module in ours.items()}}
    result = {
        "commit": source_commit(),
        "hardware": hardware(),
        "training_texts": len(splits.train),
        "test_texts": len(splits.test),
        "epoch_seconds": epoch_seconds(networks, data),
        "inference_seconds": inference_seconds(plain, ours, [row.text for row in splits.test]),
    }
    arguments.out.write_text(json.dumps(result, indent=1) + "\n")
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
