"""What gets past `combined` under disguises and padding, on test texts. See docs/results.md."""

import argparse
import gzip
import json
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from functools import lru_cache, partial
from itertools import product
from typing import Any

from numpy.random import default_rng

from experiments import evasion_adaptive as adaptive
from experiments import evasion_unseen as unseen
from experiments.evasion_texts import honest_kinds
from experiments.evasion_victims import Cell, open_cell
from experiments.jobs import keep_part
from experiments.tables.cells import SEEDS
from experiments.tables.evasion import FAMILIES, KEPT, VICTIMS
from experiments.tricks import OF_SCRIPTS
from treated.attacks.attacker import Attacker
from treated.attacks.disguises import named
from treated.attacks.spec import AttackSpec
from treated.data.resources import data_root
from treated.evaluation.attacks import is_covered
from treated.guard.guard import required_proof

Part = dict[str, Any]

# Texts for each search, and for each style that is applied everywhere.
SIZES = {"sms-spam": (50, 20), "offensive": (30, 10), "prompts": (10, 5), "tweets-es": (30, 10)}
SIZES |= {"tweets-ar": (30, 10), "mail": (5, 3)}
TRICK_TEXTS, SCRIPT_TEXTS = 10, 50

_cell = lru_cache(maxsize=1)(open_cell)


def applied(cell: Cell, recipe: str, count: int, start: int = 0) -> Part:
    """The recipe applied everywhere, with no query. `start` lets each style take other texts."""
    attack, rng = named(recipe), default_rng(cell.seed)
    examples = (cell.caught * 2)[start % len(cell.caught) :][: min(count, len(cell.caught))]
    harmless = [each.text for each in cell.background if each.label != cell.protected]
    return cell.outcomes([attack.apply(each.text, rng, harmless) for each in examples])


def searched(cell: Cell, recipe: str, count: int) -> Part:
    attacker = Attacker(AttackSpec(recipe, seed=cell.seed), cell.victim, background=cell.background)
    rows = list(map(attacker, cell.caught[:count]))
    if errors := [row.details["error"] for row in rows if row.outcome == "error"]:
        raise RuntimeError(errors[0])
    check_proofs(cell, [(row.original, row.perturbed) for row in rows])
    return cell.outcomes([row.perturbed for row in rows])


def check_proofs(cell: Cell, pairs: Sequence[tuple[str, str]]) -> None:
    proof = required_proof(cell.guard.detector)
    covered = [
        new for old, new in pairs if is_covered(old, new, proof) and cell.guard.certify([old])[0]
    ]
    if cell.outcomes(covered)["through"]:
        raise RuntimeError("A proof is broken.")


def honest(cell: Cell, kinds: bool) -> Part:
    own = cell.honest(cell.splits.test)
    html = [text for text in own if re.search("</(?:p|td|font|div)>", text, re.IGNORECASE)]
    texts = {"Test texts": own, **({"HTML": html} if html else {})} | (
        honest_kinds(own, cell.seed) if kinds else {}
    )
    return {kind: cell.false_alarms(listed) for kind, listed in texts.items()}


def noisy_hate(cell: Cell) -> Part | None:
    """Every second pair. The others were used to choose the checks' weights."""
    root = data_root()
    if not root or not (path := root / "attacks" / "noisyhate_third.jsonl.gz").exists():
        print("NoisyHate: not measured, because TREATED_DATA lacks its file")
        return None
    pairs = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))[1::2]
    missed = set(cell.unprotected([pair["original"] for pair in pairs]))
    return cell.outcomes([pair["perturbed"] for pair in pairs if pair["original"] not in missed])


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


def no_options(cell: Cell) -> Part:
    plain = unseen.with_no_options(cell)
    noisy = noisy_hate(plain) if cell.splits.name == "offensive" else None
    return {
        "padded": unseen.padded(plain),
        "noisyhate": noisy,
        "honest": honest(plain, kinds=False),
    }


# By name, each part and the configs that it is measured on.
_PARTS: dict[str, tuple[Callable[[Cell], Part], Sequence[str]]] = {
    "tricks": (partial(unseen.all_in, count=TRICK_TEXTS), ["sms-spam", "offensive", "prompts"]),
    "left-out": (partial(unseen.left_out, count=TRICK_TEXTS), ["offensive", "prompts"]),
    "scripts": (
        lambda c: unseen.tricked(c, OF_SCRIPTS[c.splits.name], SCRIPT_TEXTS),
        [*OF_SCRIPTS],
    ),
    "retry": (
        lambda c: unseen.retried(c, longer=unseen.RETRIED_LONGER * (c.seed == 0)),
        ["sms-spam", "prompts"],
    ),
    "no-options": (no_options, ["sms-spam", "offensive"]),
    "unusual": (unseen.unusual_traffic, ["sms-spam", "prompts"]),
    "adaptive": (adaptive.steered, ["sms-spam"]),
    "aimed": (partial(adaptive.steered, by_screen=True), ["sms-spam"]),
}


def _in_cell(measure: Callable[[Cell], Part], *cell: Any) -> Part:
    return measure(_cell(*cell))


def parts() -> Iterator[tuple[str, Callable[[], Part]]]:
    for seed, config, victim in product(SEEDS, SIZES, VICTIMS):
        if config != "mail" or (seed, victim) == (0, "tfidf"):  # its texts are long
            yield f"{config}/{victim}-{seed}", partial(families, config, victim, seed)
        for name, (each, configs) in _PARTS.items():
            if config in configs and not (name == "aimed" and seed):
                yield (
                    f"{name}/{config}/{victim}-{seed}",
                    partial(_in_cell, each, config, victim, seed),
                )


def measure(only: Sequence[str] = ("*",)) -> None:
    for name, measured in parts():
        if any(fnmatch(f"evasion/{name}", glob) for glob in only):
            keep_part(KEPT / f"{name}.json", measured)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", metavar="GLOB", help="such as 'evasion/sms*'")
    arguments = parser.parse_args()
    measure(arguments.only or ["*"])
