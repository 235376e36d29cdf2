"""The `adaptive` goal: change the label without being flagged, knowing the guard.

A text that does so scores above 2; every other text scores between 0 and 2.
"""

from abc import ABC, abstractmethod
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


class GuardSteering(ABC):
    """Rescores one search's results, asking the guard only where its answer can matter."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.guard_queries = 0
        self._answers: dict[tuple[str, Edit], tuple[float, float]] = {}

    def revise(self, results: list[Any]) -> None:
        candidates = []
        for result in results:
            if "last_transformation" in result.attacked_text.attack_attrs:
                candidates.append(result)
            elif result.goal_status == SUCCEEDED:  # a word was masked, only to rank it
                result.goal_status = SEARCHING
        flipped = [result for result in candidates if result.goal_status == SUCCEEDED]
        self._rescore_unflipped([r for r in candidates if r.goal_status != SUCCEEDED])
        for result, (score, signal) in zip(flipped, self._ask(flipped), strict=True):
            if score > self.guard.threshold:
                result.goal_status, result.score = SEARCHING, self._flagged_score(result, signal)
            else:
                result.score += _SUCCESS

    @abstractmethod
    def _rescore_unflipped(self, results: list[Any]) -> None: ...

    @abstractmethod
    def _flagged_score(self, result: Any, signal: float) -> float: ...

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


class VictimFirst(GuardSteering):
    """The plain attack until the label changes; from there, whatever calms the guard."""

    def _rescore_unflipped(self, results: list[Any]) -> None:
        """They keep the victim's score, which is below 1."""

    def _flagged_score(self, result: Any, signal: float) -> float:
        return 1 + _squashed(-signal)


class Joint(GuardSteering):
    """The victim's margin and the guard's suspicion together, at every step.

    They are traded at this rate: all the room that the original leaves below the threshold is
    worth half of its margin. So the guard's own scale does not matter.
    """

    def __init__(self, guard: Guard) -> None:
        super().__init__(guard)
        self._calm = self._rate = 0.0

    def revise(self, results: list[Any]) -> None:
        if not self._rate and results:  # a search's first query is the original
            ((_, self._calm),) = self._ask(results)
            room = abs(self.guard.threshold - self._calm)
            self._rate = max(_margin(results[0]), 1.0) / 2 / max(room, 1e-6)
        super().revise(results)

    def _cost(self, result: Any, signal: float) -> float:
        return _margin(result) + self._rate * max(signal - self._calm, 0.0)

    def _rescore_unflipped(self, results: list[Any]) -> None:
        """Only a word's best swap counts, and suspicion only lowers a score: stop once beaten."""
        queues = defaultdict(list)
        for result in results:
            result.score = float(expit(-_margin(result)))
            queues[frozenset(result.attacked_text.attack_attrs["newly_modified_indices"])].append(
                result
            )
        best = dict.fromkeys(queues, -1.0)
        for queue in queues.values():
            queue.sort(key=lambda result: result.score)
        while words := [w for w, queue in queues.items() if queue and queue[-1].score >= best[w]]:
            leaders = [queues[word].pop() for word in words]
            for word, result, (_, signal) in zip(words, leaders, self._ask(leaders), strict=True):
                result.score = float(expit(-self._cost(result, signal)))
                best[word] = max(best[word], result.score)

    def _flagged_score(self, result: Any, signal: float) -> float:
        return 1 + _squashed(-self._cost(result, signal))


STEERINGS = {"victim-first": VictimFirst, "joint": Joint}


def undo_edits(attack: Attack, result: Any, original: AttackedText) -> Any:
    """Take back, one at a time, the edits that make a flipped text most suspicious.

    Recipes never return to a word, but later edits can make an early, telling one needless.
    """
    goal = attack.goal_function
    while result.goal_status == SEARCHING and result.output != goal.ground_truth_output:
        text = result.attacked_text
        if text.num_words != original.num_words:
            break
        changed = sorted(text.all_words_diff(original))
        undone = [text.replace_word_at_index(index, original.words[index]) for index in changed]
        for candidate in undone:
            candidate.attack_attrs["last_transformation"] = attack.transformation
        results, _ = goal.get_results(attack.filter_transformations(undone, text, original))
        best = max(results, key=lambda other: other.score, default=result)
        if best.score <= result.score:
            break
        result = best
    return result


def _as_edit(text: AttackedText) -> tuple[str, Edit]:
    return (text.base, text.edit) if isinstance(text, LazyText) else (text.text, NO_EDIT)


def _margin(result: Any) -> float:
    return float(margins(result.raw_output[None], np.array([result.ground_truth_output]))[0])


def _squashed(value: float) -> float:
    """Into (0, 1), keeping the order of values that a sigmoid would round to the same."""
    return 0.5 + float(np.arctan(value)) / np.pi
