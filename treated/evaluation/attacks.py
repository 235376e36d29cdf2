"""An attack's rows, with the scores that the guards gave them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from treated.data.attack_rows import AttackRow
from treated.evaluation.changes import Span, changes
from treated.evaluation.results import ADAPTIVE
from treated.evaluation.scoring import Scores
from treated.lazy import cached_property


@dataclass(frozen=True)
class ScoredAttack:
    name: str
    goal: str
    rows: Sequence[AttackRow]
    # Each detector's scores of `attack_texts(rows)`; an adaptive attack has only its target's.
    scores: Mapping[str, Scores]
    substitutes: Sequence[str] = ()  # a sentence for each part that is not the published one

    def __post_init__(self) -> None:
        for detector, scored in self.scores.items():
            if len(scored.scores) != 2 * len(self.successes):
                raise ValueError(f"{detector} did not score the detection set of {self.name}")

    @cached_property
    def attacked(self) -> list[AttackRow]:
        """The rows whose text the victim had classified correctly."""
        return [row for row in self.rows if row.outcome != "skipped"]

    @cached_property
    def successes(self) -> list[AttackRow]:
        return [row for row in self.rows if row.outcome == "success"]

    @cached_property
    def changed_words(self) -> list[list[Span]]:
        return [
            [word for change in changes(row.original, row.perturbed) for word in change.words]
            for row in self.successes
        ]

    def original(self, detector: str) -> Scores:
        """The scores of the successes' original texts."""
        return self.scores[detector].part(slice(len(self.successes)))

    def adversarial(self, detector: str) -> Scores:
        return self.scores[detector].part(slice(len(self.successes), None))

    def negatives(self, detector: str, honest: Sequence[float]) -> list[float]:
        """The honest scores that the successes are compared with, one for each.

        Under `protect` no original can be flagged, so evenly spaced ranks of `honest`, the scores
        of honest clean texts, take their place.
        """
        ranked, count = sorted(honest), len(self.successes)
        if not self.scores[detector].protect or not ranked:
            return self.original(detector).scores
        return [ranked[(2 * at + 1) * len(ranked) // (2 * count)] for at in range(count)]

    def came_through(self, detector: str) -> list[bool]:
        """For each attacked text: did it get another label, none protected, and no flag?"""
        scores = self.adversarial(detector)
        passed = zip(scores.flaggable, scores.flagged, strict=True)
        failures = len(self.attacked) - len(self.successes)
        return [escaped and not flagged for escaped, flagged in passed] + [False] * failures

    def lost_ids(self, detector: str) -> set[str]:
        """The texts on which the search got past the guard, or did not finish."""
        caught = self.adversarial(detector).flagged
        return {row.id for row in self.rows if row.outcome in ("budget", "error")} | {
            row.id
            for row, flagged in zip(self.successes, caught, strict=True)
            if self.goal == ADAPTIVE or not flagged
        }


def searches_of(name: str, detector: str, attacks: Sequence[ScoredAttack]) -> list[ScoredAttack]:
    """The attack under each goal that the detector faced."""
    return [attack for attack in attacks if attack.name == name and detector in attack.scores]


def lost_to_any(searches: Sequence[ScoredAttack], detector: str) -> set[str]:
    return {text for search in searches for text in search.lost_ids(detector)}
