"""A run's results as plain text."""

import textwrap
from collections.abc import Sequence

from treated.report import tables
from treated.report.results import Row, rows_of
from treated.report.run_folder import Run

WIDTH = 100
_WITH_INTERVAL = ("f1", "lost")
_LEGEND = (
    "Rates are percentages, with 95% intervals in brackets. TPR@K is the TPR at K% FPR. "
    "results.csv has every figure and interval."
)


def format_results(run: Run) -> str:
    rows = rows_of(run.results)
    clean = tables.clean_table(rows)
    blocks = [[f"Results of {run.name}", *_wrap(_LEGEND)]]
    blocks.append([clean.title, *_grid(clean.rows, clean.columns)])
    for table in tables.attack_tables(rows):
        block = [*_wrap(f"{table.title}: {table.summary}"), *_grid(table.rows, table.columns)]
        repair = tables.repair_table(table.rows)
        block += _grid(repair.rows, repair.columns)
        if table.stand_ins:
            block += _wrap(f"Not the published attack: {table.stand_ins}.", "  ")
        blocks.append(block)
    remarks = {
        "* Variants": [f"{name}: {how}" for name, how in tables.variants(rows).items()],
        "Not run": [f"{name}: {why}" for name, why in run.unavailable.items()],
        "Notes on the data": run.notes,
        "Warnings": run.warnings,
    }
    blocks += [
        [title, *(line for item in items for line in _wrap(item, "  - "))]
        for title, items in remarks.items()
        if items
    ]
    return "\n\n".join("\n".join(map(tables.printable, block)) for block in blocks)


def _grid(rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    if not columns:
        return []
    names = ["detector", *(row["detector"] + ("*" if row["variant"] else "") for row in rows)]
    lines = ["  " + name.ljust(max(map(len, names))) for name in names]
    above = " " * len(lines[0])
    for column in columns:
        # A heading of several words takes two lines, which keeps the table narrow.
        top, _, heading = tables.HEADINGS[column].rpartition(" ")
        cells = [heading, *(_cell(row, column) for row in rows)]
        width = max(map(len, [top, *cells])) + 2
        above += top.rjust(width)
        lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
    return [line.rstrip() for line in (above, *lines) if line.strip()]


def _cell(row: Row, column: str) -> str:
    figure = tables.figure_text(row, column)
    if figure and column in _WITH_INTERVAL:
        return f"{figure} [{tables.interval_text(row, column)}]"
    return figure or "-"


def _wrap(text: str, bullet: str = "") -> list[str]:
    indent = " " * len(bullet)
    return textwrap.wrap(
        text, WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )
