"""The `adaptive` goal: change the label without being flagged, knowing the guard.

Such a text scores above 2, a flagged one with a changed label above 1, and any other below 1.
"""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from scipy.special import expit
from textattack import Attack
from textattack.shared import AttackedText

from treated.attacks.engine.goals import SEARCHING, SUCCEEDED
from treated.attacks.engine.lazy_text import NO_EDIT, LazyText
from treated.guard import Guard
from treated.models.classifier import margins
from treated.text import Edit

_SUCCESS = 2.0
# Most guards suspect any text near the boundary; unbounded, that would keep a search from it.
_MOST_PROGRESS_LOST = 0.75


class VictimFirst:
    """The plain attack until the label changes; from there, whatever calms the guard."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.guard_queries = 0
        self.undoing = False
        self._answers: dict[tuple[str, Edit], tuple[float, float]] = {}

    def revise(self, results: list[Any]) -> None:
        """Rescore results in place, asking the guard only where its answer can matter."""
        flipped: list[Any] = []
        unflipped: list[Any] = []
        for result in results:
            if "last_transformation" in result.attacked_text.attack_attrs:
                (flipped if result.goal_status == SUCCEEDED else unflipped).append(result)
            elif result.goal_status == SUCCEEDED:  # a word was masked, only to rank it
                result.goal_status = SEARCHING
        if not self.undoing:
            self._rescore_unflipped(unflipped)
        for result, (score, signal) in zip(flipped, self._ask(flipped), strict=True):
            if score > self.guard.threshold:
                cost = signal if self.undoing else self._flagged_cost(result, signal)
                result.goal_status, result.score = SEARCHING, _flagged_score(cost)
            else:
                result.score += _SUCCESS

    def _rescore_unflipped(self, results: list[Any]) -> None:
        """They keep the victim's score, which is below 1."""

    def _flagged_cost(self, result: Any, signal: float) -> float:
        return signal

    def undo_edits(self, attack: Attack, result: Any, original: AttackedText) -> Any:
        """Take back the edits that the guard minds most, as long as the label stays changed.

        Recipes never return to a word, but later edits can make an early, telling one needless.
        """
        goal, text = attack.goal_function, result.attacked_text
        flagged = result.goal_status == SEARCHING and result.output != goal.ground_truth_output
        if not flagged or text.num_words != original.num_words:
            return result
        self.undoing = True
        result.score = goal.tied(_flagged_score(self._ask([result])[0][1]))

        def without(indices: list[int]) -> list[Any]:
            text = result.attacked_text
            undone = [text.replace_word_at_index(i, original.words[i]) for i in indices]
            for candidate in undone:
                candidate.attack_attrs["last_transformation"] = attack.transformation
            results, _ = goal.get_results(attack.filter_transformations(undone, text, original))
            return sorted((r for r in results if r.score > result.score), key=lambda r: -r.score)

        while better := without(sorted(result.attacked_text.all_words_diff(original))):
            result = better[0]
            for other in better[1:]:  # each helped alone; it may still
                if result.goal_status == SEARCHING:
                    result = next(iter(without(list(_edited_words(other)))), result)
            if result.goal_status == SUCCEEDED:
                break
        return result

    def _ask(self, results: list[Any]) -> list[tuple[float, float]]:
        """The guard's score and steering signal for each result's text."""
        keys = [_as_edit(result.attacked_text) for result in results]
        wanted = defaultdict(list)
        for base, edit in dict.fromkeys(keys):
            if (base, edit) not in self._answers:
                wanted[base].append(edit)
        for base, edits in wanted.items():
            scores, signals = self.guard.detector.score_edits(base, edits)
            self.guard_queries += len(edits)
            for edit, score, signal in zip(edits, scores.tolist(), signals.tolist(), strict=True):
                self._answers[base, edit] = score, signal
        return [self._answers[key] for key in keys]


class Joint(VictimFirst):
    """The victim's margin and the guard's suspicion together, at every step.

    They are traded at this rate: all the room that the original leaves below the threshold is
    worth half of its margin. So the guard's own scale does not matter.
    """

    def __init__(self, guard: Guard) -> None:
        super().__init__(guard)
        self._first_margin = self._first_signal = self._rate = 0.0

    def revise(self, results: list[Any]) -> None:
        if not self._rate and results:  # a search's first query is the original
            self._first_margin, self._first_signal = _margin(results[0]), self._ask(results)[0][1]
            room = abs(self.guard.threshold - self._first_signal)
            self._rate = max(self._first_margin, 1.0) / 2 / max(room, 1e-6)
        super().revise(results)

    def _penalty(self, signal: float) -> float:
        return self._rate * max(signal - self._first_signal, 0.0)

    def _flagged_cost(self, result: Any, signal: float) -> float:
        return _margin(result) + self._penalty(signal)

    def _rescore_unflipped(self, results: list[Any]) -> None:
        """Only a word's best swap counts, and suspicion only lowers a score: stop once beaten."""
        queues = defaultdict(list)
        for result in sorted(results, key=_margin, reverse=True):
            margin = _margin(result)
            result.score = float(expit(-margin))
            if margin < self._first_margin:
                queues[_edited_words(result)].append(result)
        best = dict.fromkeys(queues, 0.0)
        while words := [w for w, queue in queues.items() if queue and queue[-1].score >= best[w]]:
            leaders = [queues[word].pop() for word in words]
            for word, result, (_, signal) in zip(words, leaders, self._ask(leaders), strict=True):
                margin = _margin(result)
                most = _MOST_PROGRESS_LOST * (self._first_margin - margin)
                result.score = float(expit(-margin - min(self._penalty(signal), most)))
                best[word] = max(best[word], result.score)


STEERINGS = {"victim-first": VictimFirst, "joint": Joint}


def _edited_words(result: Any) -> frozenset[int]:
    return frozenset(result.attacked_text.attack_attrs["newly_modified_indices"])


def _as_edit(text: AttackedText) -> tuple[str, Edit]:
    return (text.base, text.edit) if isinstance(text, LazyText) else (text.text, NO_EDIT)


def _margin(result: Any) -> float:
    return float(margins(result.raw_output[None], np.array([result.ground_truth_output]))[0])


def _flagged_score(cost: float) -> float:
    """Between 1 and 2. Unlike a sigmoid, it keeps large costs apart."""
    return 1.5 - math.atan(cost) / math.pi
