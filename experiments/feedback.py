"""What `recalibrate` costs, and what ten examples teach it. See docs/results.md.

Examples are made from validation texts, and each figure is of test texts.
"""

import gzip
import json
import random
import time
from collections.abc import Sequence
from functools import partial
from string import ascii_uppercase, digits
from typing import Any

from numpy.random import default_rng

from experiments.documents import update_documents
from experiments.evasion_texts import unusual_kinds
from experiments.evasion_victims import Cell, open_cell
from experiments.jobs import keep_part
from experiments.tables.feedback import CONFIGS, KEPT
from treated import Guard
from treated.attacks.disguises import Retry
from treated.data.resources import data_root

EXAMPLES, TEXTS, DISGUISED = 10, 200, 200
OFTEN = 0.1  # the flagged share of a kind, below which there is nothing to teach


def _code(rng: random.Random) -> str:
    return "-".join("".join(rng.choices(ascii_uppercase + digits, k=5)) for _ in range(4))


def _kinds(own: Sequence[str], half: int) -> dict[str, list[str]]:
    rng = random.Random(half)
    orders = [f"{text} Order {_code(rng)}" for text in rng.sample(own, min(len(own), TEXTS))]
    return {"Order codes": orders} | unusual_kinds(own, 0, half)


def _other_spam(part: str) -> list[str]:
    """Comments under videos: real spam, of a kind that no filter here has met."""
    root = data_root()
    if not (root and (path := root / "youtube_spam" / f"{part}.jsonl.gz").exists()):
        return []
    rows = list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))
    random.Random(0).shuffle(rows)
    return [row["text"] for row in rows if str(row["label"]) in ("1", "spam")]


def _flagged(cell: Cell, texts: Sequence[str], wanted: bool = True) -> list[str]:
    texts = cell.unprotected(texts)
    return [t for t, own in zip(texts, cell.guard(texts), strict=True) if own.flagged == wanted]


def measure(config: str) -> dict[str, Any]:
    cell = open_cell(config, "tfidf", 0)
    splits, rng, chance = cell.splits, default_rng(0), random.Random(0)
    clean, tested = cell.honest(splits.calibration), cell.honest(splits.test)
    corpus, started = [each.text for each in splits.train], time.process_time()
    guard = Guard.calibrate(cell.victim, clean, cell.fpr, corpus=corpus, protect=cell.guard.protect)
    fit_seconds, before = time.process_time() - started, cell.behind(guard)
    caught = [each.text for each in cell.caught]
    disguised = [Retry().apply(text, rng, tested) for text in chance.choices(caught, k=DISGUISED)]
    # As if the sender had learnt what is allowed.
    sent = {"disguised": disguised, "with_code": [f"{t} Order {_code(chance)}" for t in disguised]}

    def figures(own: Cell) -> dict[str, Any]:
        return {name: own.outcomes(texts) for name, texts in sent.items()} | {
            "honest": own.outcomes(tested),
            "proved": {"texts": len(caught), "proved": sum(own.guard.certify(caught))},
        }

    def taught(kind: Sequence[str], **feedback: Any) -> dict[str, Any]:
        started = time.process_time()
        after = cell.behind(guard.recalibrate(clean, **feedback))
        seconds = time.process_time() - started
        return {
            "seconds": seconds,
            "before": untaught | {"kind": before.outcomes(kind)},
            "after": figures(after) | {"kind": after.outcomes(kind)},
        }

    known, new = _kinds(cell.honest(splits.validation), 0), _kinds(tested, 1)
    untaught, missed = figures(before), {}
    harmless = {"Nothing": taught(tested)}  # a new threshold alone moves the figures too
    for name, texts in known.items():
        if len(alarms := _flagged(before, texts)) >= max(EXAMPLES, OFTEN * len(texts)):
            harmless[name] = taught(new[name], harmless=alarms[:EXAMPLES])
    if config == "sms-spam" and (spam := _other_spam("train")):
        examples = _flagged(before, spam, wanted=False)[:EXAMPLES]
        missed["YouTube spam"] = taught(_other_spam("test"), missed=examples)
    return {"fit_seconds": fit_seconds, "harmless": harmless, "missed": missed}


def main() -> None:
    for config in CONFIGS:
        keep_part(KEPT / f"{config}.json", partial(measure, config))


if __name__ == "__main__":
    main()
    update_documents()
