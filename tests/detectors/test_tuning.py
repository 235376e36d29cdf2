"""With `protect`, attacks must stand out from honest texts, not from their originals."""

import random

import pytest

import treated
from tests.detectors.toys import sentiment
from treated import Guard, UserError

LABELS = ["negative", "positive"]
ABUSE = ["awful"] * 3 + ["good"]
FILLER = ["film", "plot", "cast", "scene", "music", "ending", "actor", "story"]


def texts(count, seed, *words):
    rng = random.Random(seed)
    return [" ".join([*words, *rng.choices(FILLER, k=10 - len(words))]) for _ in range(count)]


def honest(count, seed):
    """Less sure than an attack, which in turn is less sure than its original."""
    return texts(count, seed, "fine")


ORIGINALS = texts(60, 0, *ABUSE)
ATTACKS = [text.replace("awful", "awfull") for text in ORIGINALS]


class Misspell(treated.Attack):
    def perturb(self, text, goal, rng):
        return text.replace("awful", "awfull")


def calibrated(count):
    options = {"labels": LABELS, "protect": ["negative"], "detector": "wdr"}
    pairs = list(zip(ORIGINALS, ATTACKS, strict=True))
    return Guard.calibrate(sentiment, honest(count, 1), 0.05, attacked=pairs, **options)


def test_calibrating_learns_from_honest_texts():
    guard = calibrated(200)
    assert all(verdict.flagged for verdict in guard(texts(20, 2, *["awfull"] * 3, "good")))
    assert not any(verdict.flagged for verdict in guard(honest(20, 3)))


def test_too_few_honest_texts_to_learn_from_are_refused():
    with pytest.raises(UserError, match="Give more clean texts"):
        calibrated(20)


def test_a_run_learns_from_honest_texts(tmp_path):
    rows = [f"{text},positive" for text in honest(500, 4)]
    rows += [f"{text},negative" for text in texts(500, 5, *ABUSE)]
    (file := tmp_path / "texts.csv").write_text("\n".join(["text,label", *rows]))
    settings = [f"data.train={file}", "protect=negative", "model.labels=negative,positive"]
    settings += ["detect.methods=wdr", "detect.guard=wdr", "detect.fpr=0.05"]
    settings += [f"detect.tuning_recipe={__name__}:Misspell", "eval.defence_examples=0"]
    settings += ["attack.examples=20", "wandb.mode=disabled", f"out={tmp_path / 'out'}"]
    made = treated.run("demo", *settings, victim=sentiment, attacks=[Misspell])
    assert (made.results.tpr[0], made.results.fpr_clean[0]) == (1, 0)
