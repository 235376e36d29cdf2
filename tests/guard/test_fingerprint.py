import json
import random

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from tests.detectors.toys import Panel, sentiment
from treated import Guard, UserError
from treated.classifiers.function import as_classifier
from treated.detectors.baselines.confidence import Confidence
from treated.guard import bundle
from treated.hashing import json_digest

OTHER = "not the classifier that the guard"
GEORGIAN, CHINESE = "აბგდევზთიკლმნოპ", "甲乙丙丁戊己庚辛壬癸子丑寅卯辰"


def made_up_texts(letters=GEORGIAN, space=" ", count=120):
    """A language of which no general probe has a word."""
    rng = random.Random(0)
    words = ["".join(rng.choices(letters, k=3)) for _ in range(60)]
    return [space.join(rng.sample(words[n % 2 * 20 :][:40], 6)) for n in range(count)]


TEXTS = made_up_texts()


def trained(texts, head=MultinomialNB, **options):
    labels = ["ham", "spam"] * (len(texts) // 2)
    return make_pipeline(TfidfVectorizer(**options), head()).fit(texts, labels)


def calibrated(model, texts=TEXTS, **options):
    return Guard.calibrate(model, texts, detector="confidence", **options)


def hidden(model):
    return lambda texts: model.predict_proba(texts)


@pytest.mark.parametrize("head", [MultinomialNB, LogisticRegression])
@pytest.mark.parametrize(
    ("texts", "options"),
    [(TEXTS, {}), (made_up_texts(CHINESE, ""), {"analyzer": "char", "ngram_range": (2, 2)})],
    ids=["words", "no spaces"],
)
def test_a_retrained_model_is_refused_in_any_language(texts, options, head, tmp_path):
    old, new = (hidden(trained(part, head, **options)) for part in (texts[:90], texts))
    calibrated(old, texts).save(tmp_path)
    Guard.load(tmp_path, old)
    with pytest.raises(UserError, match=f"{OTHER}.*calibrate a new guard.*allow_other_classifier"):
        Guard.load(tmp_path, new)


def test_a_scikit_learn_model_is_refused_after_the_least_change(tmp_path):
    model = trained(TEXTS, LogisticRegression)
    guard = calibrated(model)
    model.set_params(logisticregression__C=1.05).fit(TEXTS, ["ham", "spam"] * 60)
    guard.save(tmp_path)
    with pytest.raises(UserError, match=OTHER):
        Guard.load(tmp_path, model)


@pytest.mark.parametrize(
    ("convert", "warns"),
    [
        (lambda rows: rows.astype(np.float32), False),
        (lambda rows: rows.astype(np.float16), False),
        (lambda rows: rows.round(2), True),
        (lambda rows: torch.tensor(rows).log().bfloat16().softmax(-1), True),
    ],
)
def test_lower_precision_is_the_same_model(convert, warns, tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr("treated.guard.fingerprint.log.warning", lambda *a: warnings.append(a))
    model = trained(TEXTS)
    calibrated(model).save(tmp_path)
    Guard.load(tmp_path, lambda texts: convert(model.predict_proba(texts)))
    assert bool(warnings) == warns


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda old, _: Guard(Confidence(as_classifier(old)), 0.3, probe_texts=TEXTS),
        lambda old, _: Guard(calibrated(old).detector, 0.3),
        lambda old, first: Guard.load(first, old),
        lambda old, first: Guard(Guard.load(first, old).detector, 0.3),
    ],
    ids=["by hand", "new threshold", "loaded", "loaded, new threshold"],
)
def test_every_way_to_a_saved_guard_keeps_the_probes(rebuild, tmp_path):
    old, new = hidden(trained(TEXTS[:90])), hidden(trained(TEXTS))
    calibrated(old).save(tmp_path / "first")
    rebuild(old, tmp_path / "first").save(tmp_path / "second")
    Guard.load(tmp_path / "second", old)
    with pytest.raises(UserError, match=OTHER):
        Guard.load(tmp_path / "second", new)


def test_a_guard_that_saw_no_texts_has_the_general_probes(tmp_path):
    Guard(Confidence(as_classifier(sentiment)), 0.3).save(tmp_path)
    with pytest.raises(UserError, match=OTHER):
        Guard.load(tmp_path, lambda texts: sentiment(texts)[:, ::-1])


def test_a_stored_network_is_not_swapped_for_another(tiny_cnn, tiny_lstm, tmp_path):
    Guard(Confidence(tiny_cnn), 0.3).save(tmp_path)
    Guard.load(tmp_path, tiny_cnn)
    with pytest.raises(UserError, match=OTHER):
        Guard.load(tmp_path, tiny_lstm)


def test_another_model_can_be_allowed_and_is_then_the_one_saved(tmp_path):
    old, new = trained(TEXTS[:90]), trained(TEXTS)
    calibrated(old).save(tmp_path)
    Guard.load(tmp_path, new, allow_other_classifier=True).save(tmp_path)
    Guard.load(tmp_path, new)
    with pytest.raises(UserError, match=OTHER):
        Guard.load(tmp_path, old)


def test_the_bundle_holds_no_text_rare_word_or_address(tmp_path):
    texts = [f"{text} bo@example.com 555-0199" for text in TEXTS] + ["Zebulon is ill"] * 9
    calibrated(trained(TEXTS), texts).save(tmp_path)
    stored = str(json.loads((tmp_path / bundle.MANIFEST).read_text()))
    assert any(word in stored for word in TEXTS[0].split())
    assert not [secret for secret in [*TEXTS, "bo@", "555-", "Zebulon"] if secret in stored]


def test_a_classifier_that_cannot_answer_probes_is_still_saved(tmp_path):
    panel = Panel({"text": [[0.4, 0.6]]})
    Guard(Confidence(panel), 0.3).save(tmp_path)
    assert Guard.load(tmp_path, panel)(["text"])[0].confidence == 0.6


def test_a_failing_function_is_not_blamed_on_the_bundle(tmp_path):
    calibrated(sentiment).save(tmp_path)
    with pytest.raises(ZeroDivisionError):
        Guard.load(tmp_path, lambda texts: 1 / 0)


@pytest.mark.parametrize("first_release", [False, True])
def test_labels_in_another_order_than_the_estimators_stay_right(first_release, tmp_path):
    model = trained(TEXTS)
    calibrated(model, labels=["spam", "ham"]).save(tmp_path)
    if first_release:
        manifest = json.loads((tmp_path / bundle.MANIFEST).read_text())
        del manifest["fingerprint"], manifest["checksum"]
        manifest["checksum"] = json_digest(manifest)
        (tmp_path / bundle.MANIFEST).write_text(json.dumps(manifest))
    guard = Guard.load(tmp_path, model.predict_proba)
    assert [verdict.label for verdict in guard(TEXTS)] == model.predict(TEXTS).tolist()
    assert guard.classifier.labels == (("ham", "spam") if first_release else ("spam", "ham"))
