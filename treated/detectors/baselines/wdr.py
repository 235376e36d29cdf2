"""The detector `wdr`."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from treated.classifiers.base import Classifier, Floats, margins
from treated.console import passing_bar
from treated.detectors.base import Detector, FitData
from treated.detectors.baselines import boosting
from treated.detectors.baselines.boosting import Trees
from treated.detectors.baselines.tuning import FEWEST_HONEST_TEXTS, best_setting, paired_texts
from treated.detectors.storage import read_arrays, write_arrays
from treated.errors import UserError
from treated.text import Edit, tokens

WIDTH = 512  # also the most words that are masked, which bounds the cost of a long text
TREES = "trees.safetensors"


class Wdr(Detector):
    """Word-level differential reaction: Mosca, Agarwal, Rando and Groh (2022), arXiv 2204.04636.

        reaction_i = logit_y - max_{c != y} logit_c, with word i replaced by the unknown token

    where y is the class predicted for the whole text. The reactions are sorted, lowest first, and
    padded with zeros to one width. Boosted trees learn to tell adversarial texts from clean
    ones by that vector; the score is their log-odds.
    """

    needs = frozenset({"attacks"})
    version = 2

    def __init__(self, classifier: Classifier, trees: Trees, as_typed: bool = False) -> None:
        super().__init__(classifier)
        self.trees = trees
        self.as_typed = as_typed  # it was fitted on words that typographic apostrophes divide

    def score(self, texts: Sequence[str]) -> Floats:
        return self.trees.log_odds(reactions(self.classifier, texts, as_typed=self.as_typed))

    def save(self, folder: Path) -> None:
        write_arrays(folder / TREES, self.trees._asdict() | {"as_typed": np.array([self.as_typed])})

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        arrays = read_arrays(folder / TREES)
        as_typed = bool(arrays.pop("as_typed"))
        return cls(classifier, Trees(**arrays), as_typed)

    @classmethod
    def fit(cls, classifier: Classifier, data: FitData) -> Self:
        if not data.attacked:
            raise UserError("wdr learns from successful attacks, and it was given none.")
        texts = paired_texts(classifier, data)
        if not texts:
            raise UserError(
                f"With protect, wdr learns from at least {FEWEST_HONEST_TEXTS} honest texts that "
                "get no protected label, beside those that set the threshold. Give more clean "
                "texts, or in a run raise data.validation_size."
            )
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        with passing_bar("Fitting wdr", len(places)) as bar:
            rows = reactions(classifier, list(places), bar.update)[[places[t] for t in texts]]
        scores = boosting.held_out_scores(rows, texts, data)
        booster = best_setting(scores, data.fpr) if scores else boosting.AUTHORS
        detector = cls(classifier, boosting.fit_trees(booster, rows, data.seed))
        if booster != boosting.AUTHORS:
            detector.variant = f"tuned to {booster}"
        return detector


def reactions(
    classifier: Classifier,
    texts: Sequence[str],
    after_each: Callable[[], object] = lambda: None,
    as_typed: bool = False,
) -> Floats:
    """[texts, WIDTH]"""
    rows, classifier = np.zeros((len(texts), WIDTH)), classifier.without_references()
    for row, text, label in zip(rows, texts, classifier(texts).argmax(-1), strict=True):
        text = classifier.read_part(text)
        words = (token for token in tokens(text, as_typed) if token.word[0].isalnum())
        masks = [
            Edit(word.start, word.end, classifier.unknown_token) for word in islice(words, WIDTH)
        ]
        if masks:
            masked = classifier.predict_edits(text, masks).probabilities
            row[: len(masks)] = np.sort(margins(masked, np.full(len(masks), label)))
        after_each()
    return rows
