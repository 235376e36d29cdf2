"""The table of docs/results.md on what it costs to store no rare words."""

import json
from typing import Any

from experiments.jobs import RESULTS
from experiments.tables.cells import table

KEPT = RESULTS / "rare-words"


def _change(cell: dict[str, Any], name: str) -> str:
    value, low, high = (100 * each for each in cell["kept"][name])
    return f"{value:.1f} [{low:.1f}, {high:.1f}] → {100 * cell['dropped'][name][0]:.1f}"


def _most_gained(cell: dict[str, Any]) -> str:
    attacks = [name for name in cell["kept"] if name.endswith(" through")]
    return max(attacks, key=lambda name: cell["dropped"][name][0] - cell["kept"][name][0])


def cost() -> str:
    rows = []
    for path in sorted(KEPT.glob("*.json")):
        cell = json.loads(path.read_text())
        attack = _most_gained(cell)
        figures = (_change(cell, name) for name in (attack, "fpr_clean", "certified", "clean_acc"))
        rows.append([f"`{path.stem}`", f"`{attack.split()[0]}`", *figures])
    return table(
        ["Data and victim", "Attack", "Through", "False alarms", "Proved", "Accuracy"], rows
    )
