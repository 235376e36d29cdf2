"""Fine-tunes the proofreader to find swapped words, and to name a text's label before the swaps.

    loss = cross-entropy(class) + SWAP_WEIGHT * binary cross-entropy(surprisal, piece was swapped)

It learns from clean texts, and from copies with refills: a masked language model's own guess in
place of a word that supports the label. The loop is plain, since guards are also calibrated where
Lightning is not installed.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Encoding
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from transformers import get_linear_schedule_with_warmup

from treated.classifiers.base import Ints, Singles
from treated.detectors.base import FitData
from treated.detectors.combined.certified.changes import STOP_WORDS
from treated.detectors.combined.swap.auxiliary import AuxiliaryClassifiers
from treated.detectors.combined.swap.channel import NoisyChannel
from treated.detectors.combined.swap.language_model import Corpus
from treated.detectors.combined.swap.masked_model import MaskedModel
from treated.detectors.combined.swap.proofreader import Proofreader
from treated.detectors.unmasking import Unmasker
from treated.host import fork_safe
from treated.models import batches
from treated.models.precision import bfloat16_where_fast
from treated.text import Edit, Token, apply_edits, cased_like, edited_spans, tokens

GUESSES = 30  # of the language model, for each gap
REFILL_COUNTS, REFILL_CHANCES = (1, 2, 3), (0.55, 0.3, 0.15)
GAP_ODDS = np.array([4.0, 2.0, 1.0])  # of the words that support the label most
WORST_GUESS_CHANCE = 0.25  # the guess that harms the label most; the next ones fall geometrically
RANDOM_SWAP_CHANCE = 0.5  # without random words, the model would forget how they look

Gap = tuple[str, str]  # the text before it, and after
Unmask = Callable[[Sequence[Gap], int], list[list[str]]]
ClassWeights = Callable[[str], Singles | None]  # a word's, or None for an unknown one


class TuningText(NamedTuple):
    text: str
    label: int  # of the text before any swap
    swapped: list[tuple[int, int]]  # the spans of the new words

    @classmethod
    def edited(cls, text: str, label: int, edits: Sequence[Edit]) -> "TuningText":
        return cls(apply_edits(text, edits), label, edited_spans(edits))


def tuning_texts(
    texts: Sequence[str],
    labels: Ints,
    weights: ClassWeights,
    unmask: Unmask,
    random: np.random.Generator,
) -> list[TuningText]:
    """Each text once with refills, if it has any, and once clean or with random swaps."""
    content = [[token for token in tokens(text) if _is_content(token.word)] for text in texts]
    vocabulary = sorted({token.word for own in content for token in own})
    gaps = [
        _choose_gaps(own, label, weights, random)
        for own, label in zip(content, labels.tolist(), strict=True)
    ]
    asked = [
        (text[: gap.start], text[gap.end :])
        for text, own in zip(texts, gaps, strict=True)
        for gap in own
    ]
    guesses = iter(unmask(asked, GUESSES))

    found = []
    for text, label, words, own in zip(texts, labels.tolist(), content, gaps, strict=True):
        refills = [
            _swap(text, gap, word)
            for gap in own
            if (word := _choose_guess(gap, next(guesses), label, weights, random))
        ]
        if refills:
            found.append(TuningText.edited(text, label, refills))
        swaps = list(_random_swaps(text, words, vocabulary, random))
        found.append(TuningText.edited(text, label, swaps))
    return found


def _is_content(word: str) -> bool:
    return word.isalpha() and len(word) > 1 and word not in STOP_WORDS


def _support(word: str, label: int, weights: ClassWeights) -> float | None:
    """What the word adds to `label` over the class that it favours most of the others."""
    own = weights(word)
    return None if own is None else float(own[label] - np.delete(own, label).max())


def _choose_gaps(
    words: Sequence[Token], label: int, weights: ClassWeights, random: np.random.Generator
) -> list[Token]:
    ranked = sorted(words, key=lambda token: -(_support(token.word, label, weights) or 0.0))
    odds = GAP_ODDS[: len(ranked)]
    if not len(odds):
        return []
    count = min(random.choice(REFILL_COUNTS, p=REFILL_CHANCES), len(odds))
    return [ranked[at] for at in random.choice(len(odds), count, False, odds / odds.sum())]


def _choose_guess(
    gap: Token,
    guesses: Sequence[str],
    label: int,
    weights: ClassWeights,
    random: np.random.Generator,
) -> str | None:
    supports = {
        word: support
        for word in map(str.lower, guesses)
        if word != gap.word
        and _is_content(word)
        and (support := _support(word, label, weights)) is not None
    }
    ranked = sorted(supports, key=supports.__getitem__)
    return ranked[min(random.geometric(WORST_GUESS_CHANCE), len(ranked)) - 1] if ranked else None


def _random_swaps(
    text: str, words: Sequence[Token], vocabulary: Sequence[str], random: np.random.Generator
) -> Iterator[Edit]:
    if random.random() < RANDOM_SWAP_CHANCE:
        for at in random.permutation(len(words))[: random.integers(1, 3)]:
            word = vocabulary[int(random.integers(len(vocabulary)))]
            if word != words[at].word:
                yield _swap(text, words[at], word)


def _swap(text: str, old: Token, word: str) -> Edit:
    """The new word takes the old one's case, which would give it away otherwise."""
    return Edit(old.start, old.end, cased_like(word, text[old.start : old.end]))


BATCH_SIZE, WARMUP_STEPS = 32, 30
LEARNING_RATE, HEAD_LEARNING_RATE = 6e-5, 1e-3
SWAP_WEIGHT = 5.0  # few pieces are swapped, so their mean loss is small


@fork_safe
@torch.enable_grad()
def fine_tune(
    proofreader: Proofreader, texts: Sequence[TuningText], random: np.random.Generator
) -> None:
    """One epoch, in place."""
    reader, pieces = proofreader.reader, proofreader.pieces
    assert isinstance(reader, MaskedModel)
    encodings = pieces.encodings([f" {each.text}" for each in texts])
    sequences = [encoding.ids for encoding in encodings]
    swapped = [_swapped_pieces(*pair) for pair in zip(encodings, texts, strict=True)]
    labels = torch.tensor([each.label for each in texts], device=reader.device)
    sizes = np.array([*map(len, sequences)])
    order = np.lexsort([random.random(len(texts)), sizes])  # a batch of one length needs no padding
    steps = np.array_split(order, -(-len(order) // BATCH_SIZE))

    head = torch.zeros(proofreader.head.shape, device=reader.device)
    trained = reader.layer_weights()
    for weight in (head, *trained):
        weight.requires_grad_()
    optimizer = torch.optim.AdamW(trained, LEARNING_RATE, fused=True)
    optimizer.add_param_group({"params": [head], "lr": HEAD_LEARNING_RATE})
    schedule = get_linear_schedule_with_warmup(optimizer, WARMUP_STEPS, len(steps))

    def padded(rows: Sequence[list[int]], padding: int) -> list[Tensor]:
        return [each.to(reader.device) for each in batches.pad(rows, padding)]

    for step in random.permutation(len(steps)):
        rows = steps[step].tolist()
        ids, lengths = padded([sequences[row] for row in rows], pieces.padding_id)
        targets, _ = padded([swapped[row] for row in rows], -1)
        with bfloat16_where_fast(reader.device):
            surprisal, sums = (output.float() for output in reader(ids, lengths))
        scores, real = sums / lengths[:, None] @ head[:-1] + head[-1], targets >= 0
        swap_loss = binary_cross_entropy_with_logits(surprisal[real], targets[real].float())
        (cross_entropy(scores, labels[rows]) + SWAP_WEIGHT * swap_loss).backward()
        nn.utils.clip_grad_norm_([head, *trained], 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    reader.freeze()
    proofreader.head, proofreader.was_fine_tuned = head.detach().double().cpu().numpy(), True


def _swapped_pieces(encoding: Encoding, text: TuningText) -> list[int]:
    """1 for each piece of a new word, else 0. The encoded text starts with an added space."""
    return [
        int(any(start - 1 < high and end - 1 > low for low, high in text.swapped))
        for start, end in encoding.offsets
    ]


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
    fine_tune(proofreader, examples, random)
    return proofreader
