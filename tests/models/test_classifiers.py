import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from treated.classifiers.base import Remembering, margins
from treated.classifiers.loading import load_classifier
from treated.classifiers.pretrained import PretrainedClassifier
from treated.detectors.baselines.wdr import reactions
from treated.errors import UserError
from treated.models.network import MultiEmbedding, victim_log_probabilities
from treated.models.vocabulary import Vocabulary
from treated.text import tokens

ODD_TEXTS = ["", " \n", "\ud800", "\x00", "😀" * 999, "x" * 200_000, "good film " * 20_000]


@pytest.fixture(scope="module")
def pretrained(random_roberta, tmp_path_factory):
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder = tmp_path_factory.mktemp("fine-tuned")
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_pretrained(
        random_roberta, id2label={0: "spam", 1: "ham", 2: "eggs"}
    ).save_pretrained(folder)
    AutoTokenizer.from_pretrained(random_roberta).save_pretrained(folder)
    return PretrainedClassifier.open(str(folder))


@pytest.fixture(params=["tiny_cnn", "tiny_lstm", "tiny_roberta", "tiny_stm", "pretrained"])
def classifier(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["tiny_cnn", "tiny_lstm", "tiny_roberta", "pretrained"])
def white_box(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def texts(toy_splits):
    return [example.text for example in toy_splits.test[:8]] + ODD_TEXTS


def test_a_text_scores_the_same_alone_and_in_a_padded_batch(classifier, texts):
    together = classifier(texts)
    assert together.dtype == np.float64
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-12)
    np.testing.assert_allclose(together, [classifier([text])[0] for text in texts], atol=1e-5)
    assert classifier([]).shape == (0, len(classifier.labels))


def test_a_saved_classifier_gives_the_same_answers(classifier, texts, tmp_path):
    classifier.save(tmp_path)
    loaded = load_classifier(tmp_path)
    assert loaded.labels == classifier.labels
    for before, after in zip(classifier.predict(texts), loaded.predict(texts), strict=True):
        np.testing.assert_array_equal(before, after)


def test_read_length_marks_where_the_model_stops(classifier):
    assert classifier.read_length("a good film. ") == len("a good film. ")
    text = "the film was good " * 100
    read = text[: classifier.read_length(text)]
    assert len(read) < len(text)
    np.testing.assert_array_equal(classifier([read + " awful awful"]), classifier([text]))


def test_gradients_and_features_from_several_threads(white_box, texts):
    def inspect(text):
        return white_box.token_gradients(text), white_box.features([text]).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(inspect, texts)) == [inspect(text) for text in texts]
    gradients = white_box.token_gradients("the film was good")
    spelt = ["the film was good"[g.start : g.end] for g in gradients]
    assert "".join(spelt) == "thefilmwasgood"
    assert max(gradient.norm for gradient in gradients) > 0


def test_the_victim_is_the_same_without_its_references(tiny_roberta, texts):
    alone = tiny_roberta.without_references().predict(texts)
    assert alone.references is None
    np.testing.assert_allclose(alone.probabilities, tiny_roberta(texts), atol=1e-5)


def test_those_who_need_only_probabilities_do_not_run_the_references(tiny_roberta, texts):
    victim_only = []
    hook = tiny_roberta.network.register_forward_pre_hook(
        lambda network, inputs: victim_only.append(inputs[2])
    )
    remembering = Remembering(tiny_roberta)
    try:
        reactions(tiny_roberta, texts[:2])
        assert set(victim_only) == {True}
        victim_only.clear()
        for _ in range(2):
            remembering(texts[:1])
            assert remembering.predict(texts[:1]).references is not None
    finally:
        hook.remove()
    assert victim_only == [True, False]


def test_a_pretrained_classifier_keeps_its_labels_and_unknown_token(pretrained):
    assert (pretrained.labels, pretrained.unknown_token) == (("spam", "ham", "eggs"), "<unk>")


def test_a_model_with_no_trained_head_is_refused(random_roberta):
    with pytest.raises(UserError, match="not a fine-tuned sequence classifier"):
        PretrainedClassifier.open(str(random_roberta))


def test_damaged_and_newer_files_are_refused(tiny_cnn, tmp_path):
    tiny_cnn.save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"broken")
    with pytest.raises(UserError, match="Cannot open the classifier"):
        load_classifier(tmp_path)
    (tmp_path / "classifier.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="newer version"):
        load_classifier(tmp_path)


@pytest.mark.parametrize(
    ("decomposition", "aggregation", "row", "views"),
    [
        ("split", "logits", [1, 2, 3, 4], [[1, 2], [3, 4]]),
        ("mask", "whole", [1, 2, 3, 4], [[2, 4, 0, 0], [0, 0, 6, 8], [1, 2, 3, 4]]),
        ("additive", "whole", [1, 2, 3, 4, 3, 2, 1, 0], [[1, 2, 3, 4], [3, 2, 1, 0], [2, 2, 2, 2]]),
    ],
)
def test_what_each_reference_reads(decomposition, aggregation, row, views):
    embedding = MultiEmbedding(
        2, 4, references=2, decomposition=decomposition, aggregation=aggregation
    )
    assert embedding.views(torch.tensor([[row]]).float())[0, :, 0].tolist() == views


def test_additive_tables_differ_but_average_to_the_pretrained_one():
    embedding = MultiEmbedding(5, 4, references=3, decomposition="additive", aggregation="whole")
    vectors = torch.randn(5, 4)
    embedding.start_from(vectors, spread=0.5)
    views = embedding.views(embedding.table.weight[None])[0]
    torch.testing.assert_close(views[-1], vectors)
    assert not torch.allclose(views[0], views[1])


@pytest.mark.parametrize(
    ("aggregation", "expected"), [("probabilities", 0.7), ("logits", 0.75), ("whole", 0.9)]
)
def test_how_the_victim_is_formed(aggregation, expected):
    logits = torch.tensor([[[0.5, 0.5], [0.9, 0.1]]]).log()
    assert victim_log_probabilities(logits, aggregation).exp()[0, 0] == pytest.approx(expected)


def test_margins_are_log_odds_against_the_best_rival():
    probabilities = np.array([[0.6, 0.3, 0.1], [0.6, 0.3, 0.1]])
    np.testing.assert_allclose(margins(probabilities, np.array([0, 2])), np.log([2, 1 / 6]))


def test_a_vocabulary_stops_reading_at_the_end_of_its_last_token():
    rng, vocabulary = random.Random(0), Vocabulary(["<pad>", "[unk]"], max_length=4)
    for _ in range(500):
        text = "".join(rng.choices(["a", "b-c", " ", "\n ", "<br />", "!"], k=8))
        ends = [token.end for token in tokens(text)]
        assert vocabulary.read_length(text) == (ends[3] if len(ends) > 4 else len(text))
