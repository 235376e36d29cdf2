"""With `protect`, attacks must stand out from honest texts, not from their originals."""

import random
from dataclasses import replace

import pytest

import treated
from tests.detectors.toys import Sentiment, sentiment
from treated import FitData, Guard, UserError
from treated.detectors.baselines.fgws import Fgws
from treated.guard.calibration import divide_texts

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


@pytest.mark.parametrize("corpus", [None, ORIGINALS])
def test_a_detector_with_a_corpus_is_tuned_on_honest_texts_too(corpus):
    data = FitData(attacked=[("awful", "awfull")], protect=[0], fpr=0.05)
    data, kept, _ = divide_texts(Fgws, honest(200, 1), ORIGINALS, corpus, data)
    assert len(data.validation) == 100
    assert {*data.validation} <= {*honest(200, 1)} - {*kept}
    assert {*ORIGINALS} <= {*data.corpus}


def test_with_too_few_honest_texts_a_baseline_keeps_its_authors_setting():
    pairs = list(zip(ORIGINALS, ATTACKS, strict=True))
    data = FitData(ORIGINALS, None, honest(20, 1), pairs, ["wordnet"], protect=[0])
    assert "not tuned" not in Fgws.fit(Sentiment(), data).variant
    assert "not tuned" in Fgws.fit(Sentiment(), replace(data, validation=honest(19, 1))).variant


def test_too_few_honest_texts_to_learn_from_are_refused():
    with pytest.raises(UserError, match="at least 20 honest texts"):
        calibrated(35)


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
