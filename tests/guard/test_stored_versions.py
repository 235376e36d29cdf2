"""A bundle keeps its verdicts, whichever version of its detector wrote it."""

import json
from dataclasses import asdict
from operator import attrgetter

import numpy as np
import pytest

from tests.detectors.toys import sentiment
from tests.guard.store_version import STORED, unpacked
from treated import Detector, Guard, UserError
from treated.classifiers.function import FunctionClassifier
from treated.compat.detectors import EARLIER
from treated.detectors import registry
from treated.detectors.baselines.confidence import Confidence

STEMS = sorted(path.stem for path in STORED.glob("*.zip"))


def test_every_version_of_every_detector_has_a_stored_bundle():
    registered = {
        f"{name}-{version}"
        for name in registry.NAMES
        for version in [*EARLIER.get(name, ()), registry.detector_class(name).version]
    }
    assert registered <= set(STEMS), "run: python -m tests.guard.store_version NAME"


@pytest.mark.parametrize("stem", ["fgws-1", "wdr-1", "channel-2", "combined-4"])
def test_detectors_fitted_before_quotes_were_made_plain_read_them_as_typed(stem, tmp_path):
    Guard.load(unpacked(stem, tmp_path)).save(tmp_path / "again")
    detector = Guard.load(tmp_path / "again").detector
    channel = {"channel-2": "channel.parameters", "combined-4": "swap.extractor.channel.parameters"}
    assert (attrgetter(channel[stem])(detector) if stem in channel else detector).as_typed


@pytest.mark.parametrize("stem", STEMS)
def test_a_stored_bundle_gives_its_verdicts_and_does_so_when_saved_again(stem, tmp_path):
    name = stem.rpartition("-")[0]
    rows = [json.loads(line) for line in (STORED / f"{stem}.jsonl").read_text().splitlines()]
    assert {row["flagged"] for row in rows} == {False, True}
    stored = Guard.load(unpacked(stem, tmp_path))
    stored.save(tmp_path / "again")
    for guard in (stored, Guard.load(tmp_path / "again")):
        assert repr(guard).split()[1].rstrip(",") == name
        for row, verdict in zip(rows, guard([row["text"] for row in rows]), strict=True):
            found = json.loads(json.dumps({"text": row["text"], **asdict(verdict)}))
            close = {key: pytest.approx(row[key], 1e-3, 1e-4) for key in ("score", "confidence")}
            assert {key: found[key] for key in row} == row | close


def constant_detector(name, number, **members):
    """A user's detector that scores every text by its version."""
    members |= {"version": number, "score": lambda self, texts: np.full(len(texts), number)}
    return type(name, (Detector,), members)


def save(cls, folder):
    Guard(cls(FunctionClassifier(sentiment, [0, 1])), 0.5).save(folder)


def test_a_users_earlier_versions_keep_their_scores_and_their_name(tmp_path):
    second = constant_detector("MineV2", 2, previous=constant_detector("MineV1", 1))
    # The new version's needs do not bind the earlier ones.
    third = constant_detector("Mine", 3, previous=second, needs=frozenset({"references"}))
    for version in (1, 2):
        save(constant_detector("Mine", version), tmp_path)
        Guard.load(tmp_path, sentiment, detector=third).save(tmp_path)
        guard = Guard.load(tmp_path, sentiment, detector=third)
        assert guard.scores(["good"]).tolist() == [version]
        assert ":Mine," in repr(guard)


def test_a_bundle_from_a_newer_release_is_refused(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(Confidence, "version", 99)
        save(Confidence, tmp_path)
    with pytest.raises(UserError, match=r"version 99 of the detector confidence.*Upgrade treated"):
        Guard.load(tmp_path, sentiment)


def test_a_subclass_is_not_loaded_as_its_parents_earlier_version(tmp_path):
    save(constant_detector("Mine", 1), tmp_path)
    parent = constant_detector("Parent", 2, previous=constant_detector("ParentV1", 1))
    with pytest.raises(UserError, match=r"Set Mine\.previous to the class of version 1"):
        Guard.load(tmp_path, sentiment, detector=type("Mine", (parent,), {}))


def test_a_new_version_that_keeps_the_old_number_is_refused():
    mine = constant_detector("Mine", 1, previous=constant_detector("MineV1", 1))
    with pytest.raises(UserError, match=r"Mine\.version must be above"):
        Guard.calibrate(sentiment, ["good"], detector=mine)
