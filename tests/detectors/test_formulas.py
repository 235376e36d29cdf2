"""Each detector's formula, against values worked out by hand."""

import random

import numpy as np
import pytest
from scipy.special import expit
from sklearn.covariance import MinCovDet
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import GradientBoostingClassifier

from tests.detectors.toys import Panel, Sentiment
from treated.classifiers.base import Prediction
from treated.compat.detectors import GradMaskV1
from treated.detectors.base import FitData
from treated.detectors.baselines import boosting, rde, wdr
from treated.detectors.baselines.boosting import Trees
from treated.detectors.baselines.confidence import Confidence
from treated.detectors.baselines.gradmask import GradMask
from treated.detectors.baselines.tuning import best_setting
from treated.detectors.treated import Stm, Treated, TreatedMargin
from treated.errors import UserError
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
def test_gradmask_squares_the_drop(text, drop):
    assert GradMask(Sentiment()).score([text]) == pytest.approx([drop**2])


def test_gradmask_masks_one_token_and_squares_a_rise_too():
    # Masking "good" would lower the winning class, but three stronger words rank above it.
    text = "awful " * 3 + "good " * 5
    assert GradMask(Sentiment()).score([text]) == pytest.approx([(expit(1) - expit(4)) ** 2])
    assert GradMask(Sentiment(), 4).score([text]) == pytest.approx([(expit(1) - expit(-1)) ** 2])
    assert GradMaskV1(Sentiment()).score([text]) == [0]


def test_gradmask_hides_a_token_by_the_networks_own_mask():
    masking = type("Masking", (Sentiment,), {"mask_token": "fine"})()
    assert GradMask(masking).score(["great"]) == pytest.approx([(expit(3) - expit(1)) ** 2])


def test_gradmask_masks_more_tokens_only_if_that_finds_more_attacks():
    def fitted(*attacked):
        detector = GradMask.fit(Sentiment(), FitData(attacked=attacked))
        return detector.masked_tokens, detector.variant

    assert fitted() == fitted(("great great", "good")) == (1, "")
    assert fitted(("great fine", "awful good good")) == (2, "tuned to 2 masked tokens")


def test_tuning_passes_over_a_setting_that_ranks_well_and_catches_nothing():
    clean = np.arange(10.0)
    ranks_well = np.r_[clean, np.full(10, 8.5)]
    catches = np.r_[clean, np.full(7, 10), np.full(3, -1)]
    assert best_setting({"ranks": ranks_well, "catches": catches}, fpr=0.05) == "catches"


def test_reactions_are_sorted_margins_padded_with_zeros():
    rows = wdr.reactions(Sentiment(), ["A great, fine but bad film!", "awful"])
    assert rows[0, :6] == pytest.approx([-1, 1, 2, 2, 2, 4])
    assert not rows[0, 6:].any()
    assert not rows[1].any()


def test_wdr_takes_the_booster_that_does_best_on_attacks_that_it_did_not_see(monkeypatch):
    attacked = [("great " * n + "good", "bad " * n + "good " * n + "fine") for n in range(1, 11)]
    assert len(wdr.Wdr.fit(Sentiment(), FitData(attacked=attacked)).trees.roots) == 29
    monkeypatch.setitem(
        boosting.BOOSTERS, boosting.AUTHORS, {"min_samples_leaf": 100}
    )  # it cannot split
    assert wdr.Wdr.fit(Sentiment(), FitData(attacked=attacked)).variant == "tuned to 200 trees"
    assert wdr.Wdr.fit(Sentiment(), FitData(attacked=attacked[:1])).variant == ""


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
    points = np.random.default_rng(0).normal(size=(130, 4)) * [0.5, 1, 1.5, 2] + [0, 5, 0, 0]
    texts = [str(row) for row in range(130)]
    detector = rde.Rde.fit(Points(points), FitData(corpus=texts[:120]))

    order = random.Random(0).sample(range(120), 120)  # the estimate's trials depend on it
    projected = KernelPCA(3, kernel="rbf").fit(points[:120]).transform(points)
    positive = points[:, 0] > 0
    gaussians = [
        MinCovDet(random_state=0).fit(projected[order][positive[order] == c]) for c in (0, 1)
    ]
    expected = [gaussians[int(positive[r])].mahalanobis(projected[[r]])[0] for r in range(120, 130)]
    assert detector.score(texts[120:]) ** 2 == pytest.approx(expected, rel=1e-5)


def test_rde_is_not_led_by_nearly_dead_units():
    rng = np.random.default_rng(0)
    points = np.c_[rng.normal(size=(62, 2)), rng.normal(size=(62, 4)) * 1e-6]
    points[60:] = [0.5, 0, 0, 0, 0, 0], [0.5, 0, 1e-4, 0, 0, 0]
    detector = rde.Rde.fit(Points(points), FitData(corpus=[str(row) for row in range(60)]))
    assert detector.score(["61"]) == pytest.approx(detector.score(["60"]), rel=1e-2)


def test_rde_is_tuned_to_features_whose_spread_the_authors_kernel_does_not_suit():
    points = np.random.default_rng(0).normal(size=(100, 4)) * 100
    points[80:, 1] += 300
    texts = [str(row) for row in range(100)]
    data = FitData(corpus=texts[:60], attacked=list(zip(texts[60:80], texts[80:], strict=True)))
    assert "kernel radius" in rde.Rde.fit(Points(points), data).variant


def test_rde_fits_features_too_close_for_the_authors_kernel():
    points = np.random.default_rng(0).normal(size=(32, 4)) * 1e-5
    points[30:] = [1e-5, 0, 0, 0], [1e-5, 4e-5, 0, 0]
    detector = rde.Rde.fit(Points(points), FitData(corpus=[str(row) for row in range(30)]))
    usual, odd = detector.score(["30", "31"])
    assert usual < odd and "kernel radius" in detector.variant


@pytest.mark.parametrize(("spread", "warns"), [(1, False), (100, True)])
def test_an_untuned_rde_says_when_the_authors_kernel_is_too_narrow(caplog, spread, warns):
    points = np.random.default_rng(0).normal(size=(12, 4)) * spread
    rde.Rde.fit(Points(points), FitData(corpus=[str(row) for row in range(12)]))
    assert ("spread too widely" in caplog.text) == warns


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
