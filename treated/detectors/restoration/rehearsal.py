"""Greedy attacks that `combined` makes on clean texts, to learn what an attack looks like."""

import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treated.detectors.restoration.originals import Reading
from treated.detectors.restoration.swaps import Replacements
from treated.detectors.restoration.victim import class_scores, lead, question
from treated.models.classifier import Classifier, Floats
from treated.text import Edit, apply_edits

TYPOS_A_WORD = 4
MAX_EDITS = 40
LOOK_AHEAD = 4


class Rehearsed(NamedTuple):
    text: str
    starts: frozenset[int]  # where each changed word begins in `text`
    pushed: bool  # whether the attack went on after the label had changed


@dataclass(frozen=True)
class Rehearsal:
    classifier: Classifier
    tables: Mapping[str, Replacements]
    untouched: frozenset[str]
    queries: int  # single swaps tried on each text
    random: np.random.Generator

    def attack(self, reading: Reading, saliency: Floats, source: str) -> Iterator[Rehearsed]:
        """The text once its label has changed, and again once the victim is sure of the new one."""
        text = reading.text
        swaps = self._swaps(reading, saliency, source)
        prediction = question(self.classifier, text, swaps)
        label = int(prediction.probabilities[0].argmax())
        margins = lead(class_scores(prediction), label)
        best: dict[int, Edit] = {}
        for row in np.argsort(margins[1:], kind="stable"):
            if margins[1 + row] < margins[0]:
                best.setdefault(swaps[row].start, swaps[row])

        made: list[Edit] = []
        flipped = False
        goal = self.random.uniform(0.03, 0.15)
        for edit in list(best.values())[:MAX_EDITS]:
            made.append(edit)
            answer = self.classifier.predict_edits(text, [_as_one(text, made)]).probabilities[0]
            if answer.argmax() != label:
                if not flipped or answer[label] < goal:
                    yield _rehearsed(text, made, flipped)
                if answer[label] < goal:
                    return
                flipped = True

    def _swaps(self, reading: Reading, saliency: Floats, source: str) -> list[Edit]:
        """Every replacement of each site in turn, the salient ones tending to come first."""
        noisy = (
            saliency + self.random.gumbel(size=len(saliency)) * saliency.std()
            if len(saliency)
            else saliency
        )
        order = np.argsort(-noisy, kind="stable")
        swaps: list[Edit] = []
        for start, end in reading.spans[
            order[(reading.after - reading.first)[order] == 1]
        ].tolist():
            word = reading.text[start:end].lower()
            if word in self.untouched:
                continue
            others = self._typos(word) if source == "typo" else self.tables[source].get(word, [])
            if source == "glove":
                others = self.random.permutation(others)[:8].tolist()
            swaps += [Edit(start, end, other) for other in others]
            if len(swaps) >= self.queries:
                break
        return swaps[: self.queries]

    def _typos(self, word: str) -> list[str]:
        if len(word) < 3:
            return []
        letter = string.ascii_lowercase[self.random.integers(26)]
        a, b, c, d, e = self.random.integers(1, len(word), size=5)
        typos = [
            word[: a - 1] + word[a] + word[a - 1] + word[a + 1 :],
            word[:b] + word[b + 1 :],
            word[:c] + letter + word[c:],
            word[:d] + letter + word[d + 1 :],
            word[:e] + " " + word[e:],
        ]
        return self.random.permutation(typos)[:TYPOS_A_WORD].tolist()


def _as_one(text: str, edits: list[Edit]) -> Edit:
    return Edit(0, len(text), apply_edits(text, edits))


def _rehearsed(text: str, edits: list[Edit], pushed: bool) -> Rehearsed:
    starts, shift = set(), 0
    for start, end, replacement in sorted(edits):
        starts.add(start + shift)
        shift += len(replacement) - (end - start)
    return Rehearsed(apply_edits(text, edits), frozenset(starts), pushed)
