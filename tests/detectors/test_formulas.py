"""Each detector's formula, against values worked out by hand."""

import random

import numpy as np
import pytest
from scipy.special import expit
from sklearn.covariance import MinCovDet
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.preprocessing import StandardScaler

from tests.detectors.toys import Panel, Sentiment
from treated.detectors import rde, wdr
from treated.detectors.base import FitData
from treated.detectors.confidence import Confidence
from treated.detectors.gradmask import GradMask
from treated.detectors.margin import TreatedMargin
from treated.detectors.trees import Trees
from treated.detectors.vote import Stm, Treated
from treated.errors import UserError
from treated.models.classifier import Prediction
from treated.text import Edit

PANEL = Panel(
    {
        "agree": [[0.8, 0.1, 0.1], [0.6, 0.3, 0.1], [0.7, 0.2, 0.1]],
        "dissent": [[0.8, 0.1, 0.1], [0.2, 0.6, 0.2], [0.7, 0.2, 0.1]],
        "scatter": [[0.9, 0.05, 0.05], [0.1, 0.5, 0.4], [0.2, 0.3, 0.5]],
    }
)
CASES = list(PANEL.table)


def test_a_vote_is_the_share_outside_the_plurality():
    assert Treated(PANEL).score(CASES) == pytest.approx([0, 1 / 3, 2 / 3])
    assert Treated(PANEL).reference_labels(CASES).tolist() == [[0, 0, 0], [0, 1, 0], [0, 1, 2]]


def test_a_vote_steers_by_the_distance_from_agreement():
    _, signal = Treated(PANEL).score_edits("", [Edit(0, 0, case) for case in CASES])
    assert signal == pytest.approx(np.log([0.3 / 0.6, 0.6 / 0.2, 0.5 / 0.1]))


def test_stm_asks_its_ensemble_and_not_the_victim():
    assert Stm(Sentiment(), PANEL).score(CASES) == pytest.approx([0, 1 / 3, 2 / 3])


def test_the_margin_is_that_of_the_most_doubtful_reference():
    assert TreatedMargin(PANEL).score(CASES) == pytest.approx(np.log([0.5, 3, 5]))


def test_confidence_is_one_minus_the_top_probability():
    assert Confidence(PANEL).score(CASES) == pytest.approx([0.3, 1 - 1.7 / 3, 0.6])


@pytest.mark.parametrize(
    ("text", "drop"),
    [
        ("a good film", expit(2) - expit(0)),
        ("great , bad and good", expit(3) - expit(0)),
        ("no opinion", 0),
    ],
)
def test_gradmask_squares_the_largest_drop(text, drop):
    assert GradMask(Sentiment()).score([text]) == pytest.approx([drop**2])


def test_gradmask_masks_only_the_top_three_tokens():
    # Masking "good" would lower the winning class, but three stronger words rank above it.
    assert GradMask(Sentiment()).score(["awful " * 3 + "good " * 5]) == pytest.approx([0])


def test_reactions_are_sorted_margins_padded_with_zeros():
    rows = wdr.reactions(Sentiment(), ["A great, fine but bad film!", "awful"])
    assert rows[0, :6] == pytest.approx([-1, 1, 2, 2, 2, 4])
    assert not rows[0, 6:].any()
    assert not rows[1].any()


def test_trees_as_arrays_equal_scikit_learn():
    rng = np.random.default_rng(0)
    rows, unseen = rng.normal(size=(2, 200, 5))
    booster = GradientBoostingClassifier(init="zero", n_estimators=20, random_state=0)
    booster.fit(rows, rows[:, 0] * rows[:, 1] > 0)
    assert Trees.from_booster(booster).log_odds(unseen) == pytest.approx(
        booster.decision_function(unseen)
    )


class Points(Sentiment):
    """A text is a row number, and the first feature's sign is its class."""

    def __init__(self, points):
        self.points = points

    def features(self, texts):
        return self.points[[int(text) for text in texts]]

    def predict(self, texts):
        positive = expit(self.features(texts)[:, 0])
        return Prediction(np.stack([1 - positive, positive], axis=-1))


def test_rde_equals_the_scikit_learn_pipeline(monkeypatch):
    monkeypatch.setattr(rde, "DIMENSIONS", 3)
    points = np.random.default_rng(0).normal(size=(130, 4)) * [1, 2, 3, 4] + [0, 5, 0, 0]
    texts = [str(row) for row in range(130)]
    detector = rde.Rde.fit(Points(points), FitData(corpus=texts[:120]))

    order = random.Random(0).sample(range(120), 120)  # the estimate's trials depend on it
    scaled = StandardScaler().fit(points[:120]).transform(points)
    projected = KernelPCA(3, kernel="rbf").fit(scaled[:120]).transform(scaled)
    positive = points[:, 0] > 0
    gaussians = [
        MinCovDet(random_state=0).fit(projected[order][positive[order] == c]) for c in (0, 1)
    ]
    expected = [gaussians[int(positive[r])].mahalanobis(projected[[r]])[0] for r in range(120, 130)]
    assert detector.score(texts[120:]) ** 2 == pytest.approx(expected, rel=1e-5)


def test_rde_names_its_reduced_size_and_gives_an_empty_class_the_pooled_gaussian():
    points = np.abs(np.random.default_rng(0).normal(size=(30, 4)))
    detector = rde.Rde.fit(Points(points), FitData(corpus=[str(row) for row in range(30)]))
    assert detector.variant == "10 dimensions"
    whitened = (detector.projection(points) - detector.means[0]) @ detector.whiteners[0]
    assert whitened.T @ whitened / 30 == pytest.approx(np.eye(10), abs=1e-6)


@pytest.mark.parametrize(
    ("cls", "message"),
    [(Stm, "separately trained"), (wdr.Wdr, "successful attacks"), (rde.Rde, "at least 6")],
)
def test_fitting_on_nothing_says_what_is_missing(cls, message):
    with pytest.raises(UserError, match=message):
        cls.fit(Points(np.ones((1, 2))), FitData())
