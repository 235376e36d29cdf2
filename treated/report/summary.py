"""What a run found, in plain words."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from treated.evaluation.results import (
    ADAPTIVE,
    NO_ATTACK,
    ClassResult,
    Result,
    Run,
    by_attack,
    by_detector,
)
from treated.metrics import posteriors
from treated.report.classes import outlier_sentence

UNFIT_VICTIM = (
    "A classifier that ignores a class, or its input, can be hard to attack and still be useless. "
    "Fix that before you rely on the figures below."
)
RARE_ATTACKS = 0.01
_NO_MERIT = "Given the warning above, this does not show that the classifier resists attacks."
_ATTACKERS = {
    "flip": "stop as soon as the label changes",
    "confident": "push on to a confident wrong answer",
}


class Finding(NamedTuple):
    figure: str
    sentence: str  # it continues the figure
    worst: str = ""  # the class that fares much worse than the figure says, if there is one
    remark: str = ""


def featured_detector(run: Run) -> str | None:
    """The deployed guard, or the detector with the best mean F1 where the guard was not scored."""
    detectors = by_detector(run.rows)
    if run.guard in detectors:
        return run.guard
    return max(detectors, key=lambda name: _mean_f1(detectors[name]) or 0, default=None)


def findings(run: Run) -> list[Finding]:
    name = featured_detector(run)
    if name is None:
        return []
    own = by_detector(run.rows)[name]
    by_class = run.class_rows(name)
    unfit = bool(run.victim_warnings)
    return [*_classifier(own, by_class, unfit), *_guard(f"“{name}”", own, by_class)]


def conclusion(run: Run) -> str:
    """Which detector did best, or why none can be ranked."""
    rows = run.rows
    means = {
        name: mean for name, own in by_detector(rows).items() if (mean := _mean_f1(own)) is not None
    }
    if not means:
        if any(row.goal not in (ADAPTIVE, NO_ATTACK) for row in rows):
            text = (
                "No attack on the undefended classifier succeeded, so there was nothing to detect."
            )
            return f"{text} {_NO_MERIT}" if run.victim_warnings else text
        return "The undefended classifier was not attacked, so detection was not measured."
    ranked = [
        f"{name} ({100 * means[name]:.1f})" for name in sorted(means, key=lambda n: -means[n])
    ]
    count = len(by_attack(row for row in rows if row.f1 is not None))
    measure = "F1" if count == 1 else f"mean F1 over the {count} attacks"
    text = f"The highest {measure} is that of {ranked[0]}"
    text += f", followed by {' and '.join(ranked[1:3])}." if ranked[1:] else "."
    guard = featured_detector(run)
    if not any(row.goal == ADAPTIVE and row.detector == guard for row in rows):
        text += f" No attacker here knew “{guard}”; one that does may get far more past it."
    return text


def _classifier(
    own: Sequence[Result], by_class: Sequence[ClassResult], unfit: bool
) -> Iterator[Finding]:
    if accuracy := own[0].clean_acc:
        yield Finding(
            _percent([accuracy.value]),
            f"of {own[0].clean_texts:,} clean texts are classified correctly.",
            outlier_sentence("clean_acc", own[:1], by_class),
        )
    flips = [row for row in own if row.goal == "flip"]
    if rates := [row.attack_success.value for row in flips if row.attack_success]:
        sentence = "of attempts to change a correct answer succeed when there is no guard"
        sentence += ", depending on the attack." if len(rates) > 1 else "."
        worst = outlier_sentence("attack_success", flips, by_class)
        yield Finding(_percent(rates), sentence, worst, _NO_MERIT if unfit else "")


def _guard(name: str, own: Sequence[Result], by_class: Sequence[ClassResult]) -> Iterator[Finding]:
    for goal, manner in _ATTACKERS.items():
        rows = [row for row in own if row.goal == goal]
        if rates := [row.tpr.value for row in rows if row.tpr]:
            yield Finding(
                _percent(rates),
                f"of attacks that {manner} are flagged by {name}.",
                outlier_sentence("tpr", rows, by_class),
            )
    if false_alarms := own[0].fpr_clean:
        remark = ""
        missed = [1 - row.tpr.value for row in own if row.tpr]
        if false_alarms.value and missed:
            precision = posteriors(1 - false_alarms.value, missed, RARE_ATTACKS).disagree
            remark = (
                f"If one text in {1 / RARE_ATTACKS:.0f} were an attack, "
                f"{_percent(precision)} of the flags would be right."
            )
        yield Finding(
            _percent([false_alarms.value]),
            f"of clean texts are wrongly flagged by {name}.",
            outlier_sentence("fpr_clean", own[:1], by_class),
            remark,
        )
    if lost := [row.lost.value for row in own if row.lost]:
        yield Finding(
            _percent(lost),
            f"of correctly classified texts are lost to an attacker who knows {name}.",
            outlier_sentence("lost", [row for row in own if row.lost], by_class),
        )


def _mean_f1(rows: Sequence[Result]) -> float | None:
    scores = [row.f1.value for row in rows if row.f1]
    return fmean(scores) if scores else None


def _percent(rates: Iterable[float]) -> str:
    """One rate, or the range of several."""
    ranked = sorted(rates)
    low, high = (f"{100 * rate:.1f}".removesuffix(".0") for rate in (ranked[0], ranked[-1]))
    return f"{low}%" if low == high else f"{low}\N{EN DASH}{high}%"
