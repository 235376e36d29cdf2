"""Accuracy under attack, on which a detector compares with a defence that changes the victim."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from treated.data.examples import Label
from treated.evaluation.attacks import ScoredAttack
from treated.evaluation.results import ADAPTIVE, Result
from treated.evaluation.scoring import Scores
from treated.metrics import share


class Held(NamedTuple):
    """Whether a text escapes a wrong answer."""

    unguarded: bool
    withheld: bool  # a flagged text gets no answer
    repaired: bool  # a flagged text gets its repair's label

    def and_also(self, other: "Held") -> "Held":
        return Held(*map(min, self, other))


_LOST = Held(False, False, False)


def with_accuracies(
    result: Result, attack: ScoredAttack, attacks: Sequence[ScoredAttack]
) -> Result:
    name, adaptive = result.detector, attack.goal == ADAPTIVE
    if name not in attack.unattacked:
        return result
    own, worst = dict(_outcomes(attack, name)), worst_case(name, attack, attacks)
    figures = {
        prefix + ending: share([held[at] for held in outcomes.values()])
        for prefix, outcomes in (("attack_acc", own), ("worst_acc", worst))
        for at, ending in enumerate(("", "_withheld", "_repaired"))
        if at or not adaptive  # that search was not aimed at the bare classifier
    }
    return replace(result, **figures)  # type: ignore[arg-type]


def worst_case(
    detector: str, attack: ScoredAttack, attacks: Sequence[ScoredAttack]
) -> dict[str, Held]:
    """By id, for the texts that all `attacks` share. Only an adaptive attack's own row counts
    adaptive attacks, which often have fewer texts."""
    worst = dict(_outcomes(attack, detector))
    for other in attacks:
        if detector in other.unattacked and (attack.goal == ADAPTIVE or other.goal != ADAPTIVE):
            shared = ((text, held) for text, held in _outcomes(other, detector) if text in worst)
            worst = {text: held.and_also(worst[text]) for text, held in shared}
    return worst


def _outcomes(attack: ScoredAttack, detector: str) -> Iterator[tuple[str, Held]]:
    """The attacker sends the original or what the search found, whichever does more harm."""
    before, after = attack.unattacked[detector], attack.adversarial(detector)
    unfinished = ("error", "budget") if attack.goal == ADAPTIVE else ("error",)  # as in `lost`
    successes = enumerate(attack.caught(detector))
    for place, row in enumerate(attack.rows):
        held = _held(before, place, row.label, before.flagged[place])
        if row.outcome == "success":
            at, flagged = next(successes)
            held = held.and_also(_held(after, at, row.label, flagged))
        yield row.id, _LOST if row.outcome in unfinished else held


def _held(scores: Scores, at: int, truth: Label, flagged: bool) -> Held:
    accepted = scores.protect if truth in scores.protect else [truth]
    right, repair = scores.predicted[at] in accepted, scores.repairs[at]
    return Held(right, right or flagged, repair.label in accepted if flagged and repair else right)
