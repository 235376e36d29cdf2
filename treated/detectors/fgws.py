"""Frequency-guided word substitutions: Mozes, Stenetorp, Kleinberg and Griffin (2021),
arXiv 2004.05887.

score = max(0, P(y | text) - P(y | text with its rare words replaced))

where y is the predicted class. A word is rare if its log(1 + corpus count) is below the delta-th
percentile over word types. It gives way to its most frequent neighbour, among its WordNet synonyms
and nearest GloVe words, if that is more frequent. Delta maximises TPR on attacked validation texts.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from rapidfuzz.distance import Postfix, Prefix

from treated.detectors.base import Detector, FitData
from treated.detectors.storage import read_json, write_json
from treated.detectors.substitutes import frequent_substitutes
from treated.errors import UserError
from treated.models.classifier import Classifier, Floats
from treated.privacy import shared_counts
from treated.progress import passing_bar, steps
from treated.text import Edit, tokens, words

DELTAS = range(0, 101, 10)
UNTUNED_DELTA = 90
_TUNING_TEXTS = 300  # clean ones; more where the false-positive rate is too low for so few
_TABLE = "substitutes.json"
_LEXICONS = {"wordnet": "WordNet", "glove": "GloVe"}


class FgwsV1(Detector):
    """A rise in probability scores below 0. Its GloVe neighbours were the Euclidean ones."""

    needs = frozenset({"corpus", "lexicons", "attacks"})

    def __init__(
        self,
        classifier: Classifier,
        substitutes: dict[str, str],
        delta: int,
        as_typed: bool = False,
    ) -> None:
        super().__init__(classifier)
        self.substitutes = substitutes  # of the rare words alone
        self.delta = delta
        self.as_typed = as_typed  # its counts keep typographic quotes apart from plain ones

    def score(self, texts: Sequence[str]) -> Floats:
        return self._drops(texts, self.classifier)

    def score_edits(self, text: str, edits: Sequence[Edit]) -> tuple[Floats, Floats]:
        restore = self._restorer()
        restored = restore(text)
        # An edit of the text is nearly always a small edit of its restored form too.
        changes = [_difference(restored, restore(edit.apply(text))) for edit in edits]
        victim = self.classifier.without_references()
        scores = _drop(
            victim.predict_edits(text, edits).probabilities,
            victim.predict_edits(restored, changes).probabilities,
        )
        return scores, scores

    def _drops(self, texts: Sequence[str], predict: Callable[[Sequence[str]], Floats]) -> Floats:
        restore = self._restorer()
        restored = [restore(text) for text in texts]
        changed = [row for row, text in enumerate(texts) if not text.startswith(restored[row])]
        scores = np.zeros(len(texts))
        if changed:
            before = predict([texts[row] for row in changed])
            scores[changed] = _drop(before, predict([restored[row] for row in changed]))
        return scores

    def _restorer(self) -> Callable[[str], str]:
        """Replaces the rare words in what the victim reads. Its memory lasts for one batch."""

        @cache
        def restore_chunk(chunk: str) -> str:
            parts, done = [], 0
            for word, start, end in tokens(chunk, self.as_typed):
                if word in self.substitutes:
                    parts += [chunk[done:start], self.substitutes[word]]
                    done = end
            return "".join([*parts, chunk[done:]])

        return lambda text: " ".join(map(restore_chunk, self.read_part(text).split(" ")))

    def save(self, folder: Path) -> None:
        state = {"substitutes": self.substitutes, "delta": self.delta, "as_typed": self.as_typed}
        write_json(folder / _TABLE, state)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, **{"as_typed": True} | read_json(folder / _TABLE))


class Fgws(FgwsV1):
    version = 2
    previous = FgwsV1

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        allowed = [name for name in _LEXICONS if name in data.lexicons]
        if not allowed:
            raise UserError('fgws needs a lexicon: "wordnet", "glove" or both.')
        with steps("Fitting fgws", 2) as begin:
            begin("counting words")
            counts = _word_counts(data)
            begin("finding substitutes")
            typical = {word for text in data.validation for word in words(text)} & counts.keys()
            substitutes = frequent_substitutes(counts, allowed, typical)
        frequencies = np.log1p(list(counts.values()))
        own = np.log1p([counts[word] for word in substitutes])

        def rare(delta: int) -> dict[str, str]:
            return dict(compress(substitutes.items(), own < np.percentile(frequencies, delta)))

        delta = UNTUNED_DELTA
        if data.attacked:
            delta = _best_delta([cls(classifier, rare(d), d) for d in DELTAS], data)
        detector = cls(classifier, rare(delta), delta)
        notes = [f"{_LEXICONS[allowed[0]]} only"] if len(allowed) == 1 else []
        detector.variant = ", ".join(notes if data.attacked else [*notes, "delta not tuned"])
        return detector

    def score(self, texts: Sequence[str]) -> Floats:
        return np.maximum(super().score(texts), 0)

    def score_edits(self, text: str, edits: Sequence[Edit]) -> tuple[Floats, Floats]:
        drops, signal = super().score_edits(text, edits)
        return np.maximum(drops, 0), signal


def _word_counts(data: FitData) -> Counter[str]:
    shared = shared_counts(data.corpus, words, data.fewest_texts)
    counts = Counter({word: count for word, count in shared.items() if word[0].isalnum()})
    if not counts:
        raise UserError("fgws counts the words that a corpus's texts share, and found none.")
    return counts


def _drop(before: Floats, after: Floats) -> Floats:
    return (before - after)[np.arange(len(before)), before.argmax(-1)]


def _difference(old: str, new: str) -> Edit:
    """The smallest single edit that turns `old` into `new`."""
    start = Prefix.similarity(old, new)
    kept = Postfix.similarity(old[start:], new[start:])
    return Edit(start, len(old) - kept, new[start : len(new) - kept])


def _best_delta(candidates: Sequence[Fgws], data: FitData) -> int:
    """The lowest delta that catches most attacks at the false-positive rate."""
    originals, adversarial = zip(*data.attacked, strict=True)
    size = min(len(data.validation), max(_TUNING_TEXTS, round(10 / data.fpr)))
    clean = random.Random(data.seed).sample(list(data.validation), size) or originals
    classifier = candidates[0].classifier
    known: dict[str, Floats] = {}

    def predict(texts: Sequence[str]) -> Floats:
        # Neighbouring deltas restore many texts alike.
        new = [text for text in dict.fromkeys(texts) if text not in known]
        known.update(zip(new, classifier(new), strict=True))
        return np.array([known[text] for text in texts])

    def caught(candidate: Fgws) -> int:
        threshold = np.quantile(candidate._drops(clean, predict), 1 - data.fpr, method="higher")
        return int((candidate._drops(adversarial, predict) > max(threshold, 0)).sum())

    with passing_bar("Tuning fgws", len(candidates), unit="delta", iterable=candidates) as tried:
        return max(tried, key=caught).delta
