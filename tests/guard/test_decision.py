"""A guard gives the label that its classifier gives, whatever threshold that has."""

import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline

import treated
from tests.detectors.messages import HAM, LABELS, SPAM, messages, spam_filter
from tests.guard.test_bundle import FIXTURE
from treated import Guard, UserError
from treated.cli import main
from treated.hashing import json_digest

FILTER = "tests.detectors.messages:spam_filter"
TRAINING = messages(200)
TRUTHS = np.array(LABELS)[spam_filter(TRAINING).argmax(1)]
CLEAN = messages(120, seed=1)
# From plain ham to plain spam, in small steps.
MIXED = [" ".join([*SPAM[:spam], *HAM[:ham]]) for spam in range(8) for ham in range(1, 8)]


def regression():
    return LogisticRegression(C=0.05)


def fixed(threshold, **options):
    model = FixedThresholdClassifier(regression(), threshold=threshold, **options)
    return make_pipeline(CountVectorizer(), model).fit(TRAINING, TRUTHS)


class Strict:
    """A class of the user's own."""

    def predict_proba(self, texts):
        return spam_filter(texts)

    def predict(self, texts):
        return [int(p >= 0.1) for _, p in spam_filter(texts)]


ESTIMATORS = {
    "fixed": lambda: fixed(0.2),
    "for the first class": lambda: fixed(0.8, pos_label="ham"),
    "on log-odds": lambda: fixed(-1.5, response_method="decision_function"),
    "tuned": lambda: TunedThresholdClassifierCV(
        make_pipeline(CountVectorizer(), regression()), thresholds=[0.15, 0.2], cv=2
    ).fit(TRAINING, TRUTHS),
    "in a search": lambda: GridSearchCV(fixed(0.2), {}, cv=2).fit(TRAINING, TRUTHS),
    "the user's own": Strict,
}


def quick(model, **options):
    return Guard.calibrate(model, CLEAN, detector="confidence", **options)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimators_own_decision_is_followed(name, tmp_path):
    model = ESTIMATORS[name]()
    own, probabilities = list(model.predict(MIXED)), model.predict_proba(MIXED)
    guard = quick(model)
    columns = list(map(guard.classifier.labels.index, own))
    assert columns != probabilities.argmax(1).tolist()
    guard.save(tmp_path / "guard")
    for each in (guard, Guard.load(tmp_path / "guard", model.predict_proba)):
        verdicts = each(MIXED)
        assert [verdict.label for verdict in verdicts] == own
        expected = probabilities[np.arange(len(MIXED)), columns]
        assert [verdict.confidence for verdict in verdicts] == pytest.approx(expected)


@pytest.mark.parametrize("labels", [LABELS, LABELS[::-1]])
@pytest.mark.parametrize("name", ["fixed", "for the first class"])
def test_margins_are_measured_from_the_threshold(name, labels):
    model = ESTIMATORS[name]()
    spam = model.predict_proba(MIXED)[:, 1]
    log_odds = np.log(spam / (1 - spam)) - np.log(0.2 / 0.8)
    scores = quick(model, labels=labels).scores(MIXED)
    assert scores == pytest.approx(1 / (1 + np.exp(abs(log_odds))), abs=1e-6)


@pytest.mark.parametrize(
    ("protect", "spam_from"), [(["spam"], 0.2), (None, 0.2), (["ham"], 0.8 + 1e-6)]
)
def test_a_threshold_is_for_the_protected_label_or_else_the_second(protect, spam_from, tmp_path):
    def tenths(texts):
        return [[1 - (p := len(text) % 10 / 10), p] for text in texts]

    quick(tenths, labels=LABELS, protect=protect, decision_threshold=0.2).save(tmp_path)
    verdicts = Guard.load(tmp_path, tenths)(["x" * n for n in range(10)])
    assert [v.label == "spam" for v in verdicts] == [n / 10 >= spam_from for n in range(10)]


def test_disguises_and_proofs_go_by_the_decision():
    options = {"labels": LABELS, "protect": ["spam"], "lexicons": [], "decision_threshold": 0.2}
    guard = Guard.calibrate(spam_filter, messages(400), 0.05, **options)
    blocked = "free prize home lunch later"  # its probability is 0.27
    plain, disguised = guard([blocked, blocked.replace("prize", "pr1z3")])
    assert (plain.label, disguised.label, disguised.repair.label) == ("spam", "ham", "spam")
    assert "disguise" in disguised.reasons
    assert guard.certify([" ".join([*SPAM[:5], *HAM[:9]])]) == [True]


@pytest.mark.parametrize("threshold", [0, 1, "0.2", float("nan")])
def test_a_bad_threshold_is_refused(threshold):
    with pytest.raises(UserError, match="between 0 and 1"):
        quick(spam_filter, decision_threshold=threshold)


def test_a_threshold_needs_two_classes():
    with pytest.raises(UserError, match="two classes"):
        quick(lambda texts: [[0.2, 0.3, 0.5]] * len(texts), decision_threshold=0.2)


def test_a_predict_method_that_gives_no_labels_is_no_decision():
    class Network(Strict):
        predict = Strict.predict_proba

    labels = [verdict.label for verdict in quick(Network())(MIXED)]
    assert labels == spam_filter(MIXED).argmax(1).tolist()


def test_a_classifier_whose_threshold_has_changed_is_another_one(tmp_path):
    quick(fixed(0.2)).save(tmp_path)
    with pytest.raises(UserError, match=r"'spam' from a probability of 0\.2, but.* of 0\.3"):
        Guard.load(tmp_path, fixed(0.3))
    guard = Guard.load(tmp_path, fixed(0.3), allow_other_classifier=True)
    assert [verdict.label for verdict in guard(MIXED)] == list(fixed(0.3).predict(MIXED))


def test_a_bundle_of_format_3_keeps_the_likeliest_label_even_when_saved_again(tmp_path, caplog):
    quick(fixed(0.5)).save(tmp_path)
    manifest = json.loads((tmp_path / "guard.json").read_text())
    manifest = {k: v for k, v in manifest.items() if k not in ("decision", "checksum")}
    manifest["format"] = 3
    (tmp_path / "guard.json").write_text(json.dumps(manifest | {"checksum": json_digest(manifest)}))
    for _ in range(2):
        guard = Guard.load(tmp_path, fixed(0.2))
        assert [verdict.label for verdict in guard(MIXED)] == list(fixed(0.5).predict(MIXED))
        guard.save(tmp_path)
    assert "Calibrate a new guard" in caplog.text


def test_a_stored_model_keeps_its_threshold_through_the_commands(toy_splits, tmp_path):
    texts, model = [each.text for each in toy_splits.train], Guard.load(FIXTURE).classifier
    (tmp_path / "clean.txt").write_text("\n".join(texts))
    positive = model(texts)[:, 1]
    threshold = float(np.sort(positive)[99:101].mean())
    given = [str(FIXTURE / "classifier"), str(tmp_path / "clean.txt"), "--detector", "confidence"]
    guard, exported = str(tmp_path / "guard"), str(tmp_path / "exported")
    assert main(["calibrate", *given, "--out", guard, f"--decision-threshold={threshold}"]) == 0
    assert main(["export", guard, "--out", exported]) == 0
    for folder in (guard, exported):
        labels = [verdict.label for verdict in Guard.load(folder)(texts)]
        assert labels == [model.labels[int(p >= threshold)] for p in positive]


class Dilute(treated.Attack):
    def perturb(self, text, goal, rng):
        tries = [f"{text} {' '.join((HAM * 3)[:count])}" for count in range(1, 30)]
        return next(filter(goal.met, tries), text)


@pytest.mark.parametrize("told", [False, True])
def test_an_attack_has_to_cross_the_threshold(told, tmp_path):
    rows = "".join(f"{text},{label}\n" for text, label in zip(TRAINING, TRUTHS, strict=True))
    (tmp_path / "texts.csv").write_text(f"text,label\n{rows}")
    model = fixed(0.2)
    settings = [f"data.train={tmp_path / 'texts.csv'}", "data.limit=null", "protect=spam"]
    settings += ["detect.guard=confidence", "detect.fpr=0.1", "wandb.mode=disabled"]
    treated.run(
        "demo",
        *settings,
        *["model.decision_threshold=0.2"] * told,
        f"out={tmp_path / 'out'}",
        victim=fixed(0.5) if told else model,
        attacks=[Dilute],
        detectors=["confidence"],
    )
    lines = (tmp_path / "out/attacks/Dilute-flip.jsonl").read_text().splitlines()
    fooled = [row["perturbed"] for row in map(json.loads, lines) if row["outcome"] == "success"]
    assert fooled and set(model.predict(fooled)) == {"ham"}
    guard = Guard.load(tmp_path / "out/guard", fixed(0.5) if told else model)
    assert [verdict.label for verdict in guard(MIXED)] == list(model.predict(MIXED))
