"""Warnings that an evaluation may mislead: at most one of each kind, however many rows share it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from scipy.stats import betabinom, norm

from treated.data.examples import Label
from treated.evaluation.results import ADAPTIVE, NO_ATTACK, Result, by_attack, by_detector
from treated.metrics import F1_OF_FLAGGING_EVERYTHING

# A victim that keeps over this share of the majority rule's errors is barely better than the rule.
BARELY_BETTER = 0.9
_CLASSES_LISTED = 5


def victim_warnings(truths: Sequence[Label], predicted: Sequence[Label]) -> list[str]:
    """From the true and the predicted label of each clean text. Empty if all is well."""
    sizes, total = Counter(truths), len(truths)
    if not total:
        return []
    errors = sum(truth != label for truth, label in zip(truths, predicted, strict=True))
    majority, size = sizes.most_common(1)[0]
    warnings = []
    if size == total:
        warnings.append(
            f"Every evaluated text is “{majority}”, so nothing shows that the victim is better "
            "than always giving that answer."
        )
    elif errors > BARELY_BETTER * (total - size):
        warnings.append(
            f"The victim is {'no' if errors >= total - size else 'barely'} better than the "
            f"majority class: its accuracy is {1 - errors / total:.1%}, and always answering "
            f"“{majority}” scores {size / total:.1%}."
        )
    given = set(predicted)
    never = [
        f"“{label}” ({n:,} of {total:,} texts)"
        for label, n in sizes.most_common()
        if label not in given
    ]
    if never:
        more = f" and {len(never) - _CLASSES_LISTED} more" if len(never) > _CLASSES_LISTED else ""
        warnings.append(f"The victim never predicts {', '.join(never[:_CLASSES_LISTED])}{more}.")
    return warnings


BASELINE = "confidence"
FEW_SUCCESSES = 100
UNFINISHED_SHARE = 0.05
CHANCE = 0.025  # that a sound threshold flags as many texts
RANKS_WELL = 0.65  # an AUROC
PROMISE_KEPT = 0.5  # the least share of the F1 that an AUROC promises
_LISTED = 6
_BELOW_EVERYTHING = f"F1 is below the {100 * F1_OF_FLAGGING_EVERYTHING:.1f} of flagging everything"
_NO_BETTER = f"No better than the victim's own {BASELINE}, in F1 or in AUROC"


def find_warnings(
    rows: Sequence[Result], calibration_texts: float | None = None, tested: int | None = None
) -> list[str]:
    """Under `protect`, false alarms are counted on only `tested` of the clean texts."""
    broken = _broken_bounds(rows, calibration_texts, tested) if calibration_texts else {}
    findings = {
        f"Few successful attacks (under {FEW_SUCCESSES}) make the detection figures "
        "uncertain": _few_successes(rows),
        "Searches ran out of their query or time budget, so these attacks look weaker than they "
        "are": _unfinished(rows, lambda row: row.budget_rows, UNFINISHED_SHARE),
        "Searches ended in an error, which the attack's file records": _unfinished(
            rows, lambda row: row.error_rows, 0
        ),
        "Identical references, which gave the same label to every text, add nothing to the "
        "vote": _identical_references(rows),
        "More clean texts are flagged than detect.fpr and chance allow, so the calibration texts "
        "are unlike the evaluated ones": list(broken.values()),
        "The false-positive rate is far from its target, so the calibration texts are too few or "
        "unlike the evaluated ones": _missed_targets([r for r in rows if r.detector not in broken]),
        _BELOW_EVERYTHING: _where(rows, [row for row in rows if _below_flagging_everything(row)]),
        "F1 is far below what the AUROC promises, so clean texts crowd the highest scores. "
        "Check the detector and its threshold": _where(
            rows, [row for row in rows if _f1_belies_auroc(row)]
        ),
        _NO_BETTER: _where(rows, _no_better_than_baseline(rows)),
    }
    return [f"{problem}: {_listing(cases)}." for problem, cases in findings.items() if cases]


def doubts(warnings: Sequence[str]) -> dict[str, str]:
    """The warnings by kind, but for those that only say that a detector is weak."""
    kinds = {warning.partition(": ")[0]: warning for warning in warnings}
    return {
        kind: text for kind, text in kinds.items() if kind not in (_BELOW_EVERYTHING, _NO_BETTER)
    }


def _searches(rows: Sequence[Result]) -> dict[str, Result]:
    """A row for each attack that was run; an adaptive one is run once for each detector."""
    return {
        row.title + (f" on {row.detector}" if row.goal == ADAPTIVE else ""): row
        for row in rows
        if row.goal != NO_ATTACK
    }


def _few_successes(rows: Sequence[Result]) -> list[str]:
    # Against an adaptive attack few successes are the aim, and no detection figure rests on them.
    return [
        f"{title} ({row.successes})"
        for title, row in _searches(rows).items()
        if row.goal != ADAPTIVE and (row.successes or 0) < FEW_SUCCESSES
    ]


def _unfinished(
    rows: Sequence[Result], count: Callable[[Result], int | None], tolerated: float
) -> list[str]:
    return [
        f"{title} ({count(row)} of {row.attacked} texts)"
        for title, row in _searches(rows).items()
        if row.attacked and (count(row) or 0) > tolerated * row.attacked
    ]


def _identical_references(rows: Sequence[Result]) -> list[str]:
    cases = []
    for detector, own in by_detector(rows).items():
        if count := own[0].references:
            distinct = max(row.distinct_references or 0 for row in own)
            if distinct < count:
                cases.append(f"{detector} ({distinct} distinct of {count})")
    return cases


def _broken_bounds(
    rows: Sequence[Result], calibration_texts: float, tested: int | None
) -> dict[str, str]:
    """If n calibration texts leave k ranks above the threshold, its true rate is Beta(k, n+1-k)."""
    cases = {}
    for detector, (row, *_) in by_detector(rows).items():
        if row.target_fpr is None or row.fpr_clean is None:
            continue
        gaps, count = calibration_texts + 1, tested or row.clean_texts
        ranks, measured = row.target_fpr * gaps, row.fpr_clean.value
        if betabinom(count, ranks, gaps - ranks).sf(round(measured * count) - 1) < CHANCE:
            cases[detector] = f"{detector} ({measured:.1%} for a bound of {row.target_fpr:.1%})"
    return cases


def _missed_targets(rows: Sequence[Result]) -> list[str]:
    cases = []
    for detector, (row, *_) in by_detector(rows).items():
        if row.target_fpr is None or row.fpr_clean is None:
            continue
        target, measured = row.target_fpr, row.fpr_clean.value
        chance = 2 * math.sqrt(target * (1 - target) / row.clean_texts)
        if abs(measured - target) > max(target / 2, chance):
            cases.append(f"{detector} ({measured:.1%} for a target of {target:.1%})")
    return cases


def _below_flagging_everything(row: Result) -> bool:
    return row.f1 is not None and row.f1.value < F1_OF_FLAGGING_EVERYTHING


def _f1_belies_auroc(row: Result) -> bool:
    """Each interval's kinder end is taken, so a small sample cannot raise this by chance."""
    if not (row.f1 and row.auroc and row.target_fpr) or row.auroc.low < RANKS_WELL:
        return False
    # The TPR of clean and attacked scores that are normal, with one variance and this AUROC.
    tpr = norm.cdf(math.sqrt(2) * norm.ppf(row.auroc.low) + norm.ppf(row.target_fpr))
    return bool(row.f1.high < PROMISE_KEPT * 2 * tpr / (1 + tpr + row.target_fpr))


def _no_better_than_baseline(rows: Sequence[Result]) -> list[Result]:
    return [
        row
        for group in by_attack(rows).values()
        for baseline in group
        if baseline.detector == BASELINE and baseline.f1 and baseline.auroc
        for row in group
        if row is not baseline and row.f1 and row.auroc
        if row.f1.value <= baseline.f1.value and row.auroc.value <= baseline.auroc.value
    ]


def _where(rows: Sequence[Result], affected: Sequence[Result]) -> list[str]:
    """Name the detectors, together where the same attacks affect them."""
    scored = [row for row in rows if row.f1 is not None]
    sharing: dict[str, list[str]] = {}
    for detector, own in by_detector(affected).items():
        sharing.setdefault(_attacks(own, scored), []).append(detector)
    return [f"{', '.join(detectors)} ({attacks})" for attacks, detectors in sharing.items()]


def _attacks(own: Sequence[Result], scored: Sequence[Result]) -> str:
    titles, every = by_attack(own), by_attack(scored)
    if len(titles) <= 2 and (len(every) == 1 or len(titles) < len(every)):
        return ", ".join(titles)
    if len(titles) == len(every):
        return "every attack"
    goal = own[0].goal
    if titles.keys() == by_attack(row for row in scored if row.goal == goal).keys():
        return f"every {goal} attack"
    return f"{len(titles)} of {len(every)} attacks"


def _listing(cases: Sequence[str]) -> str:
    if len(cases) <= _LISTED + 1:
        return "; ".join(cases)
    return f"{'; '.join(cases[:_LISTED])}; and {len(cases) - _LISTED} more"
