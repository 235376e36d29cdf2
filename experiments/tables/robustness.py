"""Every detector against harder goals and unseen vocabulary; repair."""

from collections.abc import Callable

from experiments.tables.cells import (
    NOT_MEASURED,
    TITLES,
    WORD_MODELS,
    Row,
    attack_name,
    counts,
    find,
    interval,
    percent,
    table,
)
from experiments.tables.paper import PUBLISHED
from treated.detectors.registry import NAMES

_RECIPES = ("pwws", "deepwordbug", "genetic", "textfooler", "textbugger", "bae")
Cell = tuple[str, str, str]  # job, recipe, goal


def measured_detectors(job: str) -> list[str]:
    return [name for name in NAMES if find(job, name)]


def measured_cells(config: str, group: str = "robustness") -> list[Cell]:
    cells = [
        (f"{group}/{config}/{recipe}-{goal}", recipe, goal)
        for goal in ("flip", "confident")
        for recipe in _RECIPES
    ]
    return [cell for cell in cells if find(cell[0], "combined")]


def _matrix(cells: list[Cell], show: Callable[[Row], str], best_by: str | None = None) -> str:
    if not cells:
        return NOT_MEASURED
    lines, detectors = [], measured_detectors(cells[0][0])
    for job, recipe, goal in cells:
        rows = [find(job, detector) for detector in detectors]
        best = max(row[best_by] or 0 for row in rows) if best_by else None
        shown = [
            f"**{show(row)}**" if best_by and row[best_by] == best else show(row) for row in rows
        ]
        lines.append([f"{attack_name(recipe, rows[0])} `{goal}`", rows[0]["successes"], *shown])
    return table(["Attack", "Successes", *(f"`{name}`" for name in detectors)], lines)


def metric(config: str, name: str) -> str:
    return _matrix(measured_cells(config), lambda row: percent(row, name), name)


def low_fpr(config: str) -> str:
    def show(row: Row) -> str:
        rates = (row[f"tpr_at_{rate}"] for rate in (1, 5, 10))
        return "/".join("–" if rate is None else f"{100 * rate:.0f}" for rate in rates)

    return _matrix(measured_cells(config), show)


def unseen(config: str, name: str) -> str:
    return _matrix(measured_cells(config, "unseen"), lambda row: percent(row, name), name)


def clean() -> str:
    lines, detectors = [], measured_detectors("robustness/imdb-cnn/pwws-flip")
    for config in WORD_MODELS:
        rows = [find(f"robustness/{config}/pwws-flip", detector) for detector in detectors]
        costs = [f"{1000 * row['seconds_per_text']:.1f}" if row else NOT_MEASURED for row in rows]
        lines.append([f"{TITLES[config]}: flagged", *(percent(row, "fpr_clean") for row in rows)])
        lines.append([f"{TITLES[config]}: ms a text", *costs])
    return table(["Clean test texts", *(f"`{name}`" for name in detectors)], lines)


def _verdict(row: Row, published: float) -> str:
    if 100 * row["f1_low"] > published:
        return "ahead, on a variant attack" if row["stand_ins"] else "**beats it**"
    if 100 * row["f1_high"] < published:
        return "behind"
    return "within the interval"


def against_the_paper() -> str:
    lines = []
    for config in WORD_MODELS:
        for recipe in _RECIPES:
            row = find(f"robustness/{config}/{recipe}-flip", "combined")
            if row and (published := PUBLISHED.get((config, recipe, "treated"))):
                f1 = published[-1] or 0
                figures = [percent(row, "tpr"), percent(row, "fpr"), interval(row, "f1")]
                lines.append(
                    [
                        TITLES[config],
                        attack_name(recipe, row),
                        counts(row),
                        *figures,
                        f1,
                        _verdict(row, f1),
                    ]
                )
    return table(["Victim", "Attack", "Successes", "TPR", "FPR", "F1", "Paper's F1", ""], lines)


def repair() -> str:
    names = (
        *("repaired_acc", "runner_up_acc", "suspect_precision", "suspect_recall"),
        *("clean_acc", "repaired_clean_acc", "runner_up_clean_acc"),
    )
    lines = []
    for config in (*WORD_MODELS, "ag-news"):
        for recipe in _RECIPES[:2]:
            job = "repair/ag-news" if config == "ag-news" else f"robustness/{config}/{recipe}-flip"
            row = find(job, "combined", attack=recipe)
            title = TITLES[config]
            lines.append([title, TITLES[recipe], counts(row), *(percent(row, n) for n in names)])
    header = ["Victim", "Attack", "Successes", "Label repaired", "By runner-up"]
    header += [
        "Suspect precision",
        "Suspect recall",
        "Clean accuracy",
        "With repair",
        "With runner-up",
    ]
    return table(header, lines)
