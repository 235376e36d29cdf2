"""The tables of docs/results.md."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from itertools import product
from typing import Any

from scipy.stats import binomtest

from experiments.jobs import RESULTS
from experiments.tables.cells import NOT_MEASURED, table

KEPT = RESULTS / "evasion"
VICTIMS = {"tfidf": "TF-IDF", "cnn": "WordCNN"}
_ALL = (
    "invisible",
    "homoglyph",
    "styled",
    "leet",
    "spacing",
    "respell",
    "padding",
    "encoding",
    "markup",
)
_AIMS = {"adaptive": "The score", "aimed": "The screen's doubt"}
FAMILIES = {
    "sms-spam": _ALL,
    "offensive": _ALL,
    "prompts": ("homoglyph", "respell", *_ALL[-3:]),
    "mail": ("homoglyph", *_ALL[-3:]),
    "tweets-es": (*_ALL[:3], "spacing"),
    "tweets-ar": (*_ALL[:2], "spacing"),
}

# Rows that are shown apart from the rest of their family.
_APART = {
    "spacing": ("joined words", ["spacing.joined.all"]),
    "padding": (
        "at the ends",
        [f"padding.{s}.all" for s in ("before", "after", "around", "words", "overflow", "buried")],
    ),
}


def kept_parts(pattern: str) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(KEPT.glob(f"{pattern}.json"))]


def total(counts: Iterable[dict[str, int]]) -> Counter[str]:
    return sum(map(Counter, counts), Counter())


def pooled(seeds: Sequence[Counter[str]], name: str, worst: Any = None) -> str:
    """Over all seeds' texts, and then the `worst` seed's."""
    if not (seeds := [each for each in seeds if each["texts"]]):
        return NOT_MEASURED
    share = f"{100 * total(seeds)[name] / total(seeds)['texts']:.1f}"
    if not worst or len(seeds) == 1:
        return share
    return f"{share} ({100 * worst(each[name] / each['texts'] for each in seeds):.1f})"


def _by_seed(
    config: str, victim: str, wanted: Sequence[str], but: Sequence[str]
) -> list[Counter[str]]:
    return [
        total(
            counts
            for recipe, counts in part["attacks"].items()
            if any(fnmatch(recipe, glob) for glob in wanted) and recipe not in but
        )
        for part in kept_parts(f"{config}/{victim}-*")
    ]


def attacks(config: str) -> str:
    rows: list[tuple[str, Sequence[str], Sequence[str]]] = []
    for family in FAMILIES[config]:
        title, apart = _APART.get(family, ("", []))
        rows.append((f"`{family}`, searching", [family], []))
        rows += [(f"`{family}`, {title}", apart, [])] if apart else []
        rest = "its other styles" if apart else "everywhere"
        rows.append((f"`{family}`, {rest}", [f"{family}.*"], apart))
    if config == "offensive":
        rows.insert(0, ("People's misspellings (NoisyHate)", ["noisyhate"], []))
    shown = {"no guard": ("evaded", None), "guard": ("through", max)}
    header = [f"{victim}: {name}" for victim in VICTIMS.values() for name in shown]
    return table(
        ["Attack", *header],
        (
            [
                title,
                *(
                    pooled(_by_seed(config, victim, wanted, but), *figure)
                    for victim in VICTIMS
                    for figure in shown.values()
                ),
            ]
            for title, wanted, but in rows
        ),
    )


def worst_styles() -> str:
    rows = []
    for config in FAMILIES:
        parts = [part for victim in VICTIMS for part in kept_parts(f"{config}/{victim}-*")]
        recipes = [name for part in parts[:1] for name in part["attacks"] if name.endswith(".all")]
        totals = {name: total(part["attacks"][name] for part in parts) for name in recipes}
        ranked = sorted(totals, key=lambda name: -totals[name]["through"] / totals[name]["texts"])
        for padding in (False, True):
            worst = [name for name in ranked if name.startswith("padding") == padding][:3]
            listed = (f"`{name[:-4]}` {pooled([totals[name]], 'through')}" for name in worst)
            rows += [[f"`{config}`", ", ".join(listed)]] if worst else []
    return table(["Config", "Styles that get most through, over both victims"], rows)


def false_alarms() -> str:
    parts = {victim: kept_parts(f"sms-spam/{victim}-*") for victim in VICTIMS}
    rows = []
    for kind in (kind for part in parts["tfidf"][:1] for kind in part["honest"]):
        row = [kind]
        for own in parts.values():
            seeds = [Counter(part["honest"][kind]) for part in own]
            row += [f"{total(seeds)['texts']:,}", pooled(seeds, "flagged", max)]
        rows.append(row)
    names = ("texts", "guard")
    return table(["Honest text", *(f"{v}: {n}" for v in VICTIMS.values() for n in names)], rows)


def guards() -> str:
    rows = []
    for config in FAMILIES:
        for victim, title in VICTIMS.items():
            if not (parts := kept_parts(f"{config}/{victim}-*")):
                continue
            honest = [Counter(part["honest"]["Test texts"]) for part in parts]
            proofs = [Counter(part["proofs"]) for part in parts]
            caught = ", ".join(str(each["texts"]) for each in proofs)
            figures = pooled(honest, "flagged", max), pooled(proofs, "proved", min)
            rows.append([f"`{config}`", title, caught, *figures])
    header = [
        "Config",
        "Victim",
        "Texts caught, by seed",
        "False alarms",
        "Proved",
    ]
    return table(header, rows)


def adaptive() -> str:
    rows = []
    for (victim, title), (name, aim) in product(VICTIMS.items(), _AIMS.items()):
        parts = kept_parts(f"{name}/*/{victim}-*")
        if ends := [end for part in parts for end in part["outcomes"]]:
            through = ends.count("success")
            low, high = binomtest(through, len(ends)).proportion_ci(method="wilson")
            share = f"{100 * through / len(ends):.0f} [{100 * low:.0f}, {100 * high:.0f}]"
            gained = sum(part["gained"] for part in parts)
            rows.append([title, aim, f"{through} of {len(ends)}", share, gained])
    header = ["Victim", "Steers by", "Through", "Percent, with a 95% interval"]
    return table([*header, "Of those, flagged without the cascade"], rows)
