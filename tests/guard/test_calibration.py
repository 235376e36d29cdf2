import numpy as np
import pytest

from tests.detectors.toys import Panel, sentiment
from treated import Detector, Guard, UserError
from treated.data import resources
from treated.guard.calibration import check_enough_texts, conformal_threshold
from treated.pipeline.plan import settled
from treated.pipeline.schema import Config

TEXTS = [f"text {number}" for number in range(200)]


class Spy(Detector):
    """Remembers what it was fitted and calibrated on."""

    needs = frozenset({"corpus", "lexicons", "attacks"})

    @classmethod
    def fit(cls, classifier, data):
        spy = cls(classifier)
        spy.data, spy.fitted = data, {*data.corpus, *data.validation}
        return spy

    def score(self, texts):
        self.scored = list(texts)
        return np.arange(len(texts))


def spy_on(texts, fpr=0.1, lexicons=(), **options):
    return Guard.calibrate(sentiment, texts, fpr, detector=Spy, lexicons=lexicons, **options)


@pytest.mark.parametrize(
    ("count", "fpr", "rank"), [(9, 0.1, 9), (19, 0.1, 18), (100, 0.05, 96), (9, 0.7, 3)]
)
def test_the_threshold_is_the_conformal_order_statistic(count, fpr, rank):
    assert conformal_threshold(np.arange(count, 0, -1.0), fpr) == rank


def test_new_texts_are_flagged_at_the_promised_rate():
    scores = np.random.default_rng(0).normal(size=(5000, 31))
    flagged = np.mean([row[0] > conformal_threshold(row[1:], 0.1) for row in scores])
    assert flagged == pytest.approx(3 / 31, abs=0.012)


@pytest.mark.parametrize(("fpr", "needed"), [(0.1, 9), (0.01, 99), (0.03, 33), (1e-5, 99_999)])
def test_too_few_texts_says_how_many_are_needed(fpr, needed):
    check_enough_texts(needed, fpr)
    with pytest.raises(UserError, match=f"at least {needed} clean"):
        check_enough_texts(needed - 1, fpr)


def test_the_number_needed_includes_the_texts_to_fit_on():
    with pytest.raises(UserError, match="at least 109 different"):
        spy_on(TEXTS[:108], 0.01)
    assert len(spy_on(TEXTS[:109], 0.01).detector.scored) == 99


@pytest.mark.parametrize("fpr", [0, 1, 5, -0.1, float("nan"), "0.1", None])
def test_a_bad_rate_is_refused(fpr):
    with pytest.raises(UserError, match="between 0 and 1"):
        spy_on(TEXTS, fpr)


def test_no_copy_of_a_threshold_text_is_fitted_on():
    spy = spy_on(TEXTS * 2).detector
    assert (len(spy.data.corpus), len(spy.data.validation), len(spy.scored)) == (80, 20, 100)
    assert spy.fitted.isdisjoint(spy.scored)


def test_a_corpus_leaves_all_clean_texts_to_the_threshold():
    spy = spy_on(TEXTS[:100], corpus=TEXTS[100:]).detector
    assert (spy.scored, spy.fitted) == (TEXTS[:100], set(TEXTS[100:]))
    with pytest.raises(UserError, match="not among the calibration texts"):
        spy_on(TEXTS[:100], corpus=TEXTS[100:105])


def test_the_originals_of_attacks_do_not_set_the_threshold():
    spy = spy_on(TEXTS[:100], corpus=TEXTS[100:], attacked=[(TEXTS[0], "txet 0")]).detector
    assert spy.scored == TEXTS[1:100]


def test_the_seed_decides_the_division():
    first, again, other = (spy_on(TEXTS, seed=seed).detector.scored for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("at_hand", [False, True])
def test_the_default_lexicon_is_wordnet_whatever_the_cache_holds(at_hand, monkeypatch):
    monkeypatch.setattr(resources, "available", lambda name: at_hand)
    assert spy_on(TEXTS, lexicons=None).detector.data.lexicons == ("wordnet",)
    config = settled(Config())
    assert (config.detect.lexicons, config.model.vectors) == (["wordnet"], "random")
    with pytest.raises(UserError, match="lexicons must be"):
        spy_on(TEXTS, lexicons=["roget"])


def test_a_vote_is_not_calibrated():
    guard = Guard.calibrate(Panel({"": [[1, 0], [0, 1]]}), [], detector="treated")
    assert (guard.threshold, guard.fpr) == (0, None)


def test_a_detector_that_cannot_run_says_why():
    with pytest.raises(UserError, match="treated-margin: it needs a model trained with reference"):
        Guard.calibrate(sentiment, TEXTS, detector="treated-margin")
