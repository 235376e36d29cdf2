"""Greedy attacks that `combined` makes on clean texts, to learn what an attack looks like."""

import string
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from treated.detectors.restoration.corpus import UNSEEN
from treated.detectors.restoration.survey import Survey, Surveyor
from treated.detectors.restoration.swaps import Replacements
from treated.detectors.restoration.victim import (
    Answer,
    answers,
    class_scores,
    question,
)
from treated.models.classifier import Classifier, Floats
from treated.text import Edit, apply_edits

MAX_EDITS = 40
SURE_MARGIN = 1.5, 3.5  # log-odds; each pushed attack draws its goal from this range
GARBLED_SHARE = 0.1, 0.3
SWAPS_TRIED = 200
SLOW_TOKENS = 400  # that a costly victim reads to rank one text's swaps
GLOVE_A_WORD, TYPOS_A_WORD, RANDOM_A_WORD = 8, 3, 8
RANDOM_RANKS = 100, 30_000  # a random word's rank by frequency is log-uniform in this range


class Rehearsed(NamedTuple):
    text: str
    starts: list[int]  # where each changed word begins in `text`
    answer: Answer
    fooled: bool

    def fools_by(self, margin: float) -> bool:
        return self.fooled and self.answer.margin >= margin


@dataclass(frozen=True)
class Rehearsal:
    classifier: Classifier
    surveyor: Surveyor
    tables: Mapping[str, Replacements]
    random: np.random.Generator

    def attack(self, survey: Survey, source: str, tolerance: float) -> list[Rehearsed]:
        """The text once its label has changed, and again once the victim is sure of the new one.

        If the label never changes, the text with a few swaps. No swap may lower the text's log
        probability by more than `tolerance`.
        """
        edits = self._best_swaps(survey, source, tolerance)

        @cache
        def stage(count: int) -> Rehearsed:
            return self._made(survey, edits[:count])

        def first(margin: float) -> Rehearsed:
            """By bisection: a stage that fools the victim by `margin`, where the last did not."""
            return stage(
                bisect_left(range(len(edits)), True, 1, key=lambda n: stage(n).fools_by(margin))
            )

        if not edits:
            return []
        if not stage(len(edits)).fooled:
            return [stage(min(3, len(edits)))]
        flipped, sure = first(0), self.random.uniform(*SURE_MARGIN)
        if flipped.fools_by(sure) or not stage(len(edits)).fools_by(sure):
            return [flipped]
        return [flipped, first(sure)]

    def garble(self, survey: Survey, source: str, tolerance: float) -> Rehearsed:
        """The text with swaps made at random, as by an attacker who also plays to the opinions."""
        swaps, _ = self._swaps(survey, source, tolerance)
        edits = _best_of_each_site(swaps, self.random.random(len(swaps)))
        edits = edits[: int(len(survey.gains) * self.random.uniform(*GARBLED_SHARE)) + 2]
        return self._made(survey, edits)

    def _made(self, survey: Survey, edits: list[Edit]) -> Rehearsed:
        changed = apply_edits(survey.reading.text, edits)
        (answer,) = answers(self.classifier.predict([changed]))
        return Rehearsed(changed, _starts(edits), answer, answer.label != survey.answer.label)

    def _best_swaps(self, survey: Survey, source: str, tolerance: float) -> list[Edit]:
        """Each site's most harmful swap, the most harmful first."""
        swaps, gains = self._swaps(survey, source, tolerance)
        if not self.classifier.cheap_queries:
            affordable = SLOW_TOKENS // len(survey.reading.stream)
            ranked = _best_of_each_site(swaps, gains)
            if affordable < min(len(ranked), 5):
                return ranked
            swaps = ranked[:affordable]
        label = survey.answer.label
        scores = class_scores(question(self.classifier, survey.reading.text, swaps))
        margins = scores[:, label] - np.delete(scores, label, axis=1).max(1)
        return _best_of_each_site(swaps, margins[0] - margins[1:], least=0)

    def _swaps(self, survey: Survey, source: str, tolerance: float) -> tuple[list[Edit], Floats]:
        """Swaps, and what each gains on the opinions. Sites that bear the label tend to lead."""
        reading, originals = survey.reading, self.surveyor.originals
        sites, stream = reading.sites, reading.stream
        left, right = stream[sites.first - 1], stream[sites.after]
        classes = survey.answer.label, survey.rival
        support = self.surveyor.opinions.support(left, sites.words, right, *classes).sum(1)
        noise = self.random.gumbel(size=len(support)) * np.abs(support).sum() / (len(support) + 1)
        order = np.argsort(-(support + noise), kind="stable")

        swaps: list[Edit] = []
        places: list[int] = []
        for site in order[(sites.after - sites.first)[order] == 1]:
            start, end = sites.spans[site].tolist()
            others = self._replacements(reading.text[start:end].lower(), source)
            swaps += [Edit(start, end, other) for other in others]
            places += [site] * len(others)
            if len(swaps) >= SWAPS_TRIED * (1 if tolerance == np.inf else 3):
                break

        words = np.array([originals.numbers.get(s.replacement, UNSEEN) for s in swaps], np.int64)
        as_given = originals.model.log_between(left, sites.words, right)[places]
        around = left[places], words, right[places]
        change = originals.model.log_between(*around) - as_given
        gains = support[places] - self.surveyor.opinions.support(*around, *classes).sum(1)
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
        return self.surveyor.originals.content_words() or ["unknown"]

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


def _best_of_each_site(swaps: list[Edit], gains: Floats, least: float = -np.inf) -> list[Edit]:
    best: dict[int, Edit] = {}
    for row in np.argsort(-gains, kind="stable"):
        if gains[row] > least:
            best.setdefault(swaps[row].start, swaps[row])
    return list(best.values())[:MAX_EDITS]


def _starts(edits: list[Edit]) -> list[int]:
    starts, shift = [], 0
    for start, end, replacement in sorted(edits):
        starts.append(start + shift)
        shift += len(replacement) - (end - start)
    return starts
