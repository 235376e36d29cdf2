"""The records of a run's results. Each field is a column, which docs/metrics.md explains.

An undefined figure is None. To add a column, add a field here and fill it in `measures.py`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from treated.metrics import Estimate

ADAPTIVE = "adaptive"
NO_ATTACK = "none"  # the attack and the goal of a run that scored clean texts alone


@dataclass(frozen=True, kw_only=True)
class Record:
    """What a row of either table is about."""

    attack: str = NO_ATTACK
    goal: str = NO_ATTACK
    detector: str

    @property
    def title(self) -> str:
        return attack_title(self.attack, self.goal)


@dataclass(frozen=True, kw_only=True)
class Result(Record):
    """A row of results.csv: one detector under one attack and goal."""

    sampled: int | None = None
    successes: int | None = None
    attack_success: Estimate | None = None
    p: Estimate | None = None
    q: Estimate | None = None
    tpr: Estimate | None = None
    fpr: Estimate | None = None
    fpr_clean: Estimate | None = None
    f1: Estimate | None = None
    auroc: Estimate | None = None
    increased_acc: Estimate | None = None
    clean_acc: Estimate | None = None
    detecting_acc: Estimate | None = None
    tpr_at_1: Estimate | None = None
    tpr_at_5: Estimate | None = None
    tpr_at_10: Estimate | None = None
    repaired_acc: Estimate | None = None
    runner_up_acc: Estimate | None = None
    repaired_clean_acc: Estimate | None = None
    runner_up_clean_acc: Estimate | None = None
    suspect_precision: Estimate | None = None
    suspect_recall: Estimate | None = None
    through: Estimate | None = None
    lost: Estimate | None = None
    undefended_success: Estimate | None = None
    lost_goals: str = ""
    certified: Estimate | None = None
    posterior_agree: float | None = None
    posterior_disagree: float | None = None
    threshold: float = 0.0
    target_fpr: float | None = None
    seconds_per_text: float | None = None
    mean_queries: float | None = None
    attacked: int | None = None
    budget_rows: int | None = None
    error_rows: int | None = None
    clean_texts: int = 0
    references: int | None = None
    distinct_references: int | None = None
    stand_ins: str = ""  # the substitutes for parts of the published attack
    variant: str = ""


@dataclass(frozen=True, kw_only=True)
class ClassResult(Record):
    """A row of classes.csv: the main rates of a `Result`, on the texts of one true label."""

    label: str
    clean_texts: int = 0
    correct: int = 0
    clean_acc: Estimate | None = None
    false_alarms: int = 0
    flaggable: int | None = None  # under `protect`, the honest texts that got no protected label
    fpr_clean: Estimate | None = None
    attacked: int | None = None
    successes: int | None = None
    attack_success: Estimate | None = None
    caught: int | None = None
    tpr: Estimate | None = None
    lost_texts: int | None = None
    lost: Estimate | None = None

    def counts(self, rate: str) -> tuple[int | None, int | None]:
        """The numerator and the denominator of a rate."""
        return {
            "clean_acc": (self.correct, self.clean_texts),
            "fpr_clean": (
                self.false_alarms,
                self.clean_texts if self.flaggable is None else self.flaggable,
            ),
            "attack_success": (self.successes, self.attacked),
            "tpr": (self.caught, self.successes),
            "lost": (self.lost_texts, self.attacked),
        }[rate]


AnyRecord = TypeVar("AnyRecord", bound=Record)


def attack_title(attack: str, goal: str) -> str:
    return f"{attack} / {goal}"


def by_attack(rows: Iterable[AnyRecord]) -> dict[str, list[AnyRecord]]:
    """The rows under the title of their attack and goal, in the order first seen."""
    groups: dict[str, list[AnyRecord]] = {}
    for row in rows:
        groups.setdefault(row.title, []).append(row)
    return groups


def by_detector(rows: Iterable[AnyRecord]) -> dict[str, list[AnyRecord]]:
    groups: dict[str, list[AnyRecord]] = {}
    for row in rows:
        groups.setdefault(row.detector, []).append(row)
    return groups
