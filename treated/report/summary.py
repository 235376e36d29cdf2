"""What a run found, in plain words."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from treated.metrics import posteriors
from treated.report.results import ADAPTIVE, NO_ATTACK, Row, by_attack, by_detector, rows_of
from treated.report.run_folder import Run

RARE_ATTACKS = 0.01
_ATTACKERS = {
    "flip": "stop as soon as the label changes",
    "confident": "push on to a confident wrong answer",
}


class Finding(NamedTuple):
    figure: str
    sentence: str  # it continues the figure


def featured_detector(run: Run) -> str | None:
    """The deployed guard, or the detector with the best mean F1 where the guard was not scored."""
    detectors = by_detector(rows_of(run.results))
    if run.guard in detectors:
        return run.guard
    return max(detectors, key=lambda name: _mean_f1(detectors[name]) or 0, default=None)


def findings(run: Run) -> list[Finding]:
    name = featured_detector(run)
    if name is None:
        return []
    own = by_detector(rows_of(run.results))[name]
    return [*_classifier(own), *_guard(f"“{name}”", own)]


def conclusion(run: Run) -> str:
    """Which detector did best, or why none can be ranked."""
    rows = rows_of(run.results)
    means = {
        name: mean for name, own in by_detector(rows).items() if (mean := _mean_f1(own)) is not None
    }
    if not means:
        if any(row["goal"] not in (ADAPTIVE, NO_ATTACK) for row in rows):
            return (
                "No attack on the undefended classifier succeeded, so there was nothing to detect."
            )
        return "The undefended classifier was not attacked, so detection was not measured."
    ranked = [
        f"{name} ({100 * means[name]:.1f})" for name in sorted(means, key=lambda n: -means[n])
    ]
    count = len(by_attack(row for row in rows if row["f1"] is not None))
    measure = "F1" if count == 1 else f"mean F1 over the {count} attacks"
    text = f"The highest {measure} is that of {ranked[0]}"
    text += f", followed by {' and '.join(ranked[1:3])}." if ranked[1:] else "."
    guard = featured_detector(run)
    if not any(row["goal"] == ADAPTIVE and row["detector"] == guard for row in rows):
        text += f" No attacker here knew “{guard}”; one that does may get far more past it."
    return text


def _classifier(own: Sequence[Row]) -> Iterator[Finding]:
    first = own[0]
    if first["clean_texts"]:
        yield Finding(
            _percent([first["clean_acc"]]),
            f"of {first['clean_texts']:,} clean texts are classified correctly.",
        )
    if rates := [row["attack_success"] for row in own if row["goal"] == "flip" and row["attacked"]]:
        yield Finding(
            _percent(rates),
            "of attempts to change a correct answer succeed when there is no guard"
            + (", depending on the attack." if len(rates) > 1 else "."),
        )


def _guard(name: str, own: Sequence[Row]) -> Iterator[Finding]:
    detected = [row for row in own if row["tpr"] is not None]
    for goal, manner in _ATTACKERS.items():
        if rates := [row["tpr"] for row in detected if row["goal"] == goal]:
            yield Finding(_percent(rates), f"of attacks that {manner} are flagged by {name}.")
    false_alarms = own[0]["fpr_clean"]
    if false_alarms is not None:
        sentence = f"of clean texts are wrongly flagged by {name}."
        if false_alarms and detected:
            missed = [1 - row["tpr"] for row in detected]
            precision = posteriors(1 - false_alarms, missed, RARE_ATTACKS).disagree
            sentence += (
                f" If one text in {1 / RARE_ATTACKS:.0f} were an attack, "
                f"{_percent(precision)} of the flags would be right."
            )
        yield Finding(_percent([false_alarms]), sentence)
    if lost := [row["lost"] for row in own if row["lost"] is not None]:
        yield Finding(
            _percent(lost),
            f"of correctly classified texts are lost to an attacker who knows {name}.",
        )


def _mean_f1(rows: Sequence[Row]) -> float | None:
    scores = [row["f1"] for row in rows if row["f1"] is not None]
    return fmean(scores) if scores else None


def _percent(rates: Iterable[float]) -> str:
    """One rate, or the range of several."""
    ranked = sorted(rates)
    low, high = (f"{100 * rate:.1f}".removesuffix(".0") for rate in (ranked[0], ranked[-1]))
    return f"{low}%" if low == high else f"{low}\N{EN DASH}{high}%"
