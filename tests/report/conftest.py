import numpy as np
import pytest

from treated.data.attack_files import AttackRow
from treated.data.examples import Example
from treated.evaluation.assembly import build_run
from treated.evaluation.attacks import ScoredAttack
from treated.evaluation.scoring import RepairedLabel, Scores

LABELS = ["negative", "positive"]
FILLER = "The plot moves along, and the cast does what it can with the script. " * 4


def drawn_scores(generator, shifts, truths, votes, variant):
    """Scores as `score_texts` gives them; a text whose scores are shifted is an attack."""
    scores = generator.normal(shifts)
    predicted = [truth ^ (shift > 0) for truth, shift in zip(truths, shifts, strict=True)]
    flagged = (scores > 1.28).tolist()
    ballots = [[label] * 3 for label in predicted]
    for at in np.flatnonzero(flagged):
        ballots[at][at % 3] ^= 1
    return Scores(
        labels=LABELS,
        threshold=0.0 if votes else 1.28,
        target_fpr=None if votes else 0.1,
        variant=variant,
        seconds=0.002 * len(scores),
        predicted=[LABELS[label] for label in predicted],
        scores=[flag / 3 for flag in flagged] if votes else scores.tolist(),
        flagged=flagged,
        repairs=[
            RepairedLabel(LABELS[1 - label], LABELS[1 - label], [] if votes else [(2, 6)])
            if flag
            else None
            for label, flag in zip(predicted, flagged, strict=True)
        ],
        votes=ballots if votes else None,
    )


def synthetic_run(
    name="toy",
    detectors=("treated", "confidence", "combined"),
    attacks=(("pwws", "flip"), ("genetic", "confident"), ("pwws", "adaptive")),
    successes=12,
    word="film",
    seed=0,
):
    """Random scores, with later detectors better. `word` is in every text that a user gives."""
    generator = np.random.default_rng(seed)

    def scores(detector, shifts, truths):
        variant = f"no {word} list" if detector == detectors[-1] else ""
        return drawn_scores(generator, shifts, truths, detector in ("treated", "stm"), variant)

    rows = [
        AttackRow(
            f"{word}-{at}",
            "positive",
            f"A good {word}. {FILLER}Number{at} was great.",
            f"A goody {word}. {FILLER}Number{at} was {word} big.",
            "success" if at < successes else "failed",
            100 + at,
            0.1,
        )
        for at in range(successes + 4)
    ]
    scored = []
    for attack, goal in attacks:
        own = {
            detector: scores(
                detector, [0] * successes + [1 + rank / 2] * successes, [1] * 2 * successes
            )
            for rank, detector in enumerate(detectors)
        }
        substitutes = [f"A {word} model stands in."] if attack == "genetic" else []
        targets = [{name: own[name]} for name in (detectors[0], detectors[-1])]
        for part in targets if goal == "adaptive" else [own]:
            scored.append(ScoredAttack(attack, goal, rows, part, substitutes))
    examples = [Example(str(at), "", at % 2) for at in range(200)]
    truths = [example.label for example in examples]
    return build_run(
        name=name,
        examples=examples,
        clean={detector: scores(detector, [0] * 200, truths) for detector in detectors},
        attacks=scored,
        guard=detectors[-1],
        unavailable={"rde": f"it needs a white-box {word}"},
        notes=[f"3 test texts about a {word} are also training texts."],
        provenance={"split": "test", "seed": seed, "data": {"name": word, "labels": LABELS}},
    )


def counted_run(classes, name="counted"):
    """`classes` maps a label to its (texts, correct, false alarms, successes, caught).

    Every correct text is attacked. A wrong answer is the first of the other labels.
    """
    labels = list(classes)

    def scores(predicted, flagged):
        empty = [None] * len(flagged)
        return Scores(
            labels, 0.5, 0.1, "", 1, predicted, [*map(float, flagged)], flagged, empty, None
        )

    examples, predicted, flagged, rows, fooled, caught = [], [], [], [], [], []
    for index, (label, (texts, correct, alarms, successes, flags)) in enumerate(classes.items()):
        wrong = labels[index == 0]
        examples += [Example(f"{label}{at}", "a text", index) for at in range(texts)]
        predicted += [label] * correct + [wrong] * (texts - correct)
        flagged += [at < alarms for at in range(texts)]
        outcomes = ["success"] * successes + ["failed"] * (correct - successes)
        rows += [
            AttackRow(f"{label}{at}", label, "a text", "a txt", outcome, 9, 0.1)
            for at, outcome in enumerate(outcomes)
        ]
        fooled += [wrong] * successes
        caught += [at < flags for at in range(successes)]
    originals = [row.label for row in rows if row.outcome == "success"]
    attacked = scores(originals + fooled, [False] * len(caught) + caught)
    return build_run(
        name=name,
        examples=examples,
        clean={"mine": scores(predicted, flagged)},
        attacks=[ScoredAttack("pwws", "flip", rows, {"mine": attacked})],
        guard="mine",
    )


@pytest.fixture(scope="session")
def count_run():
    return counted_run


@pytest.fixture(scope="session")
def make_run():
    return synthetic_run


@pytest.fixture(scope="session")
def run():
    return synthetic_run()
