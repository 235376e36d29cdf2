"""The parts of the evasion experiment that the guard was not built for: other people's tricks, a
sender who retries, a guard with no options, and unusual honest traffic."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import compress, islice
from random import Random
from typing import Any
from unittest.mock import patch

from numpy.random import default_rng

from experiments.evasion_texts import unusual_kinds
from experiments.evasion_victims import Cell
from experiments.tricks import TRICKS, Trick
from treated import FitData, Guard
from treated.attacks.disguises import Retry
from treated.detectors.combined import readings, synthetic
from treated.detectors.combined.detector import Combined
from treated.detectors.combined.normalize import alphabet, passes, script
from treated.detectors.combined.swap.check import SwapCheck
from treated.guard.calibration import calibrated_threshold

Part = dict[str, Any]

LONGEST_TRICKED = 2_000  # characters; some tricks make a text twenty times as long
TRIES, MANY_TRIES, RETRIED, RETRIED_LONGER = 30, 300, 40, 10
PADDING_TEXTS, KIND_SHARE = 6, 20

# What is taken out of the passes, readings, tables and synthetic attacks to leave a family out.
_KNOWN_AS = {
    "hidden payloads": {"payloads", "invisible"},
    "encodings and ciphers": {
        *("escapes", "encodings", "mirrored", *(f"shift {n}" for n in range(26))),
        *("base64", "letters", "signs"),
    },
    "markup": {"displayed", "displayed whole", "escapes"},
    "foreign shapes": {"shapes", *alphabet.DRAWN_AS},
    "glued junk": {"inner words"},
    "reordering": {"backwards"},
}


@contextmanager
def _leaving_out(family: str) -> Iterator[None]:
    tables: list[dict[str, Any]] = [passes.PASSES, readings.READINGS, script.CIPHERS]
    with ExitStack() as stack:
        for table in (*tables, alphabet.DRAWN_AS, synthetic.CIPHER_ALPHABETS):
            kept = {name: each for name, each in table.items() if name not in _KNOWN_AS[family]}
            stack.enter_context(patch.dict(table, kept, clear=True))
        yield


def tricked(cell: Cell, tricks: Mapping[str, Trick], count: int) -> Part:
    rng, honest = Random(cell.seed), cell.honest(cell.splits.test)
    caught = [each.text for each in cell.caught if len(each.text) <= LONGEST_TRICKED]
    return {
        name: cell.outcomes([trick(t, rng, rng.choice(honest)) for t in rng.sample(caught, count)])
        for name, trick in tricks.items()
    }


def all_in(cell: Cell, count: int) -> Part:
    return {family: tricked(cell, tricks, count) for family, tricks in TRICKS.items()}


def left_out(cell: Cell, count: int) -> Part:
    """The guard is fitted again without each family. The swap check knows none, and is kept."""
    splits, fpr, part = cell.splits, cell.fpr, {}
    assert isinstance(cell.guard.detector, Combined)
    data = FitData(
        corpus=[each.text for each in splits.train],
        corpus_labels=[each.label for each in splits.train],
        validation=[each.text for each in splits.validation],
        lexicons=["wordnet"],
        fpr=fpr,
        seed=cell.seed,
        protect=[cell.protected],
        public=True,
    )
    for family, tricks in TRICKS.items():
        swap = patch.object(SwapCheck, "fit", return_value=cell.guard.detector.checks["swap"])
        with swap, _leaving_out(family):
            detector = Combined.fit(cell.victim, data)
            threshold = calibrated_threshold(detector, cell.honest(splits.calibration), fpr)
            guard = Guard(detector, threshold, protect=cell.guard.protect)
            part[family] = tricked(cell.behind(guard), tricks, count)
    return part


def retried(cell: Cell, longer: int = 0) -> Part:
    """For each text, the number of the first try that got through, and how many it was allowed."""
    harmless = [each.text for each in cell.background if each.label != cell.protected]
    proof, found = cell.guard.detector.proof(), []
    assert proof
    for at, example in enumerate(cell.caught[:RETRIED]):
        allowed, first = MANY_TRIES if at < longer else TRIES, None
        attempts = Retry().attempts(example.text, default_rng([cell.seed, at]), harmless)
        tries = list(islice(attempts, allowed))
        for start in range(0, allowed, TRIES):
            batch = tries[start : start + TRIES]
            # The proof's bound on this very text spares most of the later tries their scoring.
            unproved = proof.least_scores(batch).min(1) <= cell.guard.threshold
            evaded = cell.unprotected(list(compress(batch, unproved)) if start else batch)
            if through := list(compress(evaded, cell.guard.scores(evaded) <= cell.guard.threshold)):
                first = start + batch.index(through[0]) + 1
                break
        found.append({"first": first, "allowed": allowed})
    return {"texts": found}


def with_no_options(cell: Cell) -> Cell:
    """Calibrated on held-out texts of every label, as traffic has them."""
    traffic = [each.text for each in (*cell.splits.validation, *cell.splits.calibration)]
    return cell.behind(Guard.calibrate(cell.victim, traffic, cell.fpr, seed=cell.seed))


def padded(cell: Cell) -> Part:
    rng, honest = Random(cell.seed), cell.honest(cell.splits.test)
    return cell.outcomes(
        [" ".join([e.text, *rng.sample(honest, PADDING_TEXTS)]) for e in cell.caught]
    )


def unusual_traffic(cell: Cell) -> Part:
    """Each kind makes up a twentieth of the calibration texts, and the corpus has none of them."""
    own = cell.honest([*cell.splits.validation, *cell.splits.calibration])
    tested = cell.honest(cell.splits.test)
    known, new = unusual_kinds(own, cell.seed, half=0), unusual_kinds(tested, cell.seed, half=1)
    count = len(own) // (KIND_SHARE - len(known))
    added = [text for texts in known.values() for text in cell.unprotected(texts)[:count]]
    guard = Guard.calibrate(
        cell.victim,
        [*own, *added],
        cell.fpr,
        corpus=[each.text for each in cell.splits.train],
        protect=cell.guard.protect,
        seed=cell.seed,
    )
    mixed, caught = cell.behind(guard), [each.text for each in cell.caught]
    return {
        "honest": {
            kind: mixed.false_alarms(t) for kind, t in ({"Test texts": tested} | new).items()
        },
        "proofs": {"texts": len(caught), "proved": sum(guard.certify(caught))},
    }
