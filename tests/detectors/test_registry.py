import numpy as np
import pytest

from tests.detectors.toys import Panel, Sentiment, sentiment
from treated import Guard
from treated.classifiers.function import FunctionClassifier
from treated.detectors import registry
from treated.detectors.baselines.confidence import Confidence
from treated.errors import UserError
from treated.text import Edit


def test_names_and_classes_map_both_ways():
    for name in registry.NAMES:
        assert registry.detector_name(registry.detector_class(name)) == name
    assert (
        registry.detector_class("treated.detectors.baselines.confidence:Confidence") is Confidence
    )
    assert registry.detector_class(Confidence) is Confidence


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("fgsw", "Did you mean 'fgws'"),
        ("", "Unknown detector"),
        (".relative:Class", "Unknown detector"),
        ("no_such_module:Class", "Cannot import"),
        ("json:Missing", "Cannot import"),
        ("json:loads", "not a subclass"),
        (dict, "not a subclass"),
        (Confidence(Sentiment()), "not a subclass"),
        ("treated.detectors.base:Detector", "with a score method"),
    ],
)
def test_a_bad_name_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        registry.detector_class(name)


@pytest.mark.parametrize(
    ("classifier", "refused"),
    [
        (Sentiment(), {"treated", "treated-margin", "stm"}),
        (Panel({"": [[1, 0], [1, 0]]}), {"gradmask", "rde"}),
        (
            FunctionClassifier(sentiment, [0, 1]),
            {"treated", "treated-margin", "stm", "gradmask", "rde"},
        ),
    ],
)
def test_detectors_that_cannot_run_say_so(classifier, refused):
    classes = {name: registry.detector_class(name) for name in registry.NAMES}
    assert {n for n, cls in classes.items() if registry.unmet_need(cls, classifier)} == refused


def test_a_subclass_with_its_own_score_is_scored_by_it_everywhere():
    class Lengths(registry.detector_class("confidence")):
        def score(self, texts):
            return np.array([float(len(text)) for text in texts])

    detector = Lengths(Sentiment())
    assert Guard(detector, 0)(["good"])[0].score == 4
    assert detector.score_edits("good", [Edit(0, 0, "so ")])[0].tolist() == [7]
