"""One guard's figures by class: as tables, and as a sentence on the class that fares worst."""

from collections.abc import Sequence
from typing import NamedTuple

from treated.evaluation.results import NO_ATTACK, ClassResult, Record, Result, by_attack
from treated.metrics import Estimate
from treated.report.tables import figure_text, filled

# A class is named if it fares worse by a wide gap, or twice as badly and by a narrow one.
WIDE_GAP, NARROW_GAP = 0.1, 0.02
_HEADINGS = {
    "clean_acc": "accuracy",
    "fpr_clean": "false alarms of {}",
    "attack_success": "attack success",
    "tpr": "TPR of {}",
    "lost": "lost by {}",
}
_ON_CLEAN, _UNDER_ATTACK = ("clean_acc", "fpr_clean"), ("attack_success", "tpr", "lost")
_HIGHER_IS_BETTER = ("clean_acc", "tpr")


class ClassTable(NamedTuple):
    columns: list[str]  # only those with a figure
    rows: list[ClassResult]


def clean_table(rows: Sequence[ClassResult]) -> ClassTable:
    first = next(iter(by_attack(rows).values()), [])
    return ClassTable(filled(_ON_CLEAN, first), first)


def attack_tables(rows: Sequence[ClassResult]) -> dict[str, ClassTable]:
    """By title, for each attack that attacked some text."""
    return {
        title: ClassTable(columns, own)
        for title, own in by_attack(row for row in rows if row.goal != NO_ATTACK).items()
        if (columns := filled(_UNDER_ATTACK, own))
    }


def worst_first(rows: Sequence[ClassResult], rate: str) -> list[ClassResult]:
    """Classes without that rate come last."""

    def rank(row: ClassResult) -> tuple[float, float]:
        harm = _harm(row, rate)
        return (-harm.value, -harm.low) if harm else (1, 1)

    return sorted(rows, key=rank)


def heading(rate: str, detector: str) -> str:
    return _HEADINGS[rate].format(detector)


def count_text(row: ClassResult, rate: str) -> str:
    hits, texts = row.counts(rate)
    return f"{hits:,} of {texts:,}" if texts else ""


def outlier_sentence(rate: str, rows: Sequence[Result], by_class: Sequence[ClassResult]) -> str:
    """Names the class whose `rate` is much worse than in its row of `rows`; empty if none is."""
    groups = by_attack(by_class)
    outliers = [
        (harm.low, own)
        for row in rows
        if (overall := _harm(row, rate))
        for own in groups.get(row.title, [])
        if (harm := _harm(own, rate)) and _much_worse(harm.value, overall.value)
    ]
    if not outliers:
        return ""
    # By the interval's lower end, so that 1 of 1 does not outrank 80 of 100.
    _, worst = max(outliers, key=lambda outlier: outlier[0])
    under = f" under {worst.attack}" if len(rows) > 1 else ""
    percent = figure_text(worst, rate).removesuffix(".0")
    return f"For “{worst.label}”{under} it is {percent}% ({count_text(worst, rate)})."


def _harm(row: Record, rate: str) -> Estimate | None:
    """The rate, turned so that more is worse."""
    found: Estimate | None = getattr(row, rate)
    if found and rate in _HIGHER_IS_BETTER:
        return Estimate(1 - found.value, 1 - found.high, 1 - found.low)
    return found


def _much_worse(harm: float, overall: float) -> bool:
    gap = round(harm - overall, 9)
    return gap >= WIDE_GAP or (gap >= NARROW_GAP and harm >= 2 * overall)
