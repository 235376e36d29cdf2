"""The swap check's features: of each token position, and from their scores, of the whole text.

A candidate's noisy-channel odds g are weighted by how much better it fits the context than the word
there, and by what the swap would have gained on the auxiliary classifiers:

    odds = g * exp(context_weight * (PMI of the candidate - PMI of the word) + gain_weights · gains)
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Classifier, Floats, Ints, Prediction
from treated.detectors.combined.parameters import SwapParameters
from treated.detectors.combined.scorer import Scorer, sigmoid
from treated.detectors.combined.swap.auxiliary import NGRAMS, VECTORS, AuxiliaryClassifiers
from treated.detectors.combined.swap.channel import (
    SOURCES,
    EncodedTexts,
    NoisyChannel,
    without_overlaps,
)
from treated.detectors.combined.swap.context import ContextModel
from treated.detectors.combined.swap.language_model import UNSEEN
from treated.text import Edit, apply_edits

if TYPE_CHECKING:
    from treated.detectors.combined.swap.proofreader import Proofreader, Surprisal


class VictimOutputs(NamedTuple):
    labels: Ints
    margins: Floats  # the victim's own log-odds of each label against the runner-up
    scores: Floats  # [texts, classes]; see `class_scores`

    def part(self, rows: slice | Ints) -> "VictimOutputs":
        return VictimOutputs(self.labels[rows], self.margins[rows], self.scores[rows])

    def targets(self, other_scores: Floats) -> Ints:
        """The likeliest class but the label, given the scores of other classifiers as well."""
        scores = self.scores + other_scores
        scores[np.arange(len(scores)), self.labels] = -np.inf
        return scores.argmax(1)


def _logs(probabilities: Floats, p: SwapParameters) -> Floats:
    return np.log(np.maximum(probabilities, np.exp(p.lowest_log)))


def class_scores(prediction: Prediction, p: SwapParameters) -> Floats:
    """Log probabilities, [texts, classes]; the references' mean, which saturates less, if any."""
    if prediction.references is None:
        return _logs(prediction.probabilities, p)
    return _logs(prediction.references, p).mean(1)


def victim_outputs(prediction: Prediction, p: SwapParameters) -> VictimOutputs:
    ranked = np.sort(_logs(prediction.probabilities, p), axis=1)
    labels, margins = prediction.probabilities.argmax(1), ranked[:, -1] - ranked[:, -2]
    return VictimOutputs(labels, margins, class_scores(prediction, p))


def predict_with_edits(classifier: Classifier, text: str, edits: Sequence[Edit]) -> Prediction:
    """Row 0 is for the text as it is, and the rest are for each edit alone."""
    return classifier.predict_edits(text, [Edit(0, 0, ""), *edits])


TOKEN_PRIOR = {"log_odds": 0.5}  # a token scorer's weights before training; the others are 0

# Stored scorers hold their weights in the order of these columns, so a change is a new version.
Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class TokenFeatures:
    encoded: EncodedTexts
    outputs: VictimOutputs
    targets: Ints  # the class that each text most likely had, if it was attacked
    margins: Floats  # of the victim's label over the target: [2 auxiliary classifiers, texts]
    odds: Floats  # that each candidate is its position's original
    gains: Floats  # how much of `margins` each position's swap would have made, [2, positions]
    proofreader_scores: Floats  # [texts, classes]; zeros without a proofreader
    names: tuple[str, ...]
    matrix: Floats  # [positions, names]


@dataclass(frozen=True)
class FeatureExtractor:
    channel: NoisyChannel
    context: ContextModel
    auxiliary: AuxiliaryClassifiers
    proofreader: "Proofreader | None"

    def proofread(self, texts: Sequence[str]) -> "list[Surprisal]":
        """Apart from the rest, since it is quickest with many texts to sort by length."""
        return self.proofreader(texts) if self.proofreader else []

    def __call__(
        self, encoded: EncodedTexts, outputs: VictimOutputs, surprisals: "Sequence[Surprisal]"
    ) -> TokenFeatures:
        positions, candidates, stream = encoded.positions, encoded.candidates, encoded.tokens.stream
        size, rows, p = len(positions.words), np.arange(len(encoded.texts)), self.channel.parameters
        scores = self.auxiliary.scores(encoded.tokens)
        proofreader_scores = np.zeros(outputs.scores.shape)
        if surprisals:
            proofreader_scores[:] = [surprisal.class_scores for surprisal in surprisals]
        labels, targets = outputs.labels, outputs.targets(scores.sum(1) + proofreader_scores)

        # The positions' own words and all candidates go through each model together.
        owners = np.concatenate([np.arange(size), candidates.positions])
        words = np.concatenate([positions.words, candidates.originals])
        left, right = stream[positions.first - 1][owners], stream[positions.after][owners]
        texts = positions.rows[owners]
        support = self.auxiliary.support(left, words, right, labels[texts], targets[texts])
        pmi = self.context.pmi(stream, positions, owners, words)
        gains = support.take(candidates.positions, axis=1) - support[:, size:]
        gains = np.minimum(np.maximum(gains, -p.max_gain), p.max_gain)
        pmi_gains = pmi[size:] - pmi[candidates.positions]

        def by_position(values: Floats) -> Floats:
            return np.bincount(candidates.positions, values, size).astype(np.float64, copy=False)

        by_source = np.multiply(candidates.odds.T, np.exp(p.context_weight * pmi_gains), order="C")
        odds = by_source.sum(0) * np.exp(np.array(p.gain_weights) @ gains)
        total = by_position(odds) + p.unlisted_odds
        posteriors = odds / total[candidates.positions]
        # An unlisted original is taken to be neutral: all of the word's support was gained.
        expected_gains = np.array([by_position(posteriors * gain) for gain in gains])
        expected_gains += support[:, :size] * (p.unlisted_odds / total)
        source_odds = np.array([by_position(own) for own in by_source])
        log_unigrams = self.channel.language_model.log_unigram[candidates.originals]

        columns = {
            "log_odds": np.log(total),
            **self._language_model_columns(encoded),
            "pmi": pmi[:size],
            "ngrams_support": support[NGRAMS, :size],
            "vectors_support": support[VECTORS, :size],
            "ngrams_gain": expected_gains[NGRAMS],
            "vectors_gain": expected_gains[VECTORS],
            **dict(zip(SOURCES, np.log(source_odds + p.unlisted_odds), strict=True)),
            "any_source": np.log(source_odds.sum(0) + p.unlisted_odds),
            "original_pmi_gain": by_position(posteriors * pmi_gains),
            "original_log_unigram": by_position(posteriors * log_unigrams),
            **(_surprisal_columns(surprisals, encoded) if surprisals else {}),
        }
        return TokenFeatures(
            encoded=encoded,
            outputs=outputs,
            targets=targets,
            margins=(scores[rows, :, labels] - scores[rows, :, targets]).T,
            odds=odds,
            gains=expected_gains,
            proofreader_scores=proofreader_scores,
            names=tuple(columns),
            matrix=np.array(list(columns.values())).T,
        )

    def _language_model_columns(self, encoded: EncodedTexts) -> Columns:
        """How rare each position's word is, and how well it joins its neighbours."""
        model, positions, tokens = self.channel.language_model, encoded.positions, encoded.tokens
        stream, lengths = tokens.stream, tokens.bounds[1:] - tokens.bounds[:-1]
        first, after, words = positions.first, positions.after, positions.words
        counts, log_unigrams = model.counts[words], model.log_unigram[stream]
        means = np.add.reduceat(log_unigrams, tokens.bounds[:-1], dtype=np.float64) / lengths
        return {
            "log_unigram": model.log_unigram[words],
            "log_listed": model.log_listed[words],
            "log_count": np.log1p(counts),
            "not_in_corpus": counts == 0,
            "not_in_vocabulary": words == UNSEEN,
            "split_by_space": after - first == 2,
            "hyphenated": after - first == 3,
            "log_characters": np.log(positions.spans[:, 1] - positions.spans[:, 0]),
            "left_bigram_pmi": encoded.steps[first - 1] - log_unigrams[first],
            "right_bigram_pmi": encoded.steps[after - 1] - log_unigrams[after],
            "left_log_fallback": np.log(model.fallback[stream[first - 1]]),
            "right_log_unigram": log_unigrams[after],
            "text_log_length": np.log(lengths)[positions.rows],
            "text_mean_log_unigram": means[positions.rows],
        }


def _surprisal_columns(surprisals: "Sequence[Surprisal]", encoded: EncodedTexts) -> Columns:
    rows = encoded.positions.rows
    spans = np.split(encoded.positions.spans, rows.searchsorted(np.arange(1, len(surprisals))))
    within, before, after = np.hstack(
        [surprisal.around(own) for surprisal, own in zip(surprisals, spans, strict=True)]
    )
    return {
        "surprisal": within,
        "left_surprisal": before,
        "right_surprisal": after,
        "text_median_surprisal": np.array([surprisal.median for surprisal in surprisals])[rows],
    }


# Each feature, in the stored order, with its weight before training. All rise with suspicion.
# A margin is that of the victim's label over the target class. A gain is the part of a margin that
# the suspected swaps made, and a reversal is the gain minus the margin.
TEXT_PRIOR = {
    "ngrams_low_margin": 0.0,
    "vectors_low_margin": 0.0,
    "victim_low_margin": 0.0,
    "ngrams_reversal": 0.2,
    "vectors_reversal": 0.2,
    "victim_reversal": 0.4,
    "ngrams_gain": 0.2,
    "vectors_gain": 0.2,
    "victim_gain": 0.4,
    "third_token_score": 0.1,
    "second_token_score": 0.1,
    "top_token_score": 0.1,
    "boundary_closeness": 0.2,
    "adversarial_count": 0.3,
    "shortness": 0.0,
    "swapped_share": 0.0,
    "swapped_evidence": 0.2,
    "swapped_gain": 0.0,
    "proofreader_low_margin": 1.0,
}


class TokenScorers(NamedTuple):
    """Each gives the log-odds that the word at a token position was replaced."""

    adversarial: Scorer  # by an attack, which picks swaps for what they gain
    swapped: Scorer  # by any swap at all


class Suspicion(NamedTuple):
    edit: Edit  # puts back the likeliest original, or a mask
    probability: float  # that the position is adversarial


@dataclass(frozen=True)
class ScoredTokens:
    features: TokenFeatures
    adversarial: Floats
    swapped: Floats

    @classmethod
    def of(cls, features: TokenFeatures, scorers: TokenScorers) -> Self:
        return cls(features, scorers.adversarial(features.matrix), scorers.swapped(features.matrix))

    def restorations(self, channel: NoisyChannel, unknown_token: str) -> list[list[Suspicion]]:
        """For each text, its positions that are to be restored, the likeliest first."""
        encoded, odds, p = self.features.encoded, self.features.odds, channel.parameters
        found: list[list[Suspicion]] = [[] for _ in encoded.texts]
        probabilities = sigmoid(self.adversarial)
        suspected = probabilities > p.restore_probability
        suspects = suspected.nonzero()[0]
        if not len(suspects):
            return found
        owners = encoded.candidates.positions
        named = (suspected[owners] & (odds > p.least_named_odds)).nonzero()[0]
        named = named[(-odds[named]).argsort(kind="stable")[::-1]]  # the likeliest comes last
        originals = dict(zip(owners[named].tolist(), named.tolist(), strict=True))
        for at in suspects[(-self.adversarial[suspects]).argsort(kind="stable")].tolist():
            if at in originals:
                edit = channel.edit(encoded, originals[at])
            else:
                start, end = encoded.positions.spans[at].tolist()
                edit = Edit(start, end, unknown_token)
            found[encoded.positions.rows[at]].append(Suspicion(edit, probabilities[at]))
        return [own[: p.max_suspects] for own in found]

    def summary(self, p: SwapParameters) -> dict[str, Floats]:
        """The features in TEXT_PRIOR, but for the `victim_features`."""
        features, outputs = self.features, self.features.outputs
        rows, count = features.encoded.positions.rows, len(outputs.labels)

        def by_text(values: Floats) -> Floats:
            return np.bincount(rows, values, count).astype(np.float64, copy=False)

        adversarial, swapped = sigmoid(self.adversarial), sigmoid(self.swapped)
        gains = np.array([by_text(adversarial * gain) for gain in features.gains])
        sizes = np.bincount(rows, minlength=count)
        third, second, top = _three_highest(self.adversarial, rows, sizes, p.max_log_odds)
        length = sizes + p.length_floor
        proofreader = _lead(features.proofreader_scores, outputs.labels, features.targets)
        return {
            **_for_each("low_margin", -features.margins),
            **_for_each("reversal", gains - features.margins),
            **_for_each("gain", gains),
            "third_token_score": third,
            "second_token_score": second,
            "top_token_score": top,
            "boundary_closeness": -np.log(outputs.margins + p.margin_floor),
            "adversarial_count": np.log(by_text(adversarial) + p.count_floor),
            "shortness": -np.log(length),
            "swapped_share": np.log(by_text(swapped) / length + p.share_floor),
            "swapped_evidence": by_text(np.logaddexp(0, self.swapped)) / np.sqrt(length),
            "swapped_gain": np.arcsinh(by_text(swapped * features.gains[NGRAMS])),
            "proofreader_low_margin": np.arcsinh(-proofreader),
        }


def victim_features(outputs: VictimOutputs, targets: Ints, restored: Floats) -> dict[str, Floats]:
    """`restored` holds the victim's `class_scores` for the restored texts."""
    before, after = (
        _lead(scores, outputs.labels, targets) for scores in (outputs.scores, restored)
    )
    return {
        "victim_low_margin": np.arcsinh(-before),
        "victim_reversal": np.arcsinh(-after),
        "victim_gain": np.arcsinh(before - after),
    }


def _lead(scores: Floats, labels: Ints, targets: Ints) -> Floats:
    rows = np.arange(len(scores))
    return scores[rows, labels] - scores[rows, targets]


def _three_highest(log_odds: Floats, rows: Ints, sizes: Ints, most: float) -> Floats:
    """[3, texts], the highest last."""
    table = np.full((len(sizes), sizes.max() + 3), -most, dtype=np.float64)
    table[rows, np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows]] = log_odds
    table.sort()
    return np.minimum(table[:, -3:].T, most)


def _for_each(name: str, values: Floats) -> dict[str, Floats]:
    ngrams, vectors = np.arcsinh(values)  # linear near 0, logarithmic far from it
    return {f"ngrams_{name}": ngrams, f"vectors_{name}": vectors}


_OWN = [name for name in TEXT_PRIOR if not name.startswith("victim_")]


class Restorations:
    """Texts with their suspect words put back. The victim is asked about those that changed."""

    def __init__(
        self, parts: Iterable[ScoredTokens], channel: NoisyChannel, unknown_token: str
    ) -> None:
        self._suspicions: list[list[Suspicion]] = []
        self._parameters = channel.parameters
        texts: list[str] = []
        kept: list[Sequence[Any]] = []
        for part in parts:  # one at a time, since token features are large
            features, summary = part.features, part.summary(self._parameters)
            texts += features.encoded.texts
            self._suspicions += part.restorations(channel, unknown_token)
            rows = np.array([summary[name] for name in _OWN]).T
            kept.append((rows, features.targets, features.proofreader_scores, *features.outputs))
        joined: list[Any] = [np.concatenate(own) for own in zip(*kept, strict=True)]
        self._summaries, self._targets, self.proofreader_scores, *outputs = joined
        self.outputs = VictimOutputs(*outputs)
        self.changed = [row for row, own in enumerate(self._suspicions) if own]
        self.restored = texts
        for row in self.changed:
            self.restored[row] = apply_edits(texts[row], self.edits(row))

    @property
    def questions(self) -> list[str]:
        return [self.restored[row] for row in self.changed]

    def restored_scores(self, answers: Prediction) -> Floats:
        """The victim's `class_scores` for every restored text, given its answers to `questions`."""
        scores = self.outputs.scores.copy()
        scores[self.changed] = class_scores(answers, self._parameters)
        return scores

    def edits(self, row: int, probability: float = 0.0) -> list[Edit]:
        """For each position of a text that is more likely than this to be adversarial."""
        return without_overlaps(edit for edit, own in self._suspicions[row] if own > probability)

    def features(self, restored_scores: Floats) -> Floats:
        """[texts, TEXT_PRIOR]."""
        columns = dict(zip(_OWN, self._summaries.T, strict=True))
        columns |= victim_features(self.outputs, self._targets, restored_scores)
        return np.array([columns[name] for name in TEXT_PRIOR]).T
