"""Time the ways of running one recipe against each other, text by text, in CPU time."""

import gc
import json
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from treated.attacks.attacker import Attacker
from treated.attacks.spec import AttackSpec, describe
from treated.classifiers.base import Classifier
from treated.data.examples import Example
from treated.pipeline.provenance import source_commit

BAE_WINDOW = 16

Timing = dict[str, Any]


def sides(recipe: str, goal: str) -> dict[str, AttackSpec]:
    """Stock comes last, so that what the sides share, such as WordNet's answers, favours it."""
    specs = {"accelerated": AttackSpec(recipe, goal)}
    if (lazy := AttackSpec(recipe, goal, lazy_constraints=True)).checks_lazily:
        specs["lazy"] = lazy
    if recipe == "bae":
        specs["window"] = replace(lazy, bae_window=BAE_WINDOW)
    return specs | {"stock": AttackSpec(recipe, goal, accelerate=False)}


def time_sides(
    specs: Mapping[str, AttackSpec],
    load_victim: Callable[[], Classifier],
    examples: Sequence[Example],
    spare: Example,
    journal: Path,
) -> dict[str, list[Timing]]:
    """The sides take turns on each text. Those that `journal` holds are not timed again."""
    journal.parent.mkdir(parents=True, exist_ok=True)
    journal.touch()
    kept = map(json.loads, journal.read_text().splitlines())
    timings = {(timing["side"], timing["id"]): timing for timing in kept}
    attackers: dict[str, Attacker] = {}
    for example in examples:
        for side, spec in specs.items():
            if (side, example.id) not in timings:
                if side not in attackers:
                    attackers[side] = _warm_attacker(spec, load_victim(), spare)
                timing = timings[side, example.id] = _timed(side, attackers[side], example)
                with journal.open("a") as file:
                    file.write(json.dumps(timing) + "\n")
    return {side: [timings[side, example.id] for example in examples] for side in specs}


def summary(spec: AttackSpec, own: Sequence[Timing], stock: Sequence[Timing]) -> dict[str, Any]:
    def share_like_stock(*names: str) -> float:
        pairs = zip(own, stock, strict=True)
        return mean(all(a[name] == b[name] for name in names) for a, b in pairs)

    seconds, stock_seconds = (mean(timing["seconds"] for timing in side) for side in (own, stock))
    return {
        "commits": list(dict.fromkeys(timing["commit"] for timing in own)),
        "outcomes": Counter(timing["outcome"] for timing in own),
        "queries_per_text": mean(timing["queries"] for timing in own),
        "cpu_seconds_per_text": seconds,
        "ratio": stock_seconds / seconds,
        "identical_outputs": share_like_stock("perturbed", "outcome"),
        "identical_outcomes": share_like_stock("outcome"),
        "identical_queries": share_like_stock("queries"),
        "cpu_seconds": [round(timing["seconds"], 3) for timing in own],
        "stand_ins": describe(spec)["stand_ins"],
    }


def _warm_attacker(spec: AttackSpec, victim: Classifier, spare: Example) -> Attacker:
    from treated.attacks.textattack.language_model import next_word_model

    next_word_model.cache_clear()  # no side may inherit another's answers
    attacker = Attacker(spec, victim)
    attacker(spare)  # the first text pays for tables that are built once
    gc.freeze()  # as a run does
    return attacker


def _timed(side: str, attacker: Attacker, example: Example) -> Timing:
    started = time.process_time()
    row = attacker(example)
    seconds = time.process_time() - started
    return {
        "side": side,
        "id": row.id,
        "commit": source_commit(),
        "seconds": seconds,
        "outcome": row.outcome,
        "queries": row.queries,
        "perturbed": row.perturbed,
    }
