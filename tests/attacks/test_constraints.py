import random

import numpy as np
import pytest
import torch

from treated.attacks.textattack import sentence_encoder
from treated.attacks.textattack.language_model import LikeliestSwaps, NextWordModel
from treated.attacks.textattack.lazy_text import attacked_text
from treated.attacks.textattack.pretrained import has_half_weights
from treated.attacks.textattack.sentence_encoder import FastSimilarMeaning, MiniLM, SimilarMeaning


def swaps(text, index, words):
    return [text.replace_word_at_index(index, word) for word in words]


@pytest.mark.parametrize(("sentences", "threshold", "window"), [(4, 0.96, None), (2, 0.88, 15)])
def test_cheap_tests_give_the_encoders_verdicts(toy_splits, sentences, threshold, window):
    text = attacked_text(" ".join(example.text for example in toy_splits.test[:sentences]))
    candidates = [
        candidate
        for index in (1, 6, 20)
        for candidate in swaps(text, index, ["a", "film", "volcano", "Napoleon invaded Russia"])
    ]
    plain, fast = (
        kind("cpu", threshold, window_size=window) for kind in (SimilarMeaning, FastSimilarMeaning)
    )
    expected = list(plain._check_constraint_many(candidates, text))
    scores = [candidate.attack_attrs["similarity_score"] for candidate in candidates]
    assert 0 < len(expected) < len(candidates)
    assert fast._check_constraint_many(candidates, text) == expected
    deferred = [float(candidate.attack_attrs["similarity_score"]) for candidate in candidates]
    assert deferred == pytest.approx(scores, abs=1e-5)
    ranked = sorted(candidates, key=lambda candidate: candidate.attack_attrs["similarity_score"])
    assert [deferred[candidates.index(each)] for each in ranked] == sorted(deferred)


def test_one_word_of_a_long_text_needs_no_encoding(toy_splits):
    text = attacked_text(" ".join(example.text for example in toy_splits.test[:10]))
    constraint = FastSimilarMeaning("cpu", 0.8)
    assert len(constraint._check_constraint_many(swaps(text, 3, ["x", "y"]), text)) == 2
    assert len(constraint._rough.known) == 10


@pytest.mark.parametrize(
    ("rough", "margin"),
    [
        ({"dtype": torch.bfloat16}, sentence_encoder.BFLOAT16_ERROR),
        ({"half_weights": has_half_weights("cpu")}, sentence_encoder.HALF_WEIGHTS_ERROR),
    ],
)
def test_16_bits_stay_well_within_their_margin(toy_splits, rough, margin):
    texts = [example.text for example in toy_splits.test[:8]]
    rng, angles = random.Random(0), []
    texts += [text.replace("was", rng.choice(["is", "wsa", "volcano"]), 1) for text in texts]
    for options in ({}, rough):
        vectors = MiniLM("cpu", **options)(texts)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        angles.append(np.arccos((vectors[:8] * vectors[8:]).sum(1)))
    assert np.abs(angles[0] - angles[1]).max() < margin / 2


def test_the_language_model_keeps_each_words_likeliest_swaps():
    text = attacked_text("the United X of Y")
    candidates = swaps(text, 2, ["pancakes", "States", "slowly", "Kingdom"]) + swaps(text, 4, ["z"])
    kept = LikeliestSwaps("cpu", top_n_per_index=2)._check_constraint_many(candidates, text)
    assert [candidate.edit.replacement for candidate in kept] == ["States", "Kingdom", "z"]


def test_language_model_scores_depend_on_nothing_else():
    words = ["film", "unforgettable", "cinematographic"]
    (alone,) = NextWordModel("cpu").scores(["great"], [words])
    crowded = NextWordModel("cpu").scores(["", "extraordinarily", "great"], [["x"], words, words])
    assert crowded[2] == pytest.approx(alone, abs=1e-2)
    assert crowded[1] != pytest.approx(alone, abs=1)


def test_language_model_scores_are_the_models_own():
    scorer = NextWordModel("cpu")

    def log_probability(ids):
        logs = scorer.model(torch.tensor([ids])).logits[0].log_softmax(-1)
        return float(sum(logs[place, piece] for place, piece in enumerate(ids[1:])))

    great, film, rare = map(scorer.tokenizer.encode, (" great", " film", " cinematographically"))
    assert len(rare) > 2
    expected = log_probability(great + rare[:1]) + log_probability(rare)
    (scores,) = scorer.scores(["great"], [["cinematographically", "film"]])
    assert scores[0] - scores[1] == pytest.approx(
        expected - log_probability(great + film), abs=1e-2
    )
