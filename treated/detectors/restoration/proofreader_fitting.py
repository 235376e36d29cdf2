"""Fits the proofreader: by fine-tuning where the corpus has enough short texts, else as it is."""

from collections.abc import Sequence

import numpy as np
import torch

from treated.detectors.base import FitData
from treated.detectors.restoration.auxiliary import AuxiliaryClassifiers
from treated.detectors.restoration.candidates import NoisyChannel
from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.proofreader import Proofreader
from treated.detectors.restoration.refills import tuning_texts
from treated.detectors.unmasking import Unmasker
from treated.models.classifier import Singles

TUNING_TOKENS = 140_000  # bounds the time
FEWEST_TUNING_TEXTS = 4000  # with 1,000, the class head is worse than a logistic regression


def choose_tuning_rows(corpus: Corpus, labels: Ints) -> list[int]:
    """The first novel texts, up to `TUNING_TOKENS`; none if they are few, or of one label."""
    rows = corpus.novel.nonzero()[0]
    lengths = np.bincount(corpus.pair_texts)[rows] - 1
    rows = rows[lengths.cumsum() <= TUNING_TOKENS]
    enough = len(rows) >= FEWEST_TUNING_TEXTS and len(np.unique(labels[rows])) > 1
    return rows.tolist() if enough else []


@torch.inference_mode(False)  # weights that are loaded in that mode cannot be trained
def fit_proofreader(
    data: FitData,
    texts: Sequence[str],
    labels: Ints,
    rows: list[int],
    channel: NoisyChannel,
    auxiliary: AuxiliaryClassifiers,
    device: str,
) -> Proofreader:
    """`rows` are those of `texts` to fine-tune on, if any."""
    source, classes = data.proofreader, auxiliary.bias.shape[1]
    assert source is not None
    if not rows:
        return Proofreader.fit(source, texts, labels, classes, device, data.fewest_texts)
    word_weights = auxiliary.word_weights.sum(1)

    def weights(word: str) -> Singles | None:
        return word_weights[channel.numbers[word]] if word in channel.numbers else None

    random = np.random.default_rng(data.seed)
    unmask = Unmasker.open(source, device).in_low_precision
    examples = tuning_texts([texts[row] for row in rows], labels[rows], weights, unmask, random)
    proofreader = Proofreader.open(source, texts, classes, device, data.fewest_texts)
    proofreader.fine_tune(examples, random)
    return proofreader
