"""The default guard and its proofs, under adaptive attacks."""

import json

import numpy as np

from experiments.jobs import RESULTS
from experiments.tables.cells import TITLES, Row, attack_name, find, interval, percent, table
from treated.metrics import share

# The texts that are sampled: where a proof spares some the search, and where all are searched.
UNPROVED = {("imdb-cnn", "pwws"): 120, ("sst2-lstm", "pwws"): 120}
SEARCHED = {
    ("imdb-cnn", "combined", "padding"): 20,
    ("imdb-cnn", "treated", "pwws"): 120,
    ("sst2-lstm", "treated", "pwws"): 120,
}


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
    for config, detector, recipe in SEARCHED:
        row = find(f"proofs/{config}/{recipe}", detector, goal="adaptive")
        sizes = [row.get("attacked", "")] * 2
        figures = [percent(row, "certified"), interval(row, "lost")]
        lines.append([TITLES[config], f"`{detector}`", attack_name(recipe, row), *sizes, *figures])
    return table(["Victim", "Guard", "Attack", "Texts", "Searched", "Proved", "Lost"], lines)
