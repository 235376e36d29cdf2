"""The tables on tricks, retries, guards with no options and unusual traffic."""

from collections.abc import Callable, Iterable
from typing import Any

from experiments.tables.cells import table
from experiments.tables.evasion import VICTIMS, kept_parts, pooled, total
from experiments.tricks import OF_SCRIPTS, TRICKS

Counts = dict[str, int]


def _cell(pattern: str, counts: Callable[[Any], Iterable[Counts]], name: str = "through") -> str:
    """Over the parts of all seeds, and then the worst seed's."""
    seeds = [total(counts(part)) for part in kept_parts(pattern)]
    return pooled(seeds, name, min if name == "proved" else max)


def _header(first: str, configs: Iterable[str]) -> list[str]:
    return [first, *(f"`{config}`, {victim}" for config in configs for victim in VICTIMS.values())]


def families(kind: str, *configs: str) -> str:
    """`kind` is "tricks" or "left-out"."""

    def row(family: str) -> list[str]:
        patterns = (f"{kind}/{config}/{victim}-*" for config in configs for victim in VICTIMS)
        cells = (_cell(pattern, lambda part: part[family].values()) for pattern in patterns)
        return [f"{family.capitalize()} ({len(TRICKS[family])})", *cells]

    return table(_header("Family (tricks)", configs), map(row, TRICKS))


def worst_tricks(kind: str) -> str:
    parts = kept_parts(f"{kind}/*/*")
    totals = {
        name: total(part[family][name] for part in parts)
        for family in TRICKS
        for name in TRICKS[family]
    }
    ranked = sorted(
        totals, key=lambda name: -totals[name]["through"] / (totals[name]["texts"] or 1)
    )
    rows = ([name, *(pooled([totals[name]], x) for x in ("evaded", "through"))] for name in ranked)
    return table(["Trick", "No guard", "Guard"], list(rows)[:6])


def scripts(config: str) -> str:
    def row(name: str) -> list[str]:
        patterns = (f"scripts/{config}/{victim}-*" for victim in VICTIMS)
        return [name, *(_cell(pattern, lambda part: [part[name]]) for pattern in patterns)]

    return table(_header("Trick", [config]), map(row, OF_SCRIPTS[config]))


def within(part: Any, tries: int) -> list[Counts]:
    texts = (each for each in part["texts"] if each["allowed"] >= tries)
    return [{"texts": 1, "through": 0 < (each["first"] or 0) <= tries} for each in texts]


def retries() -> str:
    configs = "sms-spam", "prompts"

    def row(tries: int) -> list[str]:
        patterns = (f"retry/{config}/{victim}-*" for config in configs for victim in VICTIMS)
        return [str(tries), *(_cell(each, lambda part: within(part, tries)) for each in patterns)]

    return table(_header("Tries", configs), map(row, (1, 30, 300)))


def no_options() -> str:
    rows: list[tuple[str, str, Callable[[Any], Iterable[dict[str, int]]], str]] = [
        ("SMS spam with six honest messages added", "sms-spam", lambda p: [p["padded"]], "through"),
        ("People's misspellings (NoisyHate)", "offensive", lambda p: [p["noisyhate"]], "through"),
        ("False alarms on SMS, at 1%", "sms-spam", lambda p: p["honest"].values(), "flagged"),
        ("False alarms on tweets, at 5%", "offensive", lambda p: p["honest"].values(), "flagged"),
    ]
    return table(
        ["", *VICTIMS.values()],
        (
            [title, *(_cell(f"no-options/{config}/{victim}-*", counts, key) for victim in VICTIMS)]
            for title, config, counts, key in rows
        ),
    )


def unusual() -> str:
    configs = "sms-spam", "prompts"
    patterns = [f"unusual/{config}/{victim}-*" for config in configs for victim in VICTIMS]

    def row(kind: str) -> list[str]:
        return [kind, *(_cell(p, lambda part: [part["honest"][kind]], "flagged") for p in patterns)]

    kinds = (kind for part in kept_parts(patterns[0])[:1] for kind in part["honest"])
    proved = (_cell(each, lambda part: [part["proofs"]], "proved") for each in patterns)
    return table(_header("Honest text", configs), [*map(row, kinds), ["*Proved*", *proved]])
