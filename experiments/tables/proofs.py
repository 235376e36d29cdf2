"""The default guard and its proofs."""

import json
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from experiments.jobs import RESULTS
from experiments.tables.cells import (
    NOT_MEASURED,
    SEEDS,
    TITLES,
    WORD_MODELS,
    Row,
    attack_name,
    find,
    interval,
    machine,
    percent,
    table,
)
from treated.metrics import share

SPEED = RESULTS / "proofs" / "speed.json"
UNPROVED = (("imdb-cnn", "pwws"), ("sst2-lstm", "pwws"), ("sms-spam", "padding"))
_GOALS = ("flip", "confident")
_ADAPTIVE = (
    ("ag-news", "certified", "pwws"),
    *(("imdb-cnn", "combined", recipe) for recipe in ("deepwordbug", "textfooler", "padding")),
    *((config, "treated", "pwws") for config in WORD_MODELS),
)


def _clean(config: str, detector: str, runs: Sequence[int | str] = (0,)) -> list[Row]:
    return [row for run in runs if (row := find(f"proofs/{config}/clean-{run}", detector))]


def _mean(rows: list[Row], name: str) -> str:
    """One run with its interval, or the mean of several with each of them."""
    if len(rows) < 2:
        return interval(rows[0] if rows else {}, name)
    each = ", ".join(percent(row, name) for row in rows)
    return f"{100 * fmean(row[name] for row in rows):.1f} ({each})"


def proved() -> str:
    cells: list[tuple[str, str, str, Sequence[int | str]]] = [
        ("imdb-cnn", "certified", "`wordnet`", SEEDS),
        ("imdb-cnn", "certified", "`wordnet`, `counterfitted`, `unknown`", ["wider"]),
        ("imdb-cnn", "combined", "`wordnet`", SEEDS),
        ("sst2-lstm", "certified", "`wordnet`", [0]),
        ("sst2-lstm", "combined", "`wordnet`", [0]),
        ("ag-news", "certified", "`wordnet`", [0]),
        ("sms-spam", "certified", "`insertion`", [0]),
        ("sms-spam", "combined", "`insertion`", [0]),
    ]
    lines = []
    for config, detector, changes, runs in cells:
        rows = _clean(config, detector, runs)
        size = [f"{rows[0]['clean_texts']:,}", percent(rows[0], "target_fpr")] if rows else ["", ""]
        figures = (_mean(rows, name) for name in ("fpr_clean", "certified"))
        lines.append([TITLES[config], f"`{detector}`", changes, *size, *figures])
    return table(["Victim", "Guard", "Changes", "Texts", "Set to", "Flagged", "Proved"], lines)


def plain() -> str:
    names = {name: f"`{name}`" for name in ("certified", "combined")}
    lines = []
    for config in WORD_MODELS:
        for goal in _GOALS:
            rows = [find(f"proofs/{config}/plain", detector, goal=goal) for detector in names]
            figures = (interval(row, "f1") for row in rows)
            lines.append([TITLES[config], f"`{goal}`", rows[0].get("successes", ""), *figures])
    return table(["Victim", "Goal", "Successes", *names.values()], lines)


def _unproved(config: str, recipe: str) -> Row:
    """The counts that `measure_unproved` kept, under the names of a run's columns."""
    path = RESULTS / "proofs" / config / f"adaptive-{recipe}.json"
    if not path.exists():
        return {}
    kept = json.loads(path.read_text())
    lost = share(np.arange(kept["texts"]) < kept["lost"]) or ()
    row = dict(zip(("lost", "lost_low", "lost_high"), lost, strict=True))
    return kept | row | {"certified": kept["proved"] / kept["texts"]}


def adaptive() -> str:
    lines = []
    for config, recipe in UNPROVED:
        row = _unproved(config, recipe)
        sizes = [row.get("texts", ""), row.get("searched", "")]
        figures = [percent(row, "certified"), interval(row, "lost")]
        lines.append([TITLES[config], "`combined`", TITLES[recipe], *sizes, *figures])
    for config, detector, recipe in _ADAPTIVE:
        row = find(f"proofs/{config}/{recipe}", detector, goal="adaptive")
        sizes = [row.get("attacked", "")] * 2
        figures = [percent(row, "certified"), interval(row, "lost")]
        lines.append([TITLES[config], f"`{detector}`", attack_name(recipe, row), *sizes, *figures])
    return table(["Victim", "Guard", "Attack", "Texts", "Searched", "Proved", "Lost"], lines)


def speed() -> str:
    if not SPEED.exists():
        return NOT_MEASURED
    kept = json.loads(SPEED.read_text())
    lines = [
        [f"Fit `certified` to {kept['fitted_texts']:,} reviews", f"{kept['fit_seconds']:.0f} s"],
        [
            f"`certify` {kept['texts']:,} test reviews, with the victim's pass",
            f"{kept['texts'] / kept['certify_seconds']:,.0f} a second",
        ],
        [
            "The reference's support",
            f"{1000 * kept['support_seconds'] / kept['texts']:.2f} ms each",
        ],
    ]
    return table(["IMDb/CNN", f"CPU time on one thread; {machine(kept['hardware'])}"], lines)
