"""The cascade's second stage: a linear stand-in for a costly classifier says what is worth asking.

    logits(x) = bias + scale · (the sum of the importances of x's n tokens) / n^power

Each check first concludes from the surrogate's answers, raised by their likely error. For the texts
that it then ranks above its floor, the classifier gets its most promising questions. For the
others the surrogate's answers stand, so to stay below a floor is not to go unchecked.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treated.classifiers.base import Classifier, Floats, Ints, Prediction, softmax
from treated.detectors.combined.analysis import AnalyzedText, WordTable, tokens_of

POWERS = (0, 0.25, 0.5, 0.75, 1)  # from a sum of words to their mean
HEAVY = 0.995  # the quantile of importances that a revealed word may have, if the table lacks it
ASKED_A_FLAG = 2  # a check asks about at least this many times the texts that it may flag


@dataclass(frozen=True)
class Surrogate:
    bias: Sequence[float]
    scale: float
    power: float
    error: float  # its usual one, in log-odds
    unknown_word: float  # an importance
    floors: Mapping[str, float]  # by check; one that is not listed has none
    most_asked: int = 2  # of one check's questions about one text

    @classmethod
    def fit(cls, words: WordTable, texts: Sequence[AnalyzedText]) -> Self:
        """By least squares, on the classifier's answers for clean texts."""
        logs = _centred(np.array([_logs(text) for text in texts]))
        fits = []
        for power in POWERS:
            sums = _sums(words, [text.typed for text in texts], power)
            spread, aim = sums - sums.mean(0), logs - logs.mean(0)
            scale = max(float((spread * aim).sum() / max((spread**2).sum(), 1e-9)), 0)
            error = float(np.ptp(aim - scale * spread, axis=1).mean())
            fits.append((error, power, scale, (logs - scale * sums).mean(0).tolist()))
        error, power, scale, bias = min(fits)
        heavy = np.quantile(np.ptp(words.importances, axis=1), HEAVY)
        return cls(bias, scale, power, error, float(heavy), {})

    def logits(self, words: WordTable, texts: Sequence[str]) -> Floats:
        return np.array(self.bias) + self.scale * _sums(words, texts, self.power)

    def answers(
        self, questions: Sequence[str], texts: Sequence[AnalyzedText]
    ) -> tuple[Floats, Floats]:
        """Probabilities, and the same raised towards the target labels by their likely error.

        Each question is about one of `texts`. The classifier's answer for that text corrects it, as
        far as the two have the same words, and as many.
        """
        if not questions:
            return (np.empty((0, len(self.bias))),) * 2
        words, distinct = texts[0].analyzer.words, list(dict.fromkeys(texts))
        both = self.logits(words, [*questions, *(text.typed for text in distinct)])
        logits, own = np.split(both, [len(questions)])
        errors = dict(zip(distinct, np.array(list(map(_logs, distinct))) - own, strict=True))
        doubts = np.zeros_like(logits)
        for row, (question, text) in enumerate(zip(questions, texts, strict=True)):
            tokens = set(tokens_of(question))
            new = tokens - text.typed_tokens
            shared = (len(tokens) - len(new)) / (len(text.typed_tokens) + len(new) or 1)
            shared *= min((question.count(" ") + 1) / (text.typed.count(" ") + 1), 1)
            logits[row] += errors[text] * shared
            # A word that the table finds in `_this_` may be one that the classifier did not.
            chunks = set(question.split()).difference(text.typed.split())
            freed = text.typed_tokens.intersection(tokens_of(" ".join(chunks)))
            gain = sum(max(text.importance(token), 0) for token in freed if text.targets)
            gain += self.unknown_word * (not all(map(words.knows_importance, new)))
            gain *= self.scale / (len(tokens) + 1) ** self.power
            doubts[row, text.targets] = self.error * (1 - shared) + gain
        return softmax(logits), softmax(logits + doubts)

    def with_floor(
        self, name: str, scores: Floats, questions: Ints, budget: float, rate: float
    ) -> Self:
        """The lowest floor at which honest texts keep within the check's budget.

        Args:
            name: The check's.
            scores: What it gives honest texts on the raised answers.
            questions: How many it has for each of them.
            budget: The questions that it may ask, for each honest text.
            rate: About how many of the honest texts it will flag.
        """
        order = np.argsort(-scores, kind="stable")
        order = order[np.isfinite(scores[order]) & (questions[order] > 0)]
        if not len(order):
            return self
        size = len(scores) + 1
        # The number of honest texts that would rank above the floor, which need not be whole.
        spent = np.append(0, questions[order].cumsum())
        rank = max(np.interp(budget * size, spent, range(len(spent))), ASKED_A_FLAG * rate * size)
        if rank >= len(order):
            return self
        floor = np.interp(rank - 1, range(len(order)), scores[order]) - math.log(min(rank, 1))
        return replace(self, floors={**self.floors, name: float(floor)})


class SurrogateClassifier(Classifier):
    """A victim for synthetic attacks, at no cost in queries."""

    def __init__(self, surrogate: Surrogate, words: WordTable, original: Classifier) -> None:
        self.labels, self.unknown_token = original.labels, original.unknown_token
        self.device, self.spare_device = original.device, original.spare_device
        self._surrogate, self._words = surrogate, words

    def predict(self, texts: Sequence[str]) -> Prediction:
        return Prediction(softmax(self._surrogate.logits(self._words, texts)))


def _sums(words: WordTable, texts: Sequence[str], power: float) -> Floats:
    rows = [[*words.rows(text), -1] for text in texts]  # the last row is zeros, so none is empty
    if not rows:
        return words.importances[:0]
    sizes = np.array(list(map(len, rows)))
    sums = np.add.reduceat(words.importances[np.concatenate(rows)], sizes.cumsum() - sizes)
    return _centred(sums) / sizes[:, None] ** power


def _logs(text: AnalyzedText) -> Floats:
    return np.log(np.maximum(text.probabilities, text.parameters.analysis.least_probability))


def _centred(logits: Floats) -> Floats:
    return logits - logits.mean(1, keepdims=True)
