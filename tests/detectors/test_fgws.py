from collections import Counter

import numpy as np
import pytest
from scipy.special import expit

from tests.detectors.toys import Sentiment
from treated.data import lexicons, resources
from treated.detectors.base import FitData
from treated.detectors.baselines import fgws
from treated.detectors.baselines.fgws import Fgws
from treated.detectors.registry import load_detector, save_detector
from treated.errors import UserError

SYNONYMS = {
    "good": ("fine", "Estimable"),
    "fine": ("good",),
    "estimable": ("fine", "good"),
    "bad": ("awful",),
    "awful": ("bad",),
}
GLOVE = {"good": 0.0, "goodish": 0.1, "fine": 0.5, "bad": 2.5, "meh": 2.6, "awful": 3.0}  # angles
COUNTS = Counter(film=20, good=9, bad=9, fine=3, awful=1)
CORPUS = list(COUNTS.elements())


@pytest.fixture(autouse=True)
def small_lexicons(monkeypatch, tmp_path):
    # The lengths differ, so that the nearest word by angle is not the nearest by distance.
    points = [(np.cos(angle), np.sin(angle)) for angle in GLOVE.values()]
    vectors = lexicons.Vectors(list(GLOVE), np.float32(points * np.c_[[9, 1, 1, 9, 1, 1]]))
    monkeypatch.setenv("TREATED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(lexicons, "wordnet_synonyms", lambda word: SYNONYMS.get(word, ()))
    monkeypatch.setattr(lexicons, "glove", lambda: vectors)
    monkeypatch.setattr(resources, "fingerprint", lambda name: "small")


def fit(allowed=("wordnet",), **data):
    return Fgws.fit(Sentiment(), FitData(corpus=CORPUS, lexicons=allowed, public=True, **data))


def test_each_word_gets_its_most_frequent_neighbour_if_that_is_more_frequent():
    by_wordnet = {"estimable": "good", "fine": "good", "awful": "bad"}
    assert fgws.frequent_substitutes(COUNTS, ["wordnet"]) == by_wordnet
    # A corpus word has one synonym on average, so one GloVe neighbour counts.
    both = fgws.frequent_substitutes(COUNTS, ["wordnet", "glove"])
    assert both == by_wordnet | {"goodish": "good", "meh": "bad"}


def test_the_score_is_the_drop_in_the_predicted_class_and_a_rise_is_none():
    scores = fit().score(["An Estimable, bad film", "a good film", "fine"])
    assert scores == pytest.approx([expit(2) - expit(0), 0, 0])


@pytest.mark.parametrize(
    ("adversarial", "delta", "replaced"),
    [
        ("estimable bad", 0, {"estimable"}),  # unseen words are rare at any delta
        ("awful good", 10, {"estimable", "awful"}),
        ("fine bad", 30, {"estimable", "awful", "fine"}),
    ],
)
def test_delta_is_the_lowest_that_catches_most_attacks(adversarial, delta, replaced):
    detector = fit(attacked=[("good", adversarial)], validation=["good film", "bad film"])
    assert (detector.delta, set(detector.substitutes)) == (delta, replaced)


@pytest.mark.parametrize(
    ("allowed", "attacked", "variant"),
    [
        (("wordnet", "glove", "counterfitted"), [("good", "fine")], ""),
        (("wordnet", "counterfitted"), [("good", "fine")], "WordNet only"),
        (("glove",), [], "GloVe only, delta not tuned"),
    ],
)
def test_departures_from_the_paper_are_named(allowed, attacked, variant):
    assert fit(allowed, attacked=attacked).variant == variant


@pytest.mark.parametrize(
    ("allowed", "withheld"), [("wordnet", "glove"), ("glove", "wordnet_synonyms")]
)
def test_a_withheld_lexicon_is_never_read(monkeypatch, allowed, withheld):
    monkeypatch.delattr(lexicons, withheld)
    assert fit((allowed,)).substitutes["fine"] == "good"


def test_a_saved_detector_needs_no_lexicon(monkeypatch, tmp_path):
    save_detector(fit(), tmp_path / "fgws")
    monkeypatch.delattr(lexicons, "wordnet_synonyms")
    loaded = load_detector(Fgws, Sentiment(), tmp_path / "fgws")
    assert loaded.score(["estimable bad"]) == pytest.approx([expit(2) - 0.5])


def test_it_refuses_to_run_blind():
    with pytest.raises(UserError, match="needs a lexicon"):
        fit(("counterfitted",))
    with pytest.raises(UserError, match="corpus"):
        Fgws.fit(Sentiment(), FitData(corpus=["?!"], lexicons=["wordnet"]))
