"""The speed benchmarks' tables."""

import json
from collections.abc import Iterator
from typing import Any

from experiments.attack_timings import BAE_WINDOW
from experiments.jobs import RESULTS
from experiments.tables.cells import NOT_MEASURED, TITLES, attack_name, table
from treated.attacks.recipe_parts import RECIPES

KEPT = RESULTS / "speed"
_SETTINGS = {"accelerated": "default", "lazy": "lazy", "window": f"lazy, window of {BAE_WINDOW}"}


def _kept(name: str) -> dict[str, Any]:
    path = KEPT / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def attacks() -> str:
    kept = _kept("attacks")
    lines = [
        [TITLES[config], attack_name(recipe, row), *figures]
        for data, config in (("imdb", "imdb-cnn"), ("sst2", "sst2-lstm"))
        for recipe in RECIPES
        if (row := kept.get(f"compare/{data}/{recipe}"))
        for figures in _sides(row)
    ]
    header = ["Victim", "Attack", "Setting", "Texts", "Stock, s a text", "Ours", "Ratio"]
    return table([*header, "Same output", "Queries"], lines)


def _sides(row: dict[str, Any]) -> Iterator[list[object]]:
    stock = row["sides"]["stock"]
    for side, setting in _SETTINGS.items():
        if own := row["sides"].get(side):
            more = own["queries_per_text"] / stock["queries_per_text"]
            yield [
                setting,
                row["settings"]["texts"],
                f"{stock['cpu_seconds_per_text']:.3g}",
                f"{own['cpu_seconds_per_text']:.3g}",
                f"**{own['ratio']:.1f}**",
                f"{own['identical_outputs']:.0%}",
                "same" if own["identical_queries"] == 1 else f"{more:.2f} times",
            ]


def strength(victim: str) -> str:
    lines = [
        [
            f"`{key.rpartition('/')[2]}`",
            side,
            own["attacked"],
            f"{100 * own['success']:.1f}",
            f"{own['queries_per_text']:,.0f}",
            *(f"{own[f'{unit}_edits']:.2f}" for unit in ("word", "character")),
        ]
        for key, row in _kept(victim).items()
        for side, own in row["sides"].items()
    ]
    header = ["Attack", "The victim gives", "Texts", "Success, %", "Queries"]
    return table([*header, "Words changed", "Characters edited"], lines)


def encoder() -> str:
    if not (row := _kept("attacks").get("encoder/imdb")):
        return NOT_MEASURED
    lines = [
        [kept["scale"], f"{kept['synonyms']:.1%}", f"{kept['random_words']:.1%}"]
        for kept in row["kept"]
    ]
    low, high = row["scale_interval"]
    return (
        table(["Factor", "Synonyms kept", "Random words kept"], lines)
        + f"\n\nOn these {row['windows']:,} windows, the factor that keeps 95% of the synonyms is "
        f"{row['scale_that_keeps_95']:.2f} (95% bootstrap interval {low:.2f} to {high:.2f})."
    )


def models() -> str:
    if not (row := _kept("models")):
        return NOT_MEASURED
    training, inference = row["epoch_seconds"], row["inference_seconds"]
    lines = [
        [
            f"{title}, {size:,} reviews",
            *(f"{seconds[side]:.2f}" for side in ("plain", "n1", three)),
            f"**{seconds[three] / seconds['n1']:.2f}**",
            f"{seconds['plain'] / seconds['n1']:.1f}",
        ]
        for title, size, seconds, three in (
            ("A training epoch", row["training_texts"], training, "n3"),
            ("Probabilities", row["test_texts"], inference, "n3"),
            (
                "The same, with `treated`'s verdicts at N=3",
                row["test_texts"],
                inference,
                "verdicts",
            ),
        )
    ]
    header = ["CPU seconds for", "Stock layers", "Ours, N=1", "Ours, N=3"]
    header += ["The references' cost: N=3 over N=1", "The fast paths' gain: stock over N=1"]
    return table(header, lines)
