"""Does one detector do better than another on the same texts, or is the gap chance?"""

from collections.abc import Sequence

import numpy as np

from treated.errors import UserError
from treated.evaluation.results import Run
from treated.metrics import SIGNIFICANCE, Difference, paired_differences, rate_difference

WORST_CASES = ("worst_acc_withheld", "worst_acc_repaired")
FIGURES = ("tpr", "fpr", "f1", "auroc", *WORST_CASES)
_NAMES = ("detector", "attack", "goal")


def paired_test(
    run: Run, first: str, second: str, attack: str, goal: str = "flip"
) -> dict[str, Difference]:
    """For each of `FIGURES`: the first detector's minus the second's, and its p-value.

    An adaptive attack, or one with no success, has only its worst cases. Under `protect` no
    original can be flagged, so `fpr`, `f1` and `auroc` are left out.
    """
    table = run.results
    thresholds = table.set_index(["attack", "goal", "detector"]).threshold.to_dict()
    keys = [(attack, goal, name) for name in (first, second)]
    if absent := [key[-1] for key in keys if key not in thresholds]:
        known = "; ".join(", ".join(table[column].unique()) for column in _NAMES)
        raise UserError(
            f"{run.name} has no row of {absent[0]} on {attack} / {goal}. It has {known}."
        )
    found = {}
    if all(("adversarial", *key) in run.scores for key in keys):
        one, other = (
            (run.scores["original", *key], run.scores["adversarial", *key], thresholds[key])
            for key in keys
        )
        found = paired_differences(one, other)
        if run.config is None or run.config.get("protect"):
            found = {"tpr": found["tpr"]}
    for figure in WORST_CASES:
        held = [run.scores.get((figure, *key), ()) for key in keys]
        if len(held[0]) == len(held[1]) > 0:
            found[figure] = rate_difference(*map(np.asarray, held))
    return found


def significant(p_values: Sequence[float]) -> list[bool]:
    """By Holm's method, which holds the chance of any false mark among them to `SIGNIFICANCE`."""
    marks = [False] * len(p_values)
    for rank, at in enumerate(sorted(range(len(marks)), key=p_values.__getitem__)):
        if p_values[at] * (len(marks) - rank) > SIGNIFICANCE:
            break
        marks[at] = True
    return marks
