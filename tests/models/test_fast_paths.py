"""The tabled and incremental paths are held to the plain forward pass."""

import random

import numpy as np
import pytest
import torch
from torch.nn import functional

from treated.classifiers import tables
from treated.classifiers.loading import as_classifier, build_network
from treated.classifiers.trained import TrainedClassifier
from treated.models.network import Architecture
from treated.models.vocabulary import Vocabulary
from treated.products import product
from treated.text import Edit

PIECES = [
    *(
        "good",
        "bad",
        "Film",
        "don't",
        "it's",
        "naïve",
        "İstanbul",
        "日本語",
        "😀",
        "[UNK]",
        "unseen",
    ),
    *("<br />", "<br", "/>", "well-made", ",", "!?", "'", "a.b", "", " ", "\n", "\u00a0", "\x1c"),
]
MAX_LENGTH = 9


def random_text(rng, most):
    return "".join(
        rng.choice(PIECES) + rng.choice(["", " ", " "]) for _ in range(rng.randint(0, most))
    )


def random_edit(rng, text):
    start = rng.randint(0, len(text))
    end = min(start + rng.choice([0, 1, 4, 12, 500]), len(text))
    return Edit(start, end, random_text(rng, rng.choice([1, 3, 12])))


def random_classifier(network, **settings):
    vocabulary = Vocabulary.build(
        [" ".join(PIECES[:10] + PIECES[11:])], size=100, min_count=1, max_length=MAX_LENGTH
    )
    torch.manual_seed(0)
    architecture = Architecture(
        network, len(vocabulary), 3, embedding_dim=12, filters=8, units=8, hidden_dim=8, **settings
    )
    return as_classifier(build_network(architecture), vocabulary, "abc")


@pytest.mark.parametrize(
    ("network", "settings"),
    [
        ("cnn", {}),
        ("cnn", {"kernel_size": 1, "aggregation": "logits"}),
        ("cnn", {"kernel_size": 4, "decomposition": "mask", "aggregation": "whole"}),
        ("cnn", {"kernel_size": 5, "decomposition": "additive"}),
        ("lstm", {}),
        ("lstm", {"decomposition": "additive", "aggregation": "whole"}),
    ],
)
def test_tables_score_texts_and_edits_as_the_network_does(network, settings, monkeypatch):
    monkeypatch.setattr(tables, "_RESPONSES_AT_ONCE", 100)
    monkeypatch.setattr(tables, "_STATES_AT_ONCE", 30)
    classifier = random_classifier(network, **settings)
    untabled = TrainedClassifier(classifier.network, classifier.encoder, classifier.labels)
    rng = random.Random(0)
    for _ in range(80):
        text = random_text(rng, 16)
        edits = [random_edit(rng, text) for _ in range(20)]
        edited = [edit.apply(text) for edit in edits]
        plain = untabled.predict(edited)
        for fast in (classifier.predict_edits(text, edits), classifier.predict(edited)):
            np.testing.assert_allclose(fast.probabilities, plain.probabilities, atol=1e-6)
            np.testing.assert_allclose(fast.references, plain.references, atol=1e-6)


@pytest.mark.parametrize("rows", [0, 5, 64, 100])
@pytest.mark.parametrize("stack", [(), (3,)])
def test_a_product_in_blocks_is_the_whole_product(rows, stack):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(250, rows)).T, rng.normal(size=(*stack, 250, 130))
    np.testing.assert_allclose(product(left, right), left @ right, atol=1e-10)


@pytest.mark.parametrize("kernel_size", [2, 3])
def test_winning_windows_give_the_dense_gradients(kernel_size):
    torch.manual_seed(0)
    network = build_network(Architecture("cnn", 5, embedding_dim=12, kernel_size=kernel_size))
    sequences = torch.randn(4, 7, 4, requires_grad=True)
    present = torch.arange(7) < torch.tensor([7, 1, 3, 5])[:, None]
    responses = network.convolution(functional.pad(sequences.transpose(1, 2), network.margins))
    dense = responses.masked_fill(~present[:, None], -torch.inf).amax(2).relu()
    sparse = network.pool(sequences, present)
    torch.testing.assert_close(sparse, dense)

    inputs, upstream = [sequences, *network.convolution.parameters()], torch.randn_like(dense)
    torch.testing.assert_close(
        torch.autograd.grad(sparse, inputs, upstream), torch.autograd.grad(dense, inputs, upstream)
    )
