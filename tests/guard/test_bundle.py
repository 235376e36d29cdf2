import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.detectors.toys import sentiment
from treated import Guard, UserError
from treated.classifiers.function import FunctionClassifier
from treated.detectors.baselines.confidence import Confidence
from treated.detectors.treated import TreatedMargin
from treated.guard import bundle

FIXTURE = Path(__file__).parent / "fixtures" / "format-1"
FILES = sorted(p.relative_to(FIXTURE).as_posix() for p in FIXTURE.rglob("*") if p.is_file())
TEXTS = ["a good film", "", "bad " * 500]


class Custom(Confidence):
    pass


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "guard")


def function_guard(threshold=0.2, detector=Confidence):
    return Guard(detector(FunctionClassifier(sentiment, ["nein", "sí"])), threshold, 0.1)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_bundle_of_the_first_format_gives_its_recorded_verdicts():
    recorded = json.loads((FIXTURE.parent / "format-1-verdicts.json").read_text())
    for verdict, expected in zip(
        Guard.load(FIXTURE)(list(recorded)), recorded.values(), strict=True
    ):
        assert [verdict.label, verdict.score, verdict.flagged] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("network", ["tiny_cnn", "tiny_lstm", "tiny_roberta"])
def test_a_moved_bundle_gives_the_same_verdicts(network, request, tmp_path):
    guard = Guard(TreatedMargin(request.getfixturevalue(network)), -1.25, 0.05)
    guard.save(tmp_path / "new" / "guard")
    moved = (tmp_path / "new" / "guard").rename(tmp_path / "moved")
    loaded = Guard.load(str(moved))
    assert (loaded.threshold, loaded.fpr, loaded(TEXTS)) == (-1.25, 0.05, guard(TEXTS))
    assert {path.suffix for path in contents(moved)} == {".json", ".safetensors"}


def test_a_function_is_not_stored_and_must_be_passed_again(tmp_path):
    function_guard().save(tmp_path)
    assert {path.name for path in contents(tmp_path)} == {"guard.json", "detector.json"}
    assert Guard.load(tmp_path, classifier=sentiment)(TEXTS) == function_guard()(TEXTS)
    with pytest.raises(UserError, match="classifier=your_function"):
        Guard.load(tmp_path)
    with pytest.raises(UserError, match="3 probabilities a text, but there are 2 labels"):
        Guard.load(tmp_path, classifier=lambda texts: [[1, 0, 0]])(["text"])


def test_a_custom_detector_is_never_imported_on_the_bundles_word(monkeypatch, tmp_path):
    (tmp_path / "named_in_bundle.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Custom, "__module__", "named_in_bundle")
        function_guard(detector=Custom).save(tmp_path / "guard")
    with pytest.raises(UserError, match="custom detector 'named_in_bundle:Custom'"):
        Guard.load(tmp_path / "guard", sentiment)
    with pytest.raises(UserError, match="not 'confidence'"):
        Guard.load(tmp_path / "guard", sentiment, detector=Confidence)
    assert type(Guard.load(tmp_path / "guard", sentiment, detector=Custom).detector) is Custom


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["delete", "empty", "cut", "flip"])
def test_damage_to_any_file_is_one_message_that_names_it(folder, name, damage):
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage != "delete":
        flipped = data[:-5] + bytes([data[-5] ^ 1]) + data[-4:]
        (folder / name).write_bytes({"empty": b"", "cut": data[:-9], "flip": flipped}[damage])
    with pytest.raises(UserError, match=name) as error:
        Guard.load(folder)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threshold": 99.0}, "guard.json was changed"),
        ({"format": "one"}, "damaged"),
        ({"format": bundle.FORMAT_VERSION + 1}, "Upgrade"),
    ],
)
def test_an_edited_or_newer_manifest_is_refused(folder, change, message):
    manifest = json.loads((folder / "guard.json").read_text())
    (folder / "guard.json").write_text(json.dumps(manifest | change))
    with pytest.raises(UserError, match=message):
        Guard.load(folder)


def test_a_file_that_matches_its_checksum_but_cannot_be_read_is_damage(tmp_path):
    class Unreadable(Confidence):
        @classmethod
        def load(cls, classifier, folder):
            return json.loads("{")

    function_guard(detector=Unreadable).save(tmp_path)
    with pytest.raises(UserError, match=r"damaged \(JSONDecodeError"):
        Guard.load(tmp_path, sentiment, detector=Unreadable)


def test_notes_may_be_added_beside_the_parts_but_not_in_them(folder):
    (folder / "README.md").write_text("ours")
    (folder / "classifier" / ".DS_Store").write_text("litter")
    Guard.load(folder)
    (folder / "classifier" / "added_tokens.json").write_text("{}")
    with pytest.raises(UserError, match=r"added_tokens\.json was added"):
        Guard.load(folder)


def test_a_wrong_path_is_explained(folder):
    with pytest.raises(UserError, match="no such folder"):
        Guard.load(folder / "missing")
    with pytest.raises(UserError, match=r"Did you mean .*guard\?"):
        Guard.load(folder.parent)


@pytest.mark.parametrize("device", ["gpu", "cuda:99"])
def test_a_missing_device_is_not_blamed_on_the_bundle(device):
    with pytest.raises(UserError, match=f"Cannot use the device '{device}'"):
        Guard.load(FIXTURE, device=device)


def test_saving_replaces_an_earlier_bundle_whole(folder):
    function_guard(0.25).save(folder)
    assert Guard.load(folder, sentiment).threshold == 0.25
    assert {path.name for path in contents(folder.parent)} == {"guard.json", "detector.json"}


@pytest.mark.parametrize("target", ["guard", "guard/notes.txt", "guard/notes.txt/in", ".", "other"])
def test_saving_never_destroys_what_is_not_a_bundle(folder, target):
    (folder / "notes.txt").write_text("mine")
    (folder.parent / "other").mkdir()
    (folder.parent / "other" / "guard.json").write_text('{"of": "another program"}')
    before = contents(folder.parent)
    with pytest.raises(UserError, match="Cannot save the guard"):
        function_guard().save(folder.parent / target)
    assert contents(folder.parent) == before


def test_a_failed_save_leaves_the_earlier_bundle(folder):
    class Unlucky(Confidence):
        def save(self, folder):
            (folder / "half").write_text("written")
            raise OSError(28, "No space left on device")

    before = contents(folder.parent)
    with pytest.raises(UserError, match="No space left"):
        function_guard(detector=Unlucky).save(folder)
    assert contents(folder.parent) == before


def test_a_guard_needs_no_training_attack_or_tracking_library(tiny_roberta, tmp_path):
    Guard(TreatedMargin(tiny_roberta), 0).save(tmp_path / "roberta")
    script = """
import sys
from treated import Guard
from treated.detectors import registry
import treated.guard.commands
for name in registry.NAMES:
    registry.detector_class(name)
for folder in sys.argv[1:]:
    assert len(Guard.load(folder)(["a text"])) == 1
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, FIXTURE, tmp_path / "roberta"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "torch" in modules
    assert not modules & {"pytorch_lightning", "lightning", "textattack", "wandb"}


def test_a_leading_tilde_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    function_guard().save("~/guard")
    assert (tmp_path / "guard" / "guard.json").exists()
    assert Guard.load("~/guard", classifier=sentiment).threshold == 0.2


def test_a_default_guard_of_the_first_format_gives_its_recorded_verdicts():
    recorded = json.loads((FIXTURE.parent / "format-1-combined-verdicts.json").read_text())
    guard = Guard.load(FIXTURE.parent / "format-1-combined", classifier=sentiment)
    for verdict, expected in zip(guard(list(recorded)), recorded.values(), strict=True):
        repaired = verdict.repair and verdict.repair.text
        assert [verdict.label, verdict.score, repaired] == pytest.approx(expected, abs=1e-3)
