"""The figures of each class, which an average over a rare and a common class would hide."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from treated.data.examples import Label
from treated.evaluation.attacks import ScoredAttack, lost_to_any, searches_of
from treated.evaluation.results import ADAPTIVE, ClassResult
from treated.evaluation.scoring import Scores
from treated.metrics import share


def clean_classes(detector: str, truths: Sequence[Label], clean: Scores) -> list[ClassResult]:
    """A row for each of the victim's labels, with the figures that no attack changes."""
    pairs = zip(truths, clean.predicted, strict=True)
    correct = _by_label((truth, truth == predicted) for truth, predicted in pairs)
    flagged = _by_label(compress(zip(truths, clean.flagged, strict=True), clean.honest(truths)))
    return [
        ClassResult(
            detector=detector,
            label=label,
            clean_texts=len(correct[label]),
            correct=sum(correct[label]),
            clean_acc=share(correct[label]),
            false_alarms=sum(flagged[label]),
            flaggable=len(flagged[label]) if clean.protect else None,
            fpr_clean=share(flagged[label]),
        )
        for label in map(str, clean.labels)
    ]


def attack_classes(
    on_clean: Sequence[ClassResult], attack: ScoredAttack, attacks: Sequence[ScoredAttack]
) -> list[ClassResult]:
    """One detector's clean rows, with their figures under `attack`, which is one of `attacks`."""
    detector = on_clean[0].detector
    succeeded = _by_label((row.label, row.outcome == "success") for row in attack.attacked)
    rows = [
        replace(
            row,
            attack=attack.name,
            goal=attack.goal,
            attacked=len(succeeded[row.label]),
            successes=sum(succeeded[row.label]),
            attack_success=share(succeeded[row.label]),
        )
        for row in on_clean
    ]
    if attack.goal == ADAPTIVE:
        ids = lost_to_any(searches_of(attack.name, detector, attacks), detector)
        lost = _by_label((row.label, row.id in ids) for row in attack.attacked)
        return [
            replace(row, lost_texts=sum(lost[row.label]), lost=share(lost[row.label]))
            for row in rows
        ]
    labels = [row.label for row in attack.successes]
    caught = _by_label(zip(labels, attack.adversarial(detector).flagged, strict=True))
    return [
        replace(row, caught=sum(caught[row.label]), tpr=share(caught[row.label])) for row in rows
    ]


def _by_label(outcomes: Iterable[tuple[Label, bool]]) -> defaultdict[str, list[bool]]:
    groups = defaultdict(list)
    for label, outcome in outcomes:
        groups[str(label)].append(outcome)
    return groups
