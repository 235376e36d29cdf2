"""A run's check on a proof: no attack within the covered changes gets a certified text through.

Whether an attack stayed within them is decided here from the lexicons themselves, without the
proof's words or tables, so that a fault in those cannot hide itself.
"""

import re
import string
from collections.abc import Callable, Collection, Iterator

from treated.data import lexicons
from treated.data.attack_rows import AttackRow
from treated.detectors.base import Proof
from treated.detectors.combined.certified.changes import STOP_WORDS
from treated.errors import UserError
from treated.evaluation.attacks import ScoredAttack

# These recipes do nothing but swap words for entries of one resource.
_SWAPPING_RECIPES = ("pwws", "genetic", "textfooler")
_CHANGE_OF_RESOURCE = {
    "wordnet": "wordnet",
    "counterfitted": "counterfitted",
    "counterfitted-genetic": "counterfitted",
}
_PUNCTUATION = string.punctuation.replace("`", "")  # to TextAttack, the backtick is a letter
_PLAIN_WORD = re.compile(r"[A-Za-z0-9]+(?:['-][A-Za-z0-9]+)*")


def check_proof(
    attack: ScoredAttack, detector: str, resources: Collection[str], proof: Callable[[], Proof]
) -> None:
    """`resources` are those that the attack read. `proof` is called only if a text got through."""
    lost = list(_certified_yet_lost(attack, detector))
    if not lost:
        return
    covered = proof()
    drawn_on = {_CHANGE_OF_RESOURCE.get(name) for name in resources}
    by_recipe = attack.name in _SWAPPING_RECIPES and drawn_on.intersection(covered.changes)
    for row in lost:
        if by_recipe or is_covered(row.original, row.perturbed, covered):
            raise UserError(
                f"The proof of {detector} is broken: it certified the text {row.id}, and "
                f"{attack.name} ({attack.goal}) got that text past the guard within the covered "
                f"changes ({', '.join(covered.changes)}). This is a fault in the detector, so the "
                "run has no results. Report it with the attack's file."
            )


def _certified_yet_lost(attack: ScoredAttack, detector: str) -> Iterator[AttackRow]:
    before, after = attack.original(detector), attack.adversarial(detector)
    for at, certified in enumerate(before.certified):
        label = after.predicted[at]
        escaped = label != before.predicted[at] and label not in after.protect
        if certified and escaped and not after.flagged[at]:
            yield attack.successes[at]


def is_covered(original: str, perturbed: str, proof: Proof) -> bool:
    """Whether the change is plainly within the proof, judged on what lies between spaces."""
    before, after = original.split(), perturbed.split()
    if "insertion" not in proof.changes and len(before) != len(after):
        return False
    remaining = iter(after)
    return all(any(_may_become(old, new, proof) for new in remaining) for old in before)


def _may_become(old: str, new: str, proof: Proof) -> bool:
    if old == new:
        return True
    old, new = old.strip(_PUNCTUATION), new.strip(_PUNCTUATION)
    if not (_PLAIN_WORD.fullmatch(old) and _PLAIN_WORD.fullmatch(new)):
        return False
    if old in STOP_WORDS and "stopwords" not in proof.changes:
        return old == new
    if "unknown" in proof.changes and not {new.lower(), new.capitalize()} & proof.vocabulary:
        return True
    offered = list(lexicons.wordnet_synonyms(old)) if "wordnet" in proof.changes else []
    if "counterfitted" in proof.changes:
        for table in ("counterfitted", "counterfitted-genetic"):
            offered += lexicons.neighbour_table(table).get(old.lower(), [])
    return old == new or new.lower() in {entry.strip(_PUNCTUATION).lower() for entry in offered}
