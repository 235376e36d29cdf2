"""The table of `make bench`: what the default guard costs."""

import json
import math
from collections.abc import Callable
from typing import Any

from experiments.tables.cells import NOT_MEASURED, table
from experiments.tables.speed import KEPT
from treated.report.groups import short_commit

FILE = KEPT / "guard.json"
HONEST = "Honest messages"

Side = dict[str, Any]  # by part


def _worst(side: Side, key: str, *, over_honest: bool = True) -> float:
    kinds = side["hostile"]
    return max(own[key] for own in kinds.values()) / (kinds[HONEST][key] if over_honest else 1)


def _of(part: str, key: str, scale: float = 1) -> Callable[[Side], float]:
    return lambda side: scale * side[part][key] if side[part] else math.nan


def _scanner_over_guard(side: Side) -> float:
    return side["transformer"]["scanner_seconds_a_text"] / side["sms-spam"]["seconds_a_text"]


_ROWS: dict[str, Callable[[Side], float]] = {
    "An honest SMS, in ms": _of("sms-spam", "seconds_a_text", 1000),
    "The same, over a character n-gram TF-IDF transform": _of("sms-spam", "over_ngrams"),
    "The same, over the bare classifier": _of("sms-spam", "over_bare"),
    "{scanner} on an SMS, over the guard": _scanner_over_guard,
    "An IMDb review, over the paper's vote": _of("reviews", "over_vote"),
    "DistilBERT behind a guard, over DistilBERT alone": _of("transformer", "over_bare"),
    "Queries for an honest SMS": _of("sms-spam", "queries"),
    "Queries for an honest tweet": _of("offensive", "queries"),
    "Queries for an honest prompt": _of("prompts", "queries"),
    "Queries to calibrate on SMS": _of("sms-spam", "fit_queries"),
    "Calibrating on SMS, in s": _of("sms-spam", "fit_seconds"),
    "`treated calibrate`, DistilBERT, 300 texts, in s": _of("transformer", "calibrate_seconds"),
    "The slowest 160 characters, over honest ones": lambda side: _worst(side, "short"),
    "The slowest 50,000 characters, over honest ones": lambda side: _worst(side, "long"),
    "The most bytes a character, of 50,000": lambda s: _worst(s, "bytes", over_honest=False),
    "A demo whose stages are all cached, in s": _of("reviews", "cached_run_seconds"),
    "`treated detect` on one line, in s more than with the vote": _of(
        "reviews", "detect_beyond_vote"
    ),
}


def _number(value: float) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def costs() -> str:
    if not FILE.exists():
        return NOT_MEASURED
    kept = json.loads(FILE.read_text())
    sides = [kept["own"], *filter(None, [kept.get("other")])]
    header, rows = ["", *(f"Commit {short_commit(side['commit'])}" for side in sides)], []
    for title, figure in _ROWS.items():
        own, *other = map(figure, sides)
        gain = ["" if "{" in title else _number(each / own) for each in other]
        name = title.format(scanner=kept["own"]["transformer"]["scanner"])
        rows.append([name, *map(_number, [own, *other]), *gain])
    return table(header + ["Gain"] * (len(sides) > 1), rows)
