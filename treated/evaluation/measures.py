"""The figures of a `Result`, from attack rows and guards' verdicts."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, compress
from statistics import fmean

from treated.data.examples import Label
from treated.evaluation.attacks import ScoredAttack, lost_to_any, searches_of
from treated.evaluation.changes import Span
from treated.evaluation.results import ADAPTIVE, ClassResult, Result
from treated.evaluation.scoring import Scores
from treated.metrics import Estimate, detection, f1_of, posteriors, ratio, share

Votes = Sequence[Sequence[int]]


def clean_result(detector: str, truths: Sequence[Label], clean: Scores) -> Result:
    """The figures of a detector that no attack changes."""
    texts = list(zip(truths, clean.predicted, clean.repairs, strict=True))
    correct = [truth == label for truth, label, _ in texts]
    result = Result(
        detector=detector,
        clean_texts=len(texts),
        fpr_clean=share(list(compress(clean.flagged, clean.honest(truths)))),
        clean_acc=share(correct),
        detecting_acc=share(
            [right and not flagged for right, flagged in zip(correct, clean.flagged, strict=True)]
        ),
        repaired_clean_acc=share(
            [truth == (repair.label if repair else label) for truth, label, repair in texts]
        ),
        runner_up_clean_acc=share(
            [truth == (repair.runner_up if repair else label) for truth, label, repair in texts]
        ),
        seconds_per_text=clean.seconds / len(texts) if texts else None,
        p=_agreement(clean.votes or []),
        certified=_known_share(compress(clean.certified, correct)),
        threshold=clean.threshold,
        target_fpr=clean.target_fpr,
        variant=clean.variant,
        options=clean.options,
    )
    return _with_references(result, clean.votes) if clean.votes else result


def attack_result(
    on_clean: Result,
    clean: Scores,
    honest: Sequence[float],
    attack: ScoredAttack,
    attacks: Sequence[ScoredAttack],
    seed: int,
) -> Result:
    """A detector's clean result, with its figures under `attack`, which is one of `attacks`.

    `honest` holds its scores of the clean texts on which a flag is a false alarm.
    """
    through = share(attack.came_through(on_clean.detector))
    result = replace(_with_search(on_clean, attack), through=through)
    if attack.goal == ADAPTIVE:
        return _with_losses(result, attack, searches_of(attack.name, result.detector, attacks))
    result = _with_repair(_with_detection(result, clean, honest, attack, seed), attack, seed)
    if votes := attack.scores[result.detector].votes:
        result = _with_posteriors(_with_references(result, (clean.votes or []) + votes))
    return result


def with_certified(
    result: Result, attack: ScoredAttack, certified: Mapping[str, bool | None]
) -> Result:
    """`certified` covers the evaluated texts, which an imported attack need not have drawn on."""
    originals = [row.original for row in attack.attacked]
    known = all(text in certified for text in originals)
    return replace(result, certified=_known_share(map(certified.get, originals)) if known else None)


def _known_share(outcomes: Iterable[bool | None]) -> Estimate | None:
    return share([outcome for outcome in outcomes if outcome is not None])


def _with_search(result: Result, attack: ScoredAttack) -> Result:
    outcomes = [row.outcome for row in attack.attacked]
    return replace(
        result,
        attack=attack.name,
        goal=attack.goal,
        sampled=len(attack.rows),
        attacked=len(outcomes),
        successes=len(attack.successes),
        attack_success=share([outcome == "success" for outcome in outcomes]),
        budget_rows=outcomes.count("budget"),
        error_rows=outcomes.count("error"),
        mean_queries=fmean(row.queries for row in attack.attacked) if outcomes else None,
        stand_ins="; ".join(sentence.rstrip(".") for sentence in attack.substitutes),
    )


def _with_detection(
    result: Result, clean: Scores, honest: Sequence[float], attack: ScoredAttack, seed: int
) -> Result:
    adversarial = attack.adversarial(result.detector)
    others = [False] * (len(attack.rows) - len(attack.successes))
    result = replace(result, increased_acc=share(adversarial.flagged + others))
    negatives = attack.negatives(result.detector, honest)
    found = detection(negatives, adversarial.scores, adversarial.threshold, seed)
    if found is None:
        return result
    if clean.protect and result.fpr_clean:  # a few ranks would round the false alarms away
        found = found._replace(f1=f1_of(found.tpr, result.fpr_clean))
    return replace(
        result,
        tpr=found.tpr,
        fpr=result.fpr_clean if clean.protect else found.fpr,
        f1=found.f1,
        auroc=found.auroc,
        tpr_at_1=found.tpr_at.get(1),
        tpr_at_5=found.tpr_at.get(5),
        tpr_at_10=found.tpr_at.get(10),
        q=_agreement(adversarial.votes or []),
    )


def _with_repair(result: Result, attack: ScoredAttack, seed: int) -> Result:
    repairs = attack.adversarial(result.detector).repairs
    caught = {at: repair for at, repair in enumerate(repairs) if repair}
    result = replace(
        result,
        repaired_acc=share([caught[at].label == attack.successes[at].label for at in caught]),
        runner_up_acc=share([caught[at].runner_up == attack.successes[at].label for at in caught]),
    )
    suspects = [repair.suspects for repair in caught.values()]
    if not any(suspects):
        return result
    changed = [attack.changed_words[at] for at in caught]
    return replace(
        result,
        suspect_precision=_overlap_share(suspects, changed, seed),
        suspect_recall=_overlap_share(changed, suspects, seed),
    )


def _with_losses(
    result: Result, adaptive: ScoredAttack, searches: Sequence[ScoredAttack]
) -> Result:
    """Any search of the recipe that gets past the guard, or does not finish, loses the text."""
    ids = [row.id for row in adaptive.attacked]
    lost = lost_to_any(searches, result.detector)
    complete = {
        search.goal: search for search in searches if {row.id for row in search.rows} >= set(ids)
    }
    if "flip" in complete:
        flipped = {row.id for row in complete["flip"].successes}
        result = replace(result, undefended_success=share([text in flipped for text in ids]))
    return replace(
        result, lost=share([text in lost for text in ids]), lost_goals=", ".join(complete)
    )


def _with_posteriors(result: Result) -> Result:
    if not (result.p and result.q):
        return result
    agree, disagree = posteriors(result.p.value, result.q.value)
    return replace(result, posterior_agree=float(agree), posterior_disagree=float(disagree))


def _with_references(result: Result, votes: Votes) -> Result:
    records = list(zip(*votes, strict=True))
    return replace(result, references=len(records), distinct_references=len(set(records)))


def _agreement(votes: Votes) -> Estimate | None:
    return share([len(set(cast)) == 1 for cast in votes])


def _overlap_share(
    spans: Sequence[Sequence[Span]], others: Sequence[Sequence[Span]], seed: int
) -> Estimate | None:
    """Both hold the spans of each text."""
    return ratio(list(map(_overlapping, spans, others)), list(map(len, spans)), seed)


def _overlapping(spans: Sequence[Span], others: Sequence[Span]) -> int:
    """How many of `spans` share a character with one of `others`."""
    starts = sorted(start for start, _ in others)
    # reach[k] is the furthest end among the k that start first.
    reach = list(accumulate((end for _, end in sorted(others)), max, initial=0))
    return sum(reach[bisect_left(starts, end)] > start for start, end in spans)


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
