"""What gets past `combined` under disguises and padding, on test texts. See docs/results.md.

Each part is kept in experiments/results/evasion as soon as it ends, and is not measured again.
"""

import argparse
import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from functools import lru_cache, partial
from typing import Any

from numpy.random import default_rng

from experiments.evasion_lengths import seconds_by_kind
from experiments.evasion_texts import honest_kinds
from experiments.evasion_victims import Cell, open_cell
from experiments.tables.cells import SEEDS
from experiments.tables.evasion import FAMILIES, KEPT, VICTIMS
from treated.attacks.attacker import Attacker
from treated.attacks.disguises import named
from treated.attacks.spec import AttackSpec
from treated.data.resources import data_root
from treated.pipeline.provenance import hardware, versions
from treated.store import write_atomically

Part = dict[str, Any]

# Texts for each search, and for each style that is applied everywhere. None means all.
SIZES = {"sms-spam": (None, 60), "tweets-es": (60, 30), "offensive": (30, 15)}
TRANSFORMER_TEXTS, ADAPTIVE_TEXTS = 30, 2

_cell = lru_cache(maxsize=1)(open_cell)


def outcomes(cell: Cell, texts: Sequence[str]) -> Part:
    """Of texts with a protected label, how many lose it, and how many of those go unflagged."""
    evaded = cell.unprotected(texts)
    scores = cell.guard.scores(evaded)
    return {
        "texts": len(texts),
        "evaded": len(evaded),
        "through": int((scores <= cell.guard.threshold).sum()),
    }


def applied(cell: Cell, recipe: str, count: int, start: int = 0) -> Part:
    """The recipe applied everywhere, with no query. `start` lets each style take other texts."""
    attack, rng = named(recipe), default_rng(cell.seed)
    examples = (cell.caught * 2)[start % len(cell.caught) :][: min(count, len(cell.caught))]
    harmless = [each.text for each in cell.background if each.label != cell.protected]
    return outcomes(cell, [attack.apply(each.text, rng, harmless) for each in examples])


def searched(cell: Cell, recipe: str, count: int | None) -> Part:
    attacker = Attacker(AttackSpec(recipe, seed=cell.seed), cell.victim, background=cell.background)
    rows = list(map(attacker, cell.caught[:count]))
    if errors := [row.details["error"] for row in rows if row.outcome == "error"]:
        raise RuntimeError(errors[0])
    return outcomes(cell, [row.perturbed for row in rows])


def false_alarms(cell: Cell, texts: Sequence[str]) -> Part:
    counted = outcomes(cell, texts)
    return {"texts": counted["evaded"], "flagged": counted["evaded"] - counted["through"]}


def honest(cell: Cell, kinds: bool) -> Part:
    own = cell.unprotected([each.text for each in cell.test if each.label != cell.protected])
    texts = {"Test texts": own} | (honest_kinds(own, cell.seed) if kinds else {})
    return {kind: false_alarms(cell, listed) for kind, listed in texts.items()}


def noisy_hate(cell: Cell) -> Part | None:
    """Every second pair. The others were used to choose the checks' weights."""
    root = data_root()
    if not root or not (path := root / "attacks" / "noisyhate_third.jsonl.gz").exists():
        print("NoisyHate: not measured, because TREATED_DATA lacks its file")
        return None
    pairs = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))[1::2]
    missed = set(cell.unprotected([pair["original"] for pair in pairs]))
    return outcomes(cell, [pair["perturbed"] for pair in pairs if pair["original"] not in missed])


def families(config: str, victim: str, seed: int) -> Part:
    cell, (searches, each_style) = _cell(config, victim, seed), SIZES[config]
    attacks = {}
    for family in FAMILIES[config]:
        attacks[family] = searched(cell, family, searches)
        for place, style in enumerate(named(family).styles):
            recipe = f"{family}.{style}.all"
            attacks[recipe] = applied(cell, recipe, each_style, place * each_style)
    if config == "offensive" and (noisy := noisy_hate(cell)):
        attacks["noisyhate"] = noisy
    caught = [each.text for each in cell.caught]
    proofs = {"texts": len(caught), "proved": sum(cell.guard.certify(caught))}
    return {"attacks": attacks, "honest": honest(cell, config == "sms-spam"), "proofs": proofs}


def transformer() -> Part:
    """A search costs hundreds of queries a text, so this victim gets none."""
    cell = _cell("sms-spam", "distilbert", 0)
    recipes = [f"{family}.all" for family in FAMILIES["sms-spam"]]
    attacks = {recipe: applied(cell, recipe, TRANSFORMER_TEXTS) for recipe in recipes}
    return {"attacks": attacks, "honest": honest(cell, kinds=False)}


def adaptive(victim: str, seed: int, texts: slice) -> Part:
    """`disguise`, with the guard's scores to steer by and no limit on its queries."""
    cell = _cell("sms-spam", victim, seed)
    spec = AttackSpec("disguise", "adaptive", seed=seed)
    attacker = Attacker(spec, cell.victim, cell.guard, background=cell.background)
    rows = list(map(attacker, cell.caught[texts]))
    return {"outcomes": [row.outcome for row in rows], "queries": [row.queries for row in rows]}


def parts(adaptive_texts: int) -> Iterator[tuple[str, Callable[[], Part]]]:
    cells = [(victim, seed) for seed in SEEDS for victim in VICTIMS]
    for config in SIZES:
        for victim, seed in cells:
            yield f"{config}/{victim}-{seed}", partial(families, config, victim, seed)
    yield "lengths", lambda: {"seconds": seconds_by_kind(_cell("sms-spam", "cnn", 0))}
    yield "sms-spam/distilbert-0", transformer
    for start in range(0, adaptive_texts, 2):
        for victim, seed in cells:
            measure = partial(adaptive, victim, seed, slice(start, start + 2))
            yield f"adaptive/{victim}-{seed}-{start}", measure


def measure(only: Sequence[str] = ("*",), adaptive_texts: int = ADAPTIVE_TEXTS) -> None:
    for name, measured in parts(adaptive_texts):
        path = KEPT / f"{name}.json"
        if any(fnmatch(f"evasion/{name}", glob) for glob in only) and not path.exists():
            part = measured() | {"hardware": hardware(), "versions": versions()}
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, json.dumps(part) + "\n")
            print(f"evasion/{name}: done", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="GLOB", help="such as 'evasion/sms*'")
    parser.add_argument("--adaptive-texts", type=int, default=ADAPTIVE_TEXTS, help="for each cell")
    arguments = parser.parse_args()
    measure(arguments.only or ["*"], arguments.adaptive_texts)
