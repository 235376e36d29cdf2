"""`detect.options` reach a detector, its cache key, its results and its bundle."""

import numpy as np
import pytest

import treated
from tests.tiny_run import write_config
from treated import Detector, Guard, UserError


class Mine(Detector):
    def __init__(self, classifier, window=1):
        super().__init__(classifier)
        self.window = window

    def score(self, texts):
        return np.array([float(len(text) % self.window) for text in texts])


class Deaf(Mine):
    @classmethod
    def fit(cls, classifier, data):
        return cls(classifier)


class Forgetful(Mine):
    @classmethod
    def fit(cls, classifier, data):
        return cls(classifier, **data.options)

    @classmethod
    def load(cls, classifier, folder):
        return cls(classifier)


class Coin(Detector):
    def score(self, texts):
        return np.random.random(len(texts))

    @classmethod
    def fit(cls, classifier, data):
        return cls(classifier, **data.options)


@pytest.fixture
def run(tmp_path, toy_files):
    config = write_config(tmp_path, toy_files)
    own = (f"out={tmp_path / 'out'}", "wandb.mode=disabled", "detect.tuning_examples=0")
    return lambda *overrides, **objects: treated.run(config, *own, *overrides, **objects)


def test_an_option_is_fitted_reported_and_stored(run, tmp_path):
    name = f"{__name__}:Mine"
    for window in (5, 7):
        settings = (f"detect.methods={name}", f"detect.guard={name}")
        done = run(*settings, f"detect.options.Mine.window={window}")
        assert done.results.options.tolist() == [f"window={window}"]
        assert f"with window={window}" in (tmp_path / "out" / "report.html").read_text()
        assert done.scores["clean", name].max() == window - 1
    guard = Guard.load(tmp_path / "out" / "guard", detector=Mine)
    assert guard.detector.window == 7 and "(with window=7)" in repr(guard)
    texts, other = [f"text {n}" for n in range(20)], lambda texts: guard.classifier(texts)
    assert guard.recalibrate(texts, classifier=other).detector.window == 7


@pytest.mark.parametrize(
    ("detector", "setting"), [("gradmask", "masked_tokens=3"), ("rde", "dimensions=4")]
)
def test_a_built_in_detector_names_its_option_once(run, detector, setting):
    (row,) = run(f"detect.methods={detector}", f"detect.options.{detector}.{setting}").rows
    assert (row.variant, row.options) == (f"with {setting}", setting)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("Mien.window=2", "Unknown detector in detect.options 'Mien'. Did you mean 'Mine'"),
        ("Mine.windw=2", "Mine cannot take its options: .*windw"),
        ("confidence.window=2", "confidence cannot take its options"),
        ("gradmask.tokens=2", "no option 'tokens', only masked_tokens"),
        ("gradmask.masked_tokens=0", "a whole number from 1 to 512, not 0"),
        ("gradmask.masked_tokens=true", "a whole number"),
        ("Deaf.window=2", "did not read from data.options"),
        ("Forgetful.window=5", "Forgetful scores otherwise once it is loaded again"),
        ("Forgetful.windw=5", "Forgetful cannot take its options"),
        ("Mine=2", "Bad value for detect.options.Mine: write detect.options.NAME.KEY"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(run, setting, message):
    with pytest.raises(UserError, match=message):
        run(
            f"detect.options.{setting}", detectors=[Mine, Deaf, Forgetful, "gradmask", "confidence"]
        )


def test_every_figure_of_a_random_detector_is_of_one_draw(run, tmp_path, monkeypatch):
    settings = ("attack.examples=60", "attack.goals=flip,adaptive", "detect.fpr=0.5")
    done = run(*settings, detectors=[Coin])
    flip, adaptive = done.rows
    originals = done.scores["original", "deepwordbug", "flip", "Coin"]
    assert len(originals) > 10 and set(originals) <= set(done.scores["clean", "Coin"])
    assert flip.fpr.value == np.mean(originals > flip.threshold)
    assert adaptive.successes and adaptive.through == adaptive.attack_success
    monkeypatch.setenv("TREATED_CACHE", str(tmp_path / "another machine"))
    again = run(*settings[::2], detectors=[Coin]).rows[0]
    assert (again.tpr, again.fpr_clean) == (flip.tpr, flip.fpr_clean)
