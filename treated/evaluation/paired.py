"""Does one detector do better than another on the same texts, or is the gap chance?"""

from collections.abc import Sequence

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

    The worst cases are over all the run's attacks. Under `protect` the attacks have no flaggable
    originals to pair with, so `fpr`, `f1` and `auroc` are left out.
    """
    table, sides = run.results, []
    for name in (first, second):
        if ("adversarial", attack, goal, name) not in run.scores:
            known = "; ".join(", ".join(table[key].unique()) for key in _NAMES)
            raise UserError(
                f"{run.name} has no scores of {name} on {attack} / {goal}. It has {known}."
            )
        own = table[(table.detector == name) & (table.attack == attack) & (table.goal == goal)]
        before, after = (run.scores[k, attack, goal, name] for k in ("original", "adversarial"))
        sides.append((before, after, float(own.threshold.iloc[0])))
    found = paired_differences(sides[0], sides[1])
    is_paired = run.config is not None and not run.config.get("protect")
    return (found if is_paired else {"tpr": found["tpr"]}) | {
        figure: rate_difference(run.scores[figure, first], run.scores[figure, second])
        for figure in WORST_CASES
        if len(run.scores.get((figure, first), ()))  # the attacks may share no text
    }


def significant(p_values: Sequence[float]) -> list[bool]:
    """By Holm's method, which holds the chance of any false mark among them to `SIGNIFICANCE`."""
    marks = [False] * len(p_values)
    for rank, at in enumerate(sorted(range(len(marks)), key=p_values.__getitem__)):
        if p_values[at] * (len(marks) - rank) > SIGNIFICANCE:
            break
        marks[at] = True
    return marks
