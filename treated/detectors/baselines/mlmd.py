"""The detector `mlmd`."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from treated.classifiers.base import Classifier, Floats, margins
from treated.console import passing_bar
from treated.detectors.base import Detector, FitData
from treated.detectors.baselines import boosting
from treated.detectors.baselines.boosting import Trees
from treated.detectors.baselines.tuning import best_setting, paired_texts
from treated.detectors.storage import read_arrays, read_json, write_arrays, write_json
from treated.text import Edit

if TYPE_CHECKING:
    from treated.detectors.unmasking import Unmasker

MODEL = "FacebookAI/roberta-base"
CANDIDATES = 3
FEWER_CANDIDATES = (2, 1)  # which tuning also tries

# The authors' cost grows with the square of a text's length, so a longer text gets a bounded form.
EXACT_WORDS = 64
MASKED_WORDS = 32
CONTEXT_WORDS = 12  # on each side of the mask
MOST_WORDS = 512  # the authors' own limit

UNMASKER_FOLDER = "unmasker"
_SETTINGS, _TREES = "settings.json", "trees.safetensors"
_TEXTS_A_STEP = 32  # their gaps share batches
_NO_EDIT = Edit(0, 0, "")
_WORD = re.compile(r"\S+")


class Mlmd(Detector):
    """Masked language model-based detection: Zhang et al. (2023), arXiv 2304.08767.

    Each word is masked in turn, and a masked language model's k likeliest words take its place.

        score = the share of those texts that get another label than the text itself

    Their second form gives the texts' sorted margins to boosted trees, and tuning may choose that.
    """

    needs = frozenset({"attacks", "proofreader"})
    allowed_options: ClassVar = {"candidates": range(1, 51)}
    attacks_optional = True

    def __init__(
        self,
        classifier: Classifier,
        unmasker: "Unmasker",
        candidates: int = CANDIDATES,
        trees: Trees | None = None,
    ) -> None:
        super().__init__(classifier)
        self.unmasker = unmasker
        self.candidates = candidates
        self.trees = trees

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        from treated.detectors.unmasking import Unmasker

        source = data.proofreader or MODEL
        detector = cls(classifier, Unmasker.open(source, _device(classifier)), **data.options)
        notes = [f"bounded on texts of over {EXACT_WORDS} words"]
        if source not in (MODEL, Path(MODEL).name):
            notes.append(f"unmasked by {Path(source).name}")
        texts = [] if data.options else paired_texts(classifier, data)
        if texts and (choice := detector._tune(texts, data)):
            notes.append(f"tuned to {choice}")
        detector.variant = ", ".join(notes)
        return detector

    def _tune(self, texts: Sequence[str], data: FitData) -> str | None:
        """Take the best form of the score, and name it unless it is the default."""
        with passing_bar("Tuning mlmd", len(texts), iterable=self._margins(texts)) as bar:
            found = list(bar)
        rows = _sorted_rows(found)
        scores: dict[int | str, Floats] = {
            count: _changed_shares(found, count) for count in (CANDIDATES, *FEWER_CANDIDATES)
        }
        scores.update(boosting.held_out_scores(rows, texts, data).items())
        best = best_setting(scores, data.fpr)
        if isinstance(best, str):
            self.trees = boosting.fit_trees(best, rows, data.seed)
            return best
        self.candidates = best
        return None if best == CANDIDATES else f"k = {best}"

    def score(self, texts: Sequence[str]) -> Floats:
        found = list(self._margins(texts))
        if self.trees:
            return self.trees.log_odds(_sorted_rows(found))
        return _changed_shares(found, self.candidates)

    def _margins(self, texts: Sequence[str]) -> Iterator[Floats]:
        """For each text, its label's margin in every rewriting: [masked words, candidates]."""
        for start in range(0, len(texts), _TEXTS_A_STEP):
            read = [self.read_part(text) for text in texts[start : start + _TEXTS_A_STEP]]
            labels = self.classifier(read).argmax(-1)
            gaps = [self._gaps(text, label) for text, label in zip(read, labels, strict=True)]
            contexts = [context for own in gaps for context in own.values()]
            # An attack shares most of its windows with its original, and edits with each other.
            distinct = list(dict.fromkeys(contexts))
            fills = dict(zip(distinct, self.unmasker(distinct, self.candidates), strict=True))
            for text, label, own in zip(read, labels, gaps, strict=True):
                edits = [Edit(*span, word) for span in own for word in fills[own[span]]]
                yield self._edit_margins(text, label, edits).reshape(-1, self.candidates)

    def _gaps(self, text: str, label: int) -> dict[tuple[int, int], tuple[str, str]]:
        """The span of each word to mask, and the text that is read before and after it."""
        spans = [word.span() for word in islice(_WORD.finditer(text), MOST_WORDS)]
        places, reach = list(range(len(spans))), EXACT_WORDS
        if len(spans) > EXACT_WORDS:
            # A label can change only where it rests on the word, so those words are masked.
            hidden = [Edit(*span, self.classifier.unknown_token) for span in spans]
            weakest = self._edit_margins(text, label, hidden).argsort(kind="stable")
            places, reach = weakest[:MASKED_WORDS].tolist(), CONTEXT_WORDS
        gaps = {}
        for place in places:
            start, end = spans[place]
            window = spans[max(place - reach, 0) : place + reach + 1]
            gaps[start, end] = text[window[0][0] : start], text[end : window[-1][1]]
        return gaps

    def _edit_margins(self, text: str, label: int, edits: Sequence[Edit]) -> Floats:
        if not edits:
            return np.empty(0)
        # The likeliest word is often the text's own, and one query serves all of those.
        edits = [
            _NO_EDIT if text[edit.start : edit.end] == edit.replacement else edit for edit in edits
        ]
        rows = {edit: row for row, edit in enumerate(dict.fromkeys(edits))}
        victim = self.classifier.without_references()
        probabilities = victim.predict_edits(text, list(rows)).probabilities
        return margins(probabilities, np.full(len(rows), label))[[rows[edit] for edit in edits]]

    def save(self, folder: Path) -> None:
        self.unmasker.save(folder / UNMASKER_FOLDER)
        write_json(folder / _SETTINGS, {"candidates": self.candidates, "trees": bool(self.trees)})
        if self.trees:
            write_arrays(folder / _TREES, self.trees._asdict())

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        from treated.detectors.unmasking import Unmasker

        unmasker = Unmasker.load(folder / UNMASKER_FOLDER, _device(classifier))
        settings = read_json(folder / _SETTINGS)
        trees = Trees(**read_arrays(folder / _TREES)) if settings["trees"] else None
        return cls(classifier, unmasker, settings["candidates"], trees)


def _device(classifier: Classifier) -> str:
    return classifier.spare_device or classifier.device


def _changed_shares(found: Sequence[Floats], count: int) -> Floats:
    return np.array([np.mean(own[:, :count] < 0) if own.size else 0.0 for own in found])


def _sorted_rows(found: Sequence[Floats]) -> Floats:
    rows = np.zeros((len(found), EXACT_WORDS * CANDIDATES))
    for row, own in zip(rows, found, strict=True):
        row[: own.size] = np.sort(own, axis=None)
    return rows
