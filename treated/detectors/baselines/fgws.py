"""The detector `fgws`, and the substitutes that it puts in place of rare words."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import compress
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Classifier, Floats
from treated.console import passing_bar, steps
from treated.data import lexicons, resources
from treated.data.lexicons import NeighbourSearch
from treated.data.resources import cache_root
from treated.detectors.base import Detector, EditedTexts, FitData, Scores
from treated.detectors.baselines.tuning import honest_texts
from treated.detectors.storage import read_arrays, read_json, write_arrays, write_json
from treated.errors import UserError
from treated.privacy import shared_counts
from treated.store import Store
from treated.text import difference, tokens, words

DELTAS = range(0, 101, 10)
UNTUNED_DELTA = 90
_TUNING_TEXTS = 300  # clean ones; more where the false-positive rate is too low for so few
TABLE = "substitutes.json"
_LEXICONS = {"wordnet": "WordNet", "glove": "GloVe"}


class Fgws(Detector):
    """Frequency-guided word substitutions: Mozes, Stenetorp, Kleinberg and Griffin (2021), arXiv
    2004.05887.

        score = max(0, P(y | text) - P(y | text with its rare words replaced))

    where y is the predicted class. A word is rare if its log(1 + corpus count) is below the delta-
    th percentile over word types. It gives way to its most frequent neighbour, among its WordNet
    synonyms and nearest GloVe words, if that is more frequent. Delta maximises TPR on attacked
    validation texts.
    """

    needs = frozenset({"corpus", "lexicons", "attacks"})
    allowed_options: ClassVar = {"delta": range(101)}
    version = 2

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
        drops = self.drops(texts)
        return Scores.of(np.maximum(drops, 0), signal=drops)

    def drops(self, texts: Sequence[str]) -> Floats:
        if not isinstance(texts, EditedTexts):
            return self._drops(texts, self.classifier)
        restore = self._restorer()
        restored = restore(texts.text)
        # An edit of the text is nearly always a small edit of its restored form too.
        changes = [difference(restored, restore(text)) for text in texts]
        victim = self.classifier.without_references()
        return _drop(
            victim.predict_edits(texts.text, texts.edits).probabilities,
            victim.predict_edits(restored, changes).probabilities,
        )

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
        write_json(folder / TABLE, state)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, **read_json(folder / TABLE))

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

        delta, is_set = data.options.get("delta", UNTUNED_DELTA), "delta" in data.options
        clean = _clean_texts(classifier, data) if data.attacked and not is_set else []
        if clean:
            delta = _best_delta([cls(classifier, rare(d), d) for d in DELTAS], clean, data)
        detector = cls(classifier, rare(delta), delta)
        notes = [f"{_LEXICONS[allowed[0]]} only"] if len(allowed) == 1 else []
        notes += [] if is_set or clean else ["delta not tuned"]
        detector.variant = ", ".join(notes)
        return detector


def _word_counts(data: FitData) -> Counter[str]:
    shared = shared_counts(data.corpus, words, data.fewest_texts)
    counts = Counter({word: count for word, count in shared.items() if word[0].isalnum()})
    if not counts:
        raise UserError("fgws counts the words that a corpus's texts share, and found none.")
    return counts


def _drop(before: Floats, after: Floats) -> Floats:
    return (before - after)[np.arange(len(before)), before.argmax(-1)]


def _clean_texts(classifier: Classifier, data: FitData) -> list[str]:
    if data.validation or data.protect:
        return honest_texts(classifier, data, max(_TUNING_TEXTS, round(10 / data.fpr)))
    return [original for original, _ in data.attacked]


def _best_delta(candidates: Sequence[Fgws], clean: Sequence[str], data: FitData) -> int:
    """The lowest delta that catches most attacks at the false-positive rate."""
    _, adversarial = zip(*data.attacked, strict=True)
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


_MOST_GLOVE_NEIGHBOURS = 16
_NEIGHBOURS_WITHOUT_WORDNET = 6  # about WordNet's mean number of synonyms for a word


def frequent_substitutes(
    counts: Counter[str], allowed: Sequence[str], typical: Collection[str] = ()
) -> dict[str, str]:
    """Only words that have a more frequent neighbour are listed, seen in the corpus or not.

    A word has as many GloVe neighbours as the `typical` words, or else all, have synonyms.
    """
    neighbours: defaultdict[str, list[str]] = defaultdict(list)
    glove_words = lexicons.glove().words if "glove" in allowed else []
    nearest = _NEIGHBOURS_WITHOUT_WORDNET
    if "wordnet" in allowed:
        neighbours.update({word: _synonyms(word) for word in counts})
        nearest = max(1, math.ceil(np.mean([len(_synonyms(word)) for word in typical or counts])))
        # Synonymy is symmetric, so an unseen lemma has a substitute only if a seen word lists it.
        # GloVe's words add unseen inflected forms.
        unseen = {other for others in neighbours.values() for other in others}.union(glove_words)
        neighbours.update({word: _synonyms(word) for word in unseen - counts.keys()})
    if glove_words:
        for word, rows in zip(glove_words, _glove_neighbours()[:, :nearest].tolist(), strict=True):
            neighbours[word] += [glove_words[row] for row in rows]
    table = {}
    for word, others in sorted(neighbours.items()):
        best = max(others, key=counts.__getitem__, default=word)
        if counts[best] > counts[word] and word[:1].isalnum():
            table[word] = best
    return table


def _synonyms(word: str) -> list[str]:
    lowered = (synonym.lower() for synonym in lexicons.wordnet_synonyms(word))
    return [synonym for synonym in dict.fromkeys(lowered) if synonym != word]


def _glove_neighbours() -> NDArray[np.int32]:
    """Comparing all pairs of words is slow, and depends on no corpus, so the result is cached."""

    def build(folder: Path) -> None:
        vectors = lexicons.glove().vectors
        search = NeighbourSearch(vectors, cosine=True)
        rows = search.nearest(range(len(vectors)), _MOST_GLOVE_NEIGHBOURS)
        write_arrays(folder / "nearest.safetensors", {"rows": rows})

    key = {"glove": resources.fingerprint("glove"), "count": _MOST_GLOVE_NEIGHBOURS, "version": 2}
    stage = Store(cache_root()).stage("glove-neighbours", key, build)
    return read_arrays(stage.path / "nearest.safetensors")["rows"]
