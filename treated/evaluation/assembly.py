"""From the scores of clean and attacked texts to a `Run`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from treated.data.examples import Example, Label
from treated.data.labels import listed
from treated.errors import UserError
from treated.evaluation.accuracy import with_accuracies, worst_case
from treated.evaluation.attacks import ScoredAttack
from treated.evaluation.measures import (
    attack_classes,
    attack_result,
    clean_classes,
    clean_result,
    with_certified,
)
from treated.evaluation.results import (
    ADAPTIVE,
    AttackExample,
    ClassResult,
    ExampleVerdict,
    Result,
    Run,
    to_table,
)
from treated.evaluation.scoring import Scores
from treated.evaluation.soundness import find_warnings, victim_warnings
from treated.metrics import Floats

EXAMPLES_PER_ATTACK = 40
CLEAN_SCORES_KEPT = 1000


def build_run(
    *,
    name: str,
    examples: Sequence[Example],
    clean: Mapping[str, Scores],
    attacks: Sequence[ScoredAttack],
    guard: str | None = None,
    unavailable: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    provenance: Mapping[str, Any] | None = None,
    seed: int = 0,
    calibration_texts: int | None = None,
) -> Run:
    """`clean` holds each detector's scores of `examples`, or of a prefix of them."""
    _check_names(attacks)
    truths = {
        detector: [own.labels[example.label] for example in examples[: len(own.scores)]]
        for detector, own in clean.items()
    }
    overall = {name: clean_result(name, truths[name], own) for name, own in clean.items()}
    by_class = {name: clean_classes(name, truths[name], own) for name, own in clean.items()}
    honest = {
        name: list(compress(own.scores, own.honest(truths[name]))) for name, own in clean.items()
    }
    texts = [example.text for example in examples]
    certified = {name: dict(zip(texts, own.certified, strict=False)) for name, own in clean.items()}
    rows, classes = [], []
    for attack in attacks:
        for detector in attack.scores:
            row = attack_result(
                overall[detector], clean[detector], honest[detector], attack, attacks, seed
            )
            row = with_accuracies(row, attack, attacks)
            rows.append(with_certified(row, attack, certified[detector]))
            classes += attack_classes(by_class[detector], attack, attacks)
    if not rows:
        rows, classes = list(overall.values()), [row for own in by_class.values() for row in own]
    fullest = max(clean, key=lambda detector: len(truths[detector]))
    about_victim = victim_warnings(truths[fullest], clean[fullest].predicted)
    unprotected = sum(truth not in clean[fullest].protect for truth in truths[fullest])
    tested = len(honest[fullest])
    # The victim gives a protected label to about as many of the honest calibration texts.
    counted = calibration_texts and calibration_texts * tested / max(unprotected, 1)
    return Run(
        name=name,
        guard=guard,
        results=to_table(Result, rows),
        classes=to_table(ClassResult, classes),
        scores=_kept_scores(clean, truths, honest, attacks),
        examples=[example for attack in attacks for example in _examples(attack)],
        victim_warnings=about_victim,
        warnings=[*about_victim, *find_warnings(rows, counted, tested)],
        notes=[
            *notes,
            *_protect_notes(clean, truths, guard if guard and guard in clean else fullest),
            *_proof_notes(clean),
        ],
        unavailable=dict(unavailable or {}),
        provenance=dict(provenance or {}),
    )


def _protect_notes(
    clean: Mapping[str, Scores], truths: Mapping[str, Sequence[Label]], guard: str
) -> list[str]:
    own = clean[guard]
    if not own.protect:
        return []
    honest = own.honest(truths[guard])
    missed = [
        flaggable and not counts for flaggable, counts in zip(own.flaggable, honest, strict=True)
    ]
    return [
        f"The guards protect {listed(own.protect)}: only such texts are attacked, and false alarms "
        f"are a share of the {sum(honest):,} honest texts that got another label. Unattacked, the "
        f"victim misses {sum(missed):,} protected texts, and {guard} flags "
        f"{sum(compress(own.flagged, missed)):,} of them."
    ]


def _proof_notes(clean: Mapping[str, Scores]) -> list[str]:
    return [
        f"The proofs of {name} cover these changes: {', '.join(own.covered)}."
        for name, own in clean.items()
        if own.covered
    ]


def _check_names(attacks: Sequence[ScoredAttack]) -> None:
    rows = Counter((attack.name, attack.goal, name) for attack in attacks for name in attack.scores)
    for (name, _, _), count in rows.items():
        if count > 1:
            raise UserError(
                f"Two attacks are both called {name!r}. "
                "Rename the attack file, or list each recipe once."
            )


def _kept_scores(
    clean: Mapping[str, Scores],
    truths: Mapping[str, Sequence[Label]],
    honest: Mapping[str, Sequence[float]],
    attacks: Sequence[ScoredAttack],
) -> dict[tuple[str, ...], Floats]:
    kept: dict[tuple[str, ...], Floats] = {}
    for detector, scored in clean.items():
        kept["clean", detector] = _evenly_ranked(honest[detector])
        texts = zip(scored.proved, scored.predicted, truths[detector], strict=False)
        if proved := [
            least for least, label, truth in texts if least is not None and label == truth
        ]:
            kept["proved", detector] = _evenly_ranked(proved)
    for attack in attacks:
        for detector in attack.scores:
            row = (attack.name, attack.goal, detector)
            if attack.goal != ADAPTIVE and attack.successes:
                negatives = attack.negatives(detector, honest[detector])
                kept["original", *row] = np.array(negatives, float)
                kept["adversarial", *row] = np.array(attack.adversarial(detector).scores, float)
            if detector in attack.unattacked:
                held = worst_case(detector, attack, attacks).values()
                kept["worst_acc_withheld", *row] = np.array([one.withheld for one in held], float)
                kept["worst_acc_repaired", *row] = np.array([one.repaired for one in held], float)
    return kept


def _evenly_ranked(scores: Sequence[float]) -> Floats:
    """Evenly spaced ranks keep the shape of a large set."""
    ranked = np.sort(np.array(scores, dtype=float))
    count = min(len(ranked), CLEAN_SCORES_KEPT)
    return ranked[np.linspace(0, len(ranked) - 1, count).round().astype(int)]


def _examples(attack: ScoredAttack) -> list[AttackExample]:
    """The first successes of the sample, so that nothing is picked for how it looks."""
    if not attack.scores:
        return []
    halves = {name: (attack.original(name), attack.adversarial(name)) for name in attack.scores}
    predicted = attack.adversarial(next(iter(attack.scores))).predicted
    return [
        AttackExample(
            attack=attack.name,
            goal=attack.goal,
            id=row.id,
            label=row.label,
            predicted=predicted[at],
            original=row.original,
            perturbed=row.perturbed,
            queries=row.queries,
            verdicts={detector: _verdict(*scores, at) for detector, scores in halves.items()},
        )
        for at, row in enumerate(attack.successes[:EXAMPLES_PER_ATTACK])
    ]


def _verdict(original: Scores, adversarial: Scores, at: int) -> ExampleVerdict:
    votes, repair = adversarial.votes, adversarial.repairs[at]
    return ExampleVerdict(
        score=adversarial.scores[at],
        flagged=adversarial.flagged[at],
        original_flagged=original.flagged[at],
        votes=[adversarial.labels[vote] for vote in votes[at]] if votes else None,
        repaired=repair.label if repair else None,
    )
