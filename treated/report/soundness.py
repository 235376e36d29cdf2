"""Warnings that an evaluation may mislead: at most one of each kind, however many rows share it."""

import math
from collections.abc import Sequence

import pandas as pd

from treated.metrics import F1_OF_FLAGGING_EVERYTHING
from treated.report.results import (
    ADAPTIVE,
    NO_ATTACK,
    Row,
    attack_title,
    by_attack,
    by_detector,
    rows_of,
)

BASELINE = "confidence"
FEW_SUCCESSES = 100
UNFINISHED_SHARE = 0.05
_LISTED = 6


def find_warnings(results: pd.DataFrame) -> list[str]:
    rows = rows_of(results)
    findings = {
        f"Few successful attacks (under {FEW_SUCCESSES}) make the detection figures "
        "uncertain": _few_successes(rows),
        "Searches ran out of their query or time budget, so these attacks look weaker than they "
        "are": _unfinished(rows, "budget_rows", UNFINISHED_SHARE),
        "Searches ended in an error, which the attack's file records": _unfinished(
            rows, "error_rows", 0
        ),
        "Identical references, which gave the same label to every text, add nothing to the "
        "vote": _identical_references(rows),
        "The false-positive rate is far from its target, so the calibration texts are too few or "
        "unlike the evaluated ones": _missed_targets(rows),
        f"F1 is below the {100 * F1_OF_FLAGGING_EVERYTHING:.1f} of flagging everything": _where(
            rows, [row for row in rows if _below_flagging_everything(row)]
        ),
        f"No better than the victim's own {BASELINE}, in F1 or in AUROC": _where(
            rows, _no_better_than_baseline(rows)
        ),
    }
    return [f"{problem}: {_listing(cases)}." for problem, cases in findings.items() if cases]


def _searches(rows: Sequence[Row]) -> dict[str, Row]:
    """A row for each attack that was run; an adaptive one is run once for each detector."""
    return {
        attack_title(row) + (f" on {row['detector']}" if row["goal"] == ADAPTIVE else ""): row
        for row in rows
        if row["goal"] != NO_ATTACK
    }


def _few_successes(rows: Sequence[Row]) -> list[str]:
    # Against an adaptive attack few successes are the aim, and no detection figure rests on them.
    return [
        f"{title} ({row['successes']})"
        for title, row in _searches(rows).items()
        if row["goal"] != ADAPTIVE and row["successes"] < FEW_SUCCESSES
    ]


def _unfinished(rows: Sequence[Row], column: str, tolerated: float) -> list[str]:
    return [
        f"{title} ({row[column]} of {row['attacked']} texts)"
        for title, row in _searches(rows).items()
        if row[column] > tolerated * row["attacked"]
    ]


def _identical_references(rows: Sequence[Row]) -> list[str]:
    cases = []
    for detector, own in by_detector(rows).items():
        if count := own[0]["references"]:
            distinct = max(row["distinct_references"] for row in own)
            if distinct < count:
                cases.append(f"{detector} ({distinct} distinct of {count})")
    return cases


def _missed_targets(rows: Sequence[Row]) -> list[str]:
    cases = []
    for detector, (row, *_) in by_detector(rows).items():
        target, measured = row["target_fpr"], row["fpr_clean"]
        if target is None or measured is None:
            continue
        chance = 2 * math.sqrt(target * (1 - target) / row["clean_texts"])
        if abs(measured - target) > max(target / 2, chance):
            cases.append(f"{detector} ({measured:.1%} for a target of {target:.1%})")
    return cases


def _below_flagging_everything(row: Row) -> bool:
    return row["f1"] is not None and row["f1"] < F1_OF_FLAGGING_EVERYTHING


def _no_better_than_baseline(rows: Sequence[Row]) -> list[Row]:
    return [
        row
        for group in by_attack(row for row in rows if row["f1"] is not None).values()
        for baseline in group
        if baseline["detector"] == BASELINE
        for row in group
        if row is not baseline and row["f1"] <= baseline["f1"] and row["auroc"] <= baseline["auroc"]
    ]


def _where(rows: Sequence[Row], affected: Sequence[Row]) -> list[str]:
    """Name the detectors, together where the same attacks affect them."""
    scored = [row for row in rows if row["f1"] is not None]
    sharing: dict[str, list[str]] = {}
    for detector, own in by_detector(affected).items():
        sharing.setdefault(_attacks(own, scored), []).append(detector)
    return [f"{', '.join(detectors)} ({attacks})" for attacks, detectors in sharing.items()]


def _attacks(own: Sequence[Row], scored: Sequence[Row]) -> str:
    titles, every = by_attack(own), by_attack(scored)
    if len(titles) <= 2 and (len(every) == 1 or len(titles) < len(every)):
        return ", ".join(titles)
    if len(titles) == len(every):
        return "every attack"
    goal = own[0]["goal"]
    if titles.keys() == by_attack(row for row in scored if row["goal"] == goal).keys():
        return f"every {goal} attack"
    return f"{len(titles)} of {len(every)} attacks"


def _listing(cases: Sequence[str]) -> str:
    if len(cases) <= _LISTED + 1:
        return "; ".join(cases)
    return f"{'; '.join(cases[:_LISTED])}; and {len(cases) - _LISTED} more"
