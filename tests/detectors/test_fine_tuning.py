import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForMaskedLM, AutoTokenizer

from tests.detectors.toys import sentiment
from tests.guard.store_version import toy_masked_model, toy_reviews
from treated import Guard
from treated.detectors.combined.swap import fine_tuning
from treated.detectors.combined.swap.fine_tuning import TuningText, choose_tuning_rows
from treated.detectors.combined.swap.language_model import Corpus
from treated.detectors.combined.swap.proofreader import Proofreader

REVIEWS = toy_reviews(200)
LESSONS = [
    TuningText("the film was good", 1, []),
    TuningText("the film was bad", 0, []),
    TuningText("the music was good", 1, [(4, 9)]),
]


@pytest.fixture(scope="module")
def masked_model(tmp_path_factory):
    return toy_masked_model(REVIEWS, tmp_path_factory.mktemp("toy") / "masked")


def tuned(source, copies):
    proofreader = Proofreader.open(source, REVIEWS, 2, "cpu")
    fine_tuning.fine_tune(proofreader, LESSONS * copies, np.random.default_rng(0))
    return proofreader


def test_it_learns_the_labels_and_which_word_was_swapped(masked_model, monkeypatch):
    monkeypatch.setattr(fine_tuning, "LEARNING_RATE", 0.03)  # the toy is not pretrained
    monkeypatch.setattr(fine_tuning, "HEAD_LEARNING_RATE", 0.03)
    good, bad, swapped = tuned(masked_model, 2000)([each.text for each in LESSONS])
    assert [each.class_scores.argmax() for each in (good, bad, swapped)] == [1, 0, 1]
    clean = max(*good.values, *bad.values)
    assert swapped.spans[swapped.values > clean + 1].tolist() == [[4, 9]]


def test_it_is_repeatable_where_gradients_are_off_and_draws_nothing_from_torch(masked_model):
    first = tuned(masked_model, 40)(REVIEWS[:1])[0]
    state = torch.get_rng_state()
    with torch.no_grad():
        again = tuned(masked_model, 40)(REVIEWS[:1])[0]
    assert again.values.tolist() == first.values.tolist()
    assert again.class_scores.tolist() == first.class_scores.tolist() != [0, 0]
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("family", ["albert", "electra"])
def test_a_model_whose_states_come_out_in_bfloat16_is_fine_tuned(
    family, masked_model, monkeypatch, tmp_path
):
    monkeypatch.setattr("treated.models.precision.has_fast_bfloat16", lambda device: True)
    sizes = {"hidden_size": 8, "embedding_size": 4, "intermediate_size": 8, "vocab_size": 400}
    config = AutoConfig.for_model(family, num_hidden_layers=1, num_attention_heads=1, **sizes)
    AutoModelForMaskedLM.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(masked_model).save_pretrained(tmp_path)
    scores = tuned(str(tmp_path), 40)(REVIEWS[:1])[0].class_scores
    assert np.isfinite(scores).all() and scores.any()


def test_it_needs_enough_new_short_texts_of_two_labels(monkeypatch):
    monkeypatch.setattr(fine_tuning, "FEWEST_TUNING_TEXTS", 3)
    monkeypatch.setattr(fine_tuning, "TUNING_TOKENS", 9)

    def rows(texts, labels):
        return choose_tuning_rows(Corpus.encode(texts, 1), np.array(labels))

    texts = ["a b c", "a b", "d e f", "g h i", "j k l"]
    assert rows(texts, [0, 1, 0, 1, 0]) == [0, 2, 3]
    assert rows(texts, [0, 1, 0, 0, 1]) == []
    assert rows(["a b c d e", "f g h i j", "k l m n o"], [0, 1, 0]) == []


def test_a_fine_tuned_guard_says_so_and_scores_the_same_when_loaded(
    masked_model, monkeypatch, tmp_path
):
    def calibrate(**options):
        options |= {"lexicons": [], "certify": [], "proofreader": masked_model}
        return Guard.calibrate(sentiment, REVIEWS, **options)

    plain = calibrate()
    assert "fine-tuned" not in plain.detector.variant
    monkeypatch.setattr(fine_tuning, "FEWEST_TUNING_TEXTS", 10)
    with torch.inference_mode():
        guard = calibrate()
    guard.save(tmp_path / "guard")
    loaded = Guard.load(tmp_path / "guard", classifier=sentiment)
    assert "proofread by masked, fine-tuned" in loaded.detector.variant
    assert loaded(REVIEWS[:9]) == guard(REVIEWS[:9]) != plain(REVIEWS[:9])
    assert "fine-tuned" not in calibrate(protect=[1]).detector.variant
