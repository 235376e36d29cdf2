"""The results table: a row for each attack, goal and detector."""

import csv
import io
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from treated.metrics import FPR_PERCENTS, Estimate
from treated.report.spreadsheet import unescape

Row = dict[str, Any]  # an undefined figure is None

ADAPTIVE = "adaptive"
NO_ATTACK = "none"  # the attack and the goal of a run that scored clean texts alone

TEXT, COUNT, RATE, NUMBER = "text", "count", "rate", "number"
_KINDS = {
    **dict.fromkeys(["attack", "goal", "detector"], TEXT),
    **dict.fromkeys(["sampled", "successes"], COUNT),
    **dict.fromkeys(["attack_success", "p", "q", "tpr", "fpr", "fpr_clean", "f1", "auroc"], RATE),
    **dict.fromkeys(["increased_acc", "clean_acc", "detecting_acc"], RATE),
    **dict.fromkeys([f"tpr_at_{percent}" for percent in FPR_PERCENTS], RATE),
    **dict.fromkeys(["repaired_acc", "runner_up_acc"], RATE),
    **dict.fromkeys(["repaired_clean_acc", "runner_up_clean_acc"], RATE),
    **dict.fromkeys(["suspect_precision", "suspect_recall", "lost", "undefended_success"], RATE),
    "lost_goals": TEXT,
    **dict.fromkeys(["posterior_agree", "posterior_disagree"], NUMBER),
    **dict.fromkeys(["threshold", "target_fpr", "seconds_per_text", "mean_queries"], NUMBER),
    **dict.fromkeys(["attacked", "budget_rows", "error_rows", "clean_texts"], COUNT),
    **dict.fromkeys(["references", "distinct_references"], COUNT),
    **dict.fromkeys(["stand_ins", "variant"], TEXT),
}
COLUMNS = _KINDS | {
    f"{name}_{end}": NUMBER
    for name, kind in _KINDS.items()
    if kind == RATE
    for end in ("low", "high")
}
_DTYPES = {TEXT: "object", COUNT: "Int64", RATE: "float64", NUMBER: "float64"}


def results_table(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """The table with all its columns; an `Estimate` fills NAME, NAME_low and NAME_high."""
    flat = [_spread(row) for row in rows]
    return pd.DataFrame(
        {
            name: pd.Series(
                [row.get(name, "" if kind == TEXT else None) for row in flat], dtype=_DTYPES[kind]
            )
            for name, kind in COLUMNS.items()
        }
    )


def parse_results(content: bytes) -> pd.DataFrame:
    """The table that was written to results.csv."""
    parsers: dict[str, Any] = {TEXT: unescape, COUNT: int, RATE: float, NUMBER: float}
    text = content.decode(errors="surrogatepass")
    return results_table(
        {name: parsers[kind](cells[name]) for name, kind in COLUMNS.items() if cells.get(name)}
        for cells in csv.DictReader(io.StringIO(text, newline=""))
    )


def rows_of(results: pd.DataFrame) -> list[Row]:
    return [
        {name: None if pd.isna(value) else value for name, value in row.items()}
        for row in results.to_dict("records")
    ]


def by_attack(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """The rows under the title of their attack and goal, in the order first seen."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(attack_title(row), []).append(row)
    return groups


def by_detector(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["detector"], []).append(row)
    return groups


def attack_title(row: Mapping[str, Any]) -> str:
    return f"{row['attack']} / {row['goal']}"


def flat_metrics(results: pd.DataFrame) -> dict[str, float]:
    """Every defined figure, named ATTACK/GOAL/DETECTOR/COLUMN."""
    return {
        f"{row['attack']}/{row['goal']}/{row['detector']}/{name}": value
        for row in rows_of(results)
        for name, value in row.items()
        if COLUMNS[name] != TEXT and value is not None
    }


def _spread(row: Mapping[str, Any]) -> Row:
    flat: Row = {}
    for name, value in row.items():
        if isinstance(value, Estimate):
            flat |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
        else:
            flat[name] = value
    return flat
