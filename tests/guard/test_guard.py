import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

from tests.detectors.toys import Panel, Sentiment, sentiment
from treated import Guard, Repair, Scores, Suspect, UserError, Verdict
from treated.data.files import MAX_TEXT_CHARACTERS
from treated.detectors.base import Detector
from treated.detectors.baselines.confidence import Confidence

CLEAN = ["good", "bad", "great", "awful"] * 5


def guard_on(function, **options):
    return Guard.calibrate(function, CLEAN, detector="confidence", **options)


def test_verdicts_hold_plain_values_and_the_users_labels():
    guard = guard_on(sentiment, labels=np.array(["no", "yes"]))
    verdicts = guard(["awful", "fine"])
    low, high = pytest.approx(expit(-3)), pytest.approx(expit(3))
    assert verdicts[0] == Verdict("no", high, low, False, False, None)
    assert (verdicts[1].label, verdicts[1].flagged) == ("yes", True)
    assert verdicts[1].repair == Repair("no", "fine", ())
    kinds = [type(value) for value in asdict(verdicts[1]).values()]
    assert kinds == [str, float, float, bool, bool, dict, tuple]
    assert json.loads(json.dumps(asdict(verdicts[1])))["repair"]["label"] == "no"


def test_a_score_at_the_threshold_is_not_flagged():
    detector = Confidence(Sentiment())
    assert not Guard(detector, detector.score(["good"])[0])(["good"])[0].flagged


def test_the_fallback_repair_is_the_runner_up_of_many_classes():
    panel = Panel({"text": [[0.1, 0.5, 0.1, 0.3]]})
    (verdict,) = Guard(Confidence(panel), 0)(["text"])
    assert (verdict.label, verdict.repair.label) == ("b", "d")


def test_the_detectors_own_repair_is_asked_for_flagged_texts_alone():
    class Explaining(Confidence):
        def repair(self, text):
            assert text == "fine"
            return Repair("positive", "good", (Suspect("fine", 0, 4, "good"),))

    passed, flagged = Guard(Explaining(Sentiment()), 0.2)(["good", "fine"])
    assert (passed.repair, flagged.repair.text) == (None, "good")


def test_a_verdict_says_when_the_text_was_cut(tiny_cnn):
    verdicts = Guard(Confidence(tiny_cnn), 1)(["", "a film  ", "a film " * 1000])
    assert [verdict.truncated for verdict in verdicts] == [False, False, True]


@pytest.mark.parametrize("container", [tuple, iter, np.array, pd.Series])
def test_any_sequence_of_texts_is_taken(container):
    guard = guard_on(sentiment)
    assert [verdict.label for verdict in guard(container(["bad", "good"]))] == [0, 1]
    assert guard(container([])) == []


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", r"pass \[text\]"),
        (b"bytes", "list of strings"),
        (None, "list of strings"),
        ({"text": "good"}, "list of strings"),
        (pd.DataFrame({"text": ["good"]}), "not a DataFrame"),
        (["good", None], r"texts\[1\] is of type NoneType"),
        ([float("nan")], r"texts\[0\] is of type float"),
        (["x" * (MAX_TEXT_CHARACTERS + 1)], "the limit is"),
    ],
)
def test_other_input_is_refused(texts, message):
    guard = guard_on(sentiment)
    for call in (guard, guard.scores, lambda texts: Guard.calibrate(sentiment, texts)):
        with pytest.raises(UserError, match=message):
            call(texts)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        lambda rows: rows.astype(np.float16),
        lambda rows: rows.round(2),
        lambda rows: torch.tensor(rows, requires_grad=True),
        lambda rows: torch.tensor(rows).bfloat16(),
        lambda rows: list(torch.tensor(rows, requires_grad=True)),
    ],
)
def test_a_function_may_return_lists_arrays_or_tensors(convert):
    (verdict,) = guard_on(lambda texts: convert(sentiment(texts)))(["good"])
    assert (verdict.label, verdict.confidence) == (1, pytest.approx(expit(2), abs=0.01))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("a model's name", "must be a function"),
        (lambda texts: None, "shape"),
        (lambda texts: ["positive"] * len(texts), "row of class probabilities"),
        (lambda texts: [{"label": "a", "score": 1}] * len(texts), "row of class probabilities"),
        (lambda texts: [0.3] * len(texts), r"\[1 - p, p\]"),
        (lambda texts: [[0.5, 0.5]], r"shape \(1, 2\) for \d+ text"),
        (lambda texts: [[2.0, -1.0]] * len(texts), "softmax"),
        (lambda texts: [[0.9, 0.9]] * len(texts), "sum to 1"),
        (lambda texts: [[np.nan, 1.0]] * len(texts), "nan"),
    ],
)
def test_a_function_that_returns_no_probabilities_is_refused(function, message):
    with pytest.raises(UserError, match=message):
        guard_on(function)


@pytest.mark.parametrize("labels", [["a", "b", "c"], ["a", "a"], "ab", [0.5, 1.5], 2, {"a", "b"}])
def test_labels_must_name_each_column(labels):
    with pytest.raises(UserError, match="labels"):
        guard_on(sentiment, labels=labels)


def test_nan_never_passes_a_text():
    class Faulty(Detector):
        def score(self, texts):
            return np.full(len(texts), np.nan)

    class FaultyInOnePass(Confidence):
        def score(self, texts):
            return Scores.of(np.full(len(texts), np.nan), self.classifier(texts))

    for faulty in (Faulty, FaultyInOnePass):
        with pytest.raises(UserError, match="one finite number a text"):
            Guard(faulty(Sentiment()), 0)(["good"])
    with pytest.raises(UserError, match="threshold of NaN"):
        Guard(Confidence(Sentiment()), np.nan)


def test_a_function_is_never_entered_by_two_threads():
    busy = threading.Lock()

    def fragile(texts):
        assert busy.acquire(blocking=False)
        time.sleep(0.001)
        busy.release()
        return sentiment(texts)

    guard = guard_on(fragile)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: guard([text])[0], CLEAN)) == guard(CLEAN)


def test_the_default_guard_works_on_a_plain_function(toy_splits, tiny_cnn, tmp_path):
    def function(texts):
        return tiny_cnn(texts).tolist()

    texts = [example.text for example in toy_splits.train[:60]]
    guard = Guard.calibrate(function, texts, fpr=0.2, labels=["no", "yes"], lexicons=[])
    guard.save(tmp_path / "guard")
    verdicts = Guard.load(tmp_path / "guard", classifier=function)([*texts, ""])
    assert verdicts == guard([*texts, ""])
    assert {verdict.repair.label for verdict in verdicts if verdict.flagged} <= {"no", "yes"}
    assert 0 < sum(verdict.flagged for verdict in verdicts) < 30
    json.dumps([asdict(verdict) for verdict in verdicts])
