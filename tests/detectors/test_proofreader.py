from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoTokenizer, RobertaForMaskedLM

from tests.detectors.toys import sentiment
from treated import Guard, UserError
from treated.detectors.combined.swap.proofreader import Proofreader, Surprisal
from treated.models.hub import fingerprint

TEXTS = ["The film was good.", "", " é👩‍👩‍👧 \ud800", "the plot was dull and " * 60]


@pytest.fixture(scope="module")
def masked_model(random_roberta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("masked")
    torch.manual_seed(0)
    model = RobertaForMaskedLM(AutoConfig.from_pretrained(random_roberta))
    torch.nn.init.normal_(model.lm_head.bias)
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(random_roberta).save_pretrained(folder)
    return str(folder)


def fit(source, texts, labels):
    return Proofreader.fit(str(source), texts, np.array(labels), 2, "cpu")


@pytest.fixture(scope="module")
def proofreader(masked_model):
    return fit(masked_model, TEXTS, [0, 1, 0, 1])


def test_surprisal_is_the_models_own_log_odds_against_the_piece(proofreader, masked_model):
    ids = AutoTokenizer.from_pretrained(masked_model)(f" {TEXTS[0]}", return_tensors="pt").input_ids
    with torch.no_grad():
        chances = RobertaForMaskedLM.from_pretrained(masked_model)(ids).logits.softmax(-1)
    own = chances.gather(2, ids[..., None])[0, 1:-1, 0]
    values = proofreader(TEXTS[:1])[0].values
    assert values == pytest.approx((-own.logit()).tolist()[-len(values) :], abs=0.01)


def test_a_long_text_is_read_to_its_end_whatever_shares_its_batch(proofreader):
    together = proofreader(TEXTS)
    assert together[-1].spans[-2:, 1].max() >= len(TEXTS[-1].strip())
    for text, surprisal in zip(TEXTS, together, strict=True):
        assert surprisal.values == pytest.approx(proofreader([text])[0].values, abs=1e-4)
        assert surprisal.class_scores == pytest.approx(
            proofreader([text])[0].class_scores, abs=1e-4
        )


def test_a_word_takes_the_largest_surprisal_of_its_pieces_and_the_median_stands_in_at_the_edges():
    surprisal = Surprisal(
        np.array([[0, 1], [2, 4], [4, 6], [7, 9]]), np.array([1.0, 2, 8, 4]), None
    )
    assert surprisal.around(np.array([[0, 1], [2, 6], [7, 9], [20, 22]])).T.tolist() == [
        [1, 3, 2],
        [8, 1, 4],
        [4, 8, 3],
        [3, 4, 3],
    ]


def test_a_bundle_carries_its_proofreader(masked_model, toy_splits, tmp_path):
    texts = [example.text for example in toy_splits.train[:60]]
    guard = Guard.calibrate(sentiment, texts, lexicons=[], proofreader=masked_model)
    guard.save(tmp_path / "guard")
    loaded = Guard.load(tmp_path / "guard", classifier=sentiment)
    assert loaded(TEXTS) == guard(TEXTS)
    assert "proofread by masked" in loaded.detector.variant
    assert masked_model not in "".join(path.read_text() for path in tmp_path.rglob("*.json"))
    without = Guard.calibrate(sentiment, texts, lexicons=[])
    assert without.scores(TEXTS[:1]) != guard.scores(TEXTS[:1])


def test_the_proofreader_reads_only_texts_in_doubt(masked_model, toy_splits, monkeypatch):
    texts = [example.text for example in toy_splits.train[:200]]
    guard = Guard.calibrate(sentiment, texts, lexicons=[], proofreader=masked_model)
    swap, read, call = guard.detector.checks["swap"], [], Proofreader.__call__
    guard.detector.checks["swap"] = swap.first
    floor = np.median(cheap := guard.detector.check_scores(texts)[0])
    guard.detector.checks["swap"] = replace(swap, floor=floor)
    monkeypatch.setattr(Proofreader, "__call__", lambda s, own: read.extend(own) or call(s, own))
    guard(texts)
    assert 0 < len(read) <= (cheap > floor).sum() + 10 < len(texts)


def test_what_is_no_masked_language_model_is_refused(random_roberta, tmp_path):
    AutoConfig.for_model("gpt2").save_pretrained(tmp_path)
    for source in (random_roberta, tmp_path):
        with pytest.raises(UserError, match="cannot proofread"):
            fit(source, TEXTS, [0, 1, 0, 1])
    with pytest.raises(UserError, match="folder models/mine/best does not exist"):
        fit("models/mine/best", TEXTS, [0, 1, 0, 1])


@pytest.mark.slow
def test_distilroberta_is_surprised_by_a_swapped_word_and_learns_the_classes(toy_splits):
    train, test = toy_splits.train[:100], toy_splits.test[:20]
    reader = fit("distilbert/distilroberta-base", [e.text for e in train], [e.label for e in train])
    text = "The ending was so moving that half of the audience left the cinema in tears."
    given, changed = reader([text, text.replace("moving", "displace")])
    span = np.array([[18, 24]])
    assert changed.around(span)[0, 0] > given.around(span)[0, 0] + 5
    predicted = [surprisal.class_scores.argmax() for surprisal in reader([e.text for e in test])]
    assert np.mean(np.equal(predicted, [e.label for e in test])) >= 0.9


def test_a_model_folder_may_start_with_a_tilde(masked_model, monkeypatch):
    monkeypatch.setenv("HOME", str(Path(masked_model).parent))
    shortened = f"~/{Path(masked_model).name}"
    assert fingerprint(shortened) == fingerprint(masked_model)
    assert len(fit(shortened, TEXTS, [0, 1, 0, 1])(TEXTS)) == len(TEXTS)


def test_a_detector_that_would_ignore_a_proofreader_refuses_it():
    with pytest.raises(UserError, match="confidence uses no proofreader"):
        Guard.calibrate(sentiment, TEXTS * 9, detector="confidence", proofreader="any")
