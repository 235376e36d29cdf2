"""What the swap check learns from: clean texts, greedy attacks on them, and random swaps."""

import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from treated.classifiers.base import Classifier, Floats
from treated.detectors.combined.swap.channel import EncodedTexts, Replacements
from treated.detectors.combined.swap.features import (
    FeatureExtractor,
    TokenFeatures,
    VictimOutputs,
    class_scores,
    predict_with_edits,
    victim_outputs,
)
from treated.detectors.combined.swap.language_model import UNSEEN
from treated.lazy import cached_property
from treated.text import Edit, apply_edits, edited_spans, words

MAX_EDITS = 40
FAILED_ATTACK_EDITS = 3  # kept of an attack that never changes the label
CONFIDENT_MARGIN = 1.5, 3.5  # log-odds; each attack draws its confident goal from this range
RANDOM_SWAP_SHARE = 0.1, 0.3  # the range of the share of a text's positions
FEWEST_RANDOM_SWAPS = 2
SWAPS_TRIED = 200
SWAPS_BEFORE_FILTER = 600  # where only those that read well are tried
SLOW_TOKENS = 400  # that a costly victim reads to rank one text's swaps
FEWEST_RANKED = 5  # if it can afford fewer, the auxiliary classifiers' order stands
GLOVE_A_WORD, TYPOS_A_WORD, RANDOM_A_WORD = 8, 3, 8
RANDOM_RANKS = 100, 30_000  # a random word's rank by frequency is log-uniform in this range


class SyntheticText(NamedTuple):
    text: str
    starts: list[int]  # where each changed word begins in `text`
    output: VictimOutputs  # of this text alone
    fooled: bool
    source: str = ""  # of its swaps: a lexicon, "typo" or "random"

    def fools_by(self, margin: float) -> bool:
        return self.fooled and self.output.margins[0] >= margin


@dataclass(frozen=True)
class SyntheticAttacker:
    """Its methods take the features of a single text."""

    classifier: Classifier
    extractor: FeatureExtractor
    tables: Mapping[str, Replacements]
    random: np.random.Generator

    def attack(self, features: TokenFeatures, source: str, tolerance: float) -> list[SyntheticText]:
        """The text once its label has changed, and again once the new one is confident.

        If the label never changes, the text with a few swaps. No swap may lower the text's log
        probability by more than `tolerance`.
        """
        edits = self._best_swaps(features, source, tolerance)

        @cache
        def stage(count: int) -> SyntheticText:
            return self._edited(features, edits[:count])

        def first(margin: float) -> SyntheticText:
            """By bisection: a stage that fools the victim by `margin`, where the last did not."""
            return stage(
                bisect_left(range(len(edits)), True, 1, key=lambda n: stage(n).fools_by(margin))
            )

        if not edits:
            return []
        if not stage(len(edits)).fooled:
            return [stage(min(FAILED_ATTACK_EDITS, len(edits)))]
        flipped, confident = first(0), self.random.uniform(*CONFIDENT_MARGIN)
        if flipped.fools_by(confident) or not stage(len(edits)).fools_by(confident):
            return [flipped]
        return [flipped, first(confident)]

    def swap_at_random(
        self, features: TokenFeatures, source: str, tolerance: float
    ) -> SyntheticText:
        """The text with swaps made at random, which gain nothing on the auxiliary classifiers."""
        swaps, _ = self._swaps(features, source, tolerance)
        edits = _best_at_each_position(swaps, self.random.random(len(swaps)))
        edits = edits[
            : int(len(features.matrix) * self.random.uniform(*RANDOM_SWAP_SHARE))
            + FEWEST_RANDOM_SWAPS
        ]
        return self._edited(features, edits)

    def _edited(self, features: TokenFeatures, edits: list[Edit]) -> SyntheticText:
        changed = apply_edits(features.encoded.texts[0], edits)
        output = victim_outputs(
            self.classifier.predict([changed]), self.extractor.channel.parameters
        )
        fooled = output.labels[0] != features.outputs.labels[0]
        return SyntheticText(changed, _starts(edits), output, fooled)

    def _best_swaps(self, features: TokenFeatures, source: str, tolerance: float) -> list[Edit]:
        """Each position's most harmful swap, the most harmful first."""
        swaps, gains = self._swaps(features, source, tolerance)
        if not self.classifier.cheap_queries:
            affordable = SLOW_TOKENS // len(features.encoded.tokens.stream)
            ranked = _best_at_each_position(swaps, gains)
            if affordable < min(len(ranked), FEWEST_RANKED):
                return ranked
            swaps = ranked[:affordable]
        label = features.outputs.labels[0]
        prediction = predict_with_edits(self.classifier, features.encoded.texts[0], swaps)
        scores = class_scores(prediction, self.extractor.channel.parameters)
        margins = scores[:, label] - np.delete(scores, label, axis=1).max(1)
        return _best_at_each_position(swaps, margins[0] - margins[1:], least=0)

    def _swaps(
        self, features: TokenFeatures, source: str, tolerance: float
    ) -> tuple[list[Edit], Floats]:
        """Swaps, and what each gains on the auxiliary classifiers.

        Positions are tried in the order of their support for the label, with Gumbel noise.
        """
        encoded, channel = features.encoded, self.extractor.channel
        positions, stream = encoded.positions, encoded.tokens.stream
        left, right = stream[positions.first - 1], stream[positions.after]
        classes = features.outputs.labels[0], features.targets[0]
        support = self.extractor.auxiliary.support(left, positions.words, right, *classes).sum(0)
        noise = self.random.gumbel(size=len(support)) * np.abs(support).sum() / (len(support) + 1)
        order = np.argsort(-(support + noise), kind="stable")

        swaps: list[Edit] = []
        places: list[int] = []
        for position in order[(positions.after - positions.first)[order] == 1]:
            start, end = positions.spans[position].tolist()
            others = self._replacements(encoded.texts[0][start:end].lower(), source)
            swaps += [Edit(start, end, other) for other in others]
            places += [position] * len(others)
            if len(swaps) >= (SWAPS_TRIED if tolerance == np.inf else SWAPS_BEFORE_FILTER):
                break

        words = np.array([channel.numbers.get(s.replacement, UNSEEN) for s in swaps], np.int64)
        as_given = channel.language_model.log_between(left, positions.words, right)[places]
        around = left[places], words, right[places]
        change = channel.language_model.log_between(*around) - as_given
        gains = support[places] - self.extractor.auxiliary.support(*around, *classes).sum(0)
        # GloVe's neighbours include opposites, which read well and truly change the label.
        ceiling = 0 if source == "glove" else np.inf
        kept = np.flatnonzero((-tolerance < change) & (change < ceiling))[:SWAPS_TRIED]
        return [swaps[row] for row in kept], gains[kept]

    def _replacements(self, word: str, source: str) -> list[str]:
        if source == "typo":
            return self._some(self._typos(word), TYPOS_A_WORD)
        if source == "random":
            return self._random_words()
        listed = self.tables[source].get(word, [])
        return self._some(listed, GLOVE_A_WORD) if source == "glove" else listed

    def _random_words(self) -> list[str]:
        """They stand for the swaps of an attacker whose table the detector has never seen."""
        low, high = np.log(np.minimum(RANDOM_RANKS, [len(self._pool) / 4, len(self._pool)]))
        ranks = np.exp(self.random.uniform(low, high, RANDOM_A_WORD)).astype(int)
        return [self._pool[rank] for rank in ranks]

    @cached_property
    def _pool(self) -> list[str]:
        return self.extractor.channel.content_words() or ["unknown"]

    def _some(self, words: list[str], count: int) -> list[str]:
        return [words[index] for index in self.random.permutation(len(words))[:count]]

    def _typos(self, word: str) -> list[str]:
        if len(word) < 3:
            return []
        letter = string.ascii_lowercase[self.random.integers(26)]
        at = self.random.integers(1, len(word))
        typos = [
            word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :],
            word[:at] + word[at + 1 :],
            word[:at] + letter + word[at:],
            word[:at] + letter + word[at + 1 :],
            word[:at] + " " + word[at:],
        ]
        return [typo for typo in typos if typo != word]


def _best_at_each_position(swaps: list[Edit], gains: Floats, least: float = -np.inf) -> list[Edit]:
    best: dict[int, Edit] = {}
    for row in np.argsort(-gains, kind="stable"):
        if gains[row] > least:
            best.setdefault(swaps[row].start, swaps[row])
    return list(best.values())[:MAX_EDITS]


def _starts(edits: list[Edit]) -> list[int]:
    return [start for start, _ in edited_spans(edits)]


Plan = TypeVar("Plan")
_Encoded = tuple[EncodedTexts, SyntheticText]

MAX_CHARACTERS = 5000  # a longer text is cut
HIDDEN_SHARE = 1 / 3  # of synonym swaps, which are encoded without the table that they came from
# The ranges of the log probability that one swap may cost a text.
FLUENT_TOLERANCE, RANDOM_SWAP_TOLERANCE = (2, 7), (4, 12)


class Limit(NamedTuple):
    texts: int
    tokens: int
    turns: int = 100  # how often one text may be used


class TrainingText(NamedTuple):
    features: TokenFeatures
    truth: SyntheticText


def clean_texts(
    attacker: SyntheticAttacker, texts: Sequence[str], limit: Limit
) -> list[TrainingText]:
    classifier, channel = attacker.classifier, attacker.extractor.channel
    read, tokens = [], 0
    for text in texts[: limit.texts]:
        read.append(classifier.read_part(text[:MAX_CHARACTERS]))
        tokens += len(words(read[-1]))
        if tokens >= limit.tokens:
            break
    outputs = victim_outputs(classifier.predict(read), channel.parameters)
    encoded = [
        (channel.encode([text]), SyntheticText(text, [], outputs.part(slice(at, at + 1)), False))
        for at, text in enumerate(read)
    ]
    return _with_features(attacker, encoded)


def attacked_texts(
    attacker: SyntheticAttacker, clean: Sequence[TrainingText], limit: Limit
) -> list[TrainingText]:
    """Attacks with each source of swaps, and fluent ones with synonyms and random words."""
    plans = [(source, False) for source in (*attacker.tables, "typo", "random")]
    plans += [(source, True) for source in (*attacker.tables, "random") if source != "glove"]
    encoded: list[_Encoded] = []
    for features, (source, fluent) in _in_turn(clean, plans, limit):
        tolerance = attacker.random.uniform(*FLUENT_TOLERANCE) if fluent else np.inf
        encoded += _encode(attacker, attacker.attack(features, source, tolerance), source)
    return _with_features(attacker, encoded)


def swapped_texts(
    attacker: SyntheticAttacker, clean: Sequence[TrainingText], limit: Limit
) -> list[TrainingText]:
    encoded: list[_Encoded] = []
    for features, source in _in_turn(clean, [*attacker.tables, "typo"], limit):
        tolerance = attacker.random.uniform(*RANDOM_SWAP_TOLERANCE)
        swapped = attacker.swap_at_random(features, source, tolerance)
        if swapped.starts:
            encoded += _encode(attacker, [swapped], source)
    return _with_features(attacker, encoded)


def _in_turn(
    clean: Sequence[TrainingText], plans: Sequence[Plan], limit: Limit
) -> Iterator[tuple[TokenFeatures, Plan]]:
    """Every text is paired with one plan before any is paired with a second."""
    pairs = (
        (text.features, plans[(place + turn) % len(plans)])
        for turn in range(min(len(plans), limit.turns))
        for place, text in enumerate(clean)
    )
    tokens = 0
    for features, plan in islice(pairs, limit.texts):
        yield features, plan
        tokens += len(features.encoded.tokens.stream)
        if tokens >= limit.tokens:
            return


def _encode(
    attacker: SyntheticAttacker, texts: Iterable[SyntheticText], source: str
) -> Iterator[_Encoded]:
    """Hiding the source's table teaches the scorers to catch swaps from a table they lack."""
    hidden = source in ("wordnet", "counterfitted") and attacker.random.random() < HIDDEN_SHARE
    for synthetic in texts:
        encoded = attacker.extractor.channel.encode([synthetic.text])
        if hidden:
            negligible = attacker.extractor.channel.parameters.negligible_odds
            encoded = replace(encoded, candidates=encoded.candidates.without(source, negligible))
        yield encoded, synthetic._replace(source=source)


def _with_features(attacker: SyntheticAttacker, pairs: Sequence[_Encoded]) -> list[TrainingText]:
    surprisals = attacker.extractor.proofread([truth.text for _, truth in pairs])
    return [
        TrainingText(attacker.extractor(encoded, truth.output, surprisals[at : at + 1]), truth)
        for at, (encoded, truth) in enumerate(pairs)
    ]
