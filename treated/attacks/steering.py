"""The `adaptive` goal: two ways to steer any search past a guard that it can query.

Progress has three tiers: below 1 while the label holds, from 1 to 2 once it has changed but the
guard flags the text, and above 2 for a success.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from scipy.special import expit

from treated.guard import Guard
from treated.text import Edit

SUCCESS = 2.0
_ROOM_IN_MARGINS = 0.5
# Most guards suspect any text near the boundary; unbounded, that would keep a search from it.
_MOST_PROGRESS_LOST = 0.75


@dataclass(slots=True)
class Candidate:
    """A text, as `edit` applied to `base`. A steering revises `progress` and `met`."""

    base: str
    edit: Edit
    margin: float  # log-odds of the true class against the likeliest other
    progress: float
    met: bool
    group: Hashable  # the search takes only the best candidate of a group


class VictimFirst:
    """The plain attack until the label changes; from there, it lowers the guard's signal."""

    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self._answers: dict[tuple[str, Edit], tuple[float, float]] = {}

    @property
    def guard_queries(self) -> int:
        return len(self._answers)

    def start(self, original: Candidate) -> None:
        """Called once, before any other text is scored."""

    @staticmethod
    def ceiling(candidate: Candidate) -> float:
        """The most progress that `revise` can give a candidate that does not fool the victim."""
        return candidate.progress

    def revise(self, candidates: Sequence[Candidate]) -> None:
        """Rescore in place, asking the guard only where its answer can matter."""
        self._rescore_unflipped([candidate for candidate in candidates if not candidate.met])
        flipped = [candidate for candidate in candidates if candidate.met]
        for candidate, (score, signal) in zip(flipped, self._ask(flipped), strict=True):
            if score > self.guard.threshold:
                candidate.met = False
                candidate.progress = _flagged_progress(self._flagged_cost(candidate, signal))
            else:
                candidate.progress += SUCCESS

    def by_signal_alone(self) -> "VictimFirst":
        """A steering that ignores the margin, and shares the guard's answers with this one."""
        other = VictimFirst(self.guard)
        other._answers = self._answers
        return other

    def _rescore_unflipped(self, candidates: list[Candidate]) -> None:
        """They keep the victim's score, which is below 1."""

    def _flagged_cost(self, candidate: Candidate, signal: float) -> float:
        return signal

    def _ask(self, candidates: Sequence[Candidate]) -> list[tuple[float, float]]:
        """The guard's score and steering signal for each candidate."""
        keys = [(candidate.base, candidate.edit) for candidate in candidates]
        wanted = defaultdict(list)
        for base, edit in dict.fromkeys(keys):
            if (base, edit) not in self._answers:
                wanted[base].append(edit)
        for base, edits in wanted.items():
            scores, signals = self.guard.detector.score_edits(base, edits)
            for edit, score, signal in zip(edits, scores.tolist(), signals.tolist(), strict=True):
                self._answers[base, edit] = score, signal
        return [self._answers[key] for key in keys]


class Joint(VictimFirst):
    """Minimises margin + rate * max(0, signal - signal_0) at every step.

    rate = max(margin_0, 1) / (2 * |threshold - signal_0|), where 0 marks the original's values,
    so the guard's own scale does not matter.
    """

    def start(self, original: Candidate) -> None:
        self._first_margin = original.margin
        ((_, self._first_signal),) = self._ask([original])
        room = max(abs(self.guard.threshold - self._first_signal), 1e-6)
        self._rate = max(self._first_margin, 1.0) * _ROOM_IN_MARGINS / room

    @staticmethod
    def ceiling(candidate: Candidate) -> float:
        return float(expit(-candidate.margin))

    def _penalty(self, signal: float) -> float:
        return self._rate * max(signal - self._first_signal, 0.0)

    def _flagged_cost(self, candidate: Candidate, signal: float) -> float:
        return candidate.margin + self._penalty(signal)

    def _rescore_unflipped(self, candidates: list[Candidate]) -> None:
        """Only a group's best counts, and suspicion only lowers progress: stop once beaten."""
        queues = defaultdict(list)
        for candidate in sorted(candidates, key=lambda each: each.margin, reverse=True):
            candidate.progress = self.ceiling(candidate)
            if candidate.margin < self._first_margin:
                queues[candidate.group].append(candidate)
        best = dict.fromkeys(queues, 0.0)
        while leaders := [
            queue.pop()
            for group, queue in queues.items()
            if queue and queue[-1].progress >= best[group]
        ]:
            for leader, (_, signal) in zip(leaders, self._ask(leaders), strict=True):
                most = _MOST_PROGRESS_LOST * (self._first_margin - leader.margin)
                leader.progress = float(expit(-leader.margin - min(self._penalty(signal), most)))
                best[leader.group] = max(best[leader.group], leader.progress)


STEERINGS = {"victim-first": VictimFirst, "joint": Joint}


def _flagged_progress(cost: float) -> float:
    """Between 1 and 2. Unlike a sigmoid, it keeps large costs apart."""
    return 1.5 - math.atan(cost) / math.pi
