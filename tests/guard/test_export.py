"""`treated export`, from a bundle to a bundle."""

import json
import tempfile
from dataclasses import asdict, replace

import numpy as np
import pytest

from tests.detectors.toys import sentiment
from tests.guard.store_version import STORED, TEXTS, unpacked
from tests.models.hub_models import CORPUS, build
from treated import Guard, UserError, Verdict
from treated.classifiers import exported
from treated.classifiers.sources import open_classifier
from treated.cli import main
from treated.compat import bundles
from treated.detectors import registry
from treated.guard import bundle, export
from treated.guard.calibration import threshold_above

WHITE_BOX = ("gradmask-1", "gradmask-2", "rde-1", "rde-2")
FUNCTION = ("--classifier", "tests.detectors.toys:sentiment")


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    """Exports to tmp_path / "out". A refusal must leave nothing behind."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))

    def run(folder, *flags):
        before = sorted(tmp_path.iterdir())
        status = main(["export", str(folder), "--out", str(tmp_path / "out"), *map(str, flags)])
        assert not list(scratch.glob("treated-*"))
        assert status == 0 or sorted(tmp_path.iterdir()) == before
        return status, capsys.readouterr().err

    return run


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "clean.txt").write_text("\n".join(CORPUS))
    return tmp_path / "clean.txt"


@pytest.fixture
def bert_guard(tmp_path):
    model = open_classifier(build("bert", tmp_path / "bert"))
    Guard.calibrate(model, CORPUS, detector="confidence", protect=["eggs"]).save(tmp_path / "guard")
    return tmp_path / "guard"


def manifest(folder):
    return json.loads((folder / "guard.json").read_text())


@pytest.mark.parametrize(
    "stem", sorted({path.stem for path in STORED.glob("*.zip")} - {*WHITE_BOX, "mlmd-1"})
)
def test_every_stored_guard_keeps_its_verdicts(stem, run, tmp_path):
    original = Guard.load(unpacked(stem, tmp_path))
    assert run(tmp_path / stem)[0] == 0
    copy = Guard.load(tmp_path / "out")
    assert repr(copy) == repr(original)
    for old, new in zip(original(TEXTS), copy(TEXTS), strict=True):
        close = {key: pytest.approx(getattr(old, key), abs=1e-4) for key in ("score", "confidence")}
        assert asdict(new) == asdict(old) | close
    assert manifest(tmp_path / "out")["format"] == 4
    on_torch = {"weights.safetensors", "model.safetensors"}
    assert not on_torch & {path.name for path in (tmp_path / "out").rglob("*")}


@pytest.mark.parametrize("stem", WHITE_BOX)
def test_a_detector_that_opens_the_network_is_refused(stem, run, tmp_path):
    status, message = run(unpacked(stem, tmp_path))
    assert status == 2
    assert "gradients or features" in message


def test_mlmd_is_refused(run, tmp_path):
    status, message = run(unpacked("mlmd-1", tmp_path))
    assert status == 2
    assert "only on PyTorch" in message


def test_an_export_is_a_bundle_like_any_other(bert_guard, clean, run, tmp_path, monkeypatch):
    status, message = run(bert_guard, "--texts", clean)
    assert status == 0
    assert "100 of yours" in message
    out = tmp_path / "out"
    assert manifest(out)["fingerprint"]["probes"] == manifest(bert_guard)["fingerprint"]["probes"]
    assert Guard.load(out).protect == ("eggs",)
    assert Guard.load(bert_guard, out / "classifier")  # it passes the original's fingerprint
    calibrate = ["calibrate", str(out / "classifier"), str(clean), "--out", str(tmp_path / "new")]
    assert main([*calibrate, "--max-length", "8"]) == 2
    assert main([*calibrate, "--detector", "confidence"]) == 0
    assert manifest(tmp_path / "new")["format"] == 4
    with pytest.raises(UserError, match="runs on the CPU"):
        open_classifier(out / "classifier", device="cuda")
    with monkeypatch.context() as earlier, pytest.raises(UserError, match="Upgrade treated"):
        earlier.setattr(bundle, "FORMAT_VERSION", 2)
        Guard.load(out)
    (out / "classifier" / "exported.onnx").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"exported\.onnx was changed"):
        Guard.load(out)
    with pytest.raises(UserError, match="Cannot open the classifier"):
        open_classifier(out / "classifier")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda rows: rows[:, ::-1], "differs from the original"),
        (lambda rows: 1 / 0, "fails where"),
    ],
)
def test_a_faulty_export_is_refused_and_an_earlier_one_kept(
    fault, message, bert_guard, run, tmp_path, monkeypatch
):
    assert run(bert_guard)[0] == 0
    earlier, predict = manifest(tmp_path / "out"), exported.OnnxModel.predict

    def faulty(self, texts):
        return exported.Prediction(fault(predict(self, texts).probabilities))

    monkeypatch.setattr(exported.OnnxModel, "predict", faulty)
    status, said = run(bert_guard)
    assert status == 2
    assert message in said
    assert manifest(tmp_path / "out") == earlier


BASE = Verdict("ham", 0.9, 1.0, flagged=False, truncated=False, repair=None)


@pytest.mark.parametrize(
    "change",
    [
        {"label": "spam"},
        {"confidence": 0.91},
        {"truncated": True},
        {"flagged": True, "score": 1.001},
    ],
)
def test_one_differing_verdict_is_enough(change):
    with pytest.raises(UserError, match="on 1 of 100 texts"):
        export.check_same(CORPUS, [BASE] * 100, [BASE] * 99 + [replace(BASE, **change)], 1.0)


def test_rounding_is_told_from_drift():
    def compare(count, **change):
        after = [BASE] * (100 - count) + [replace(BASE, **change)] * count
        return export.check_same(CORPUS, [BASE] * 100, after, threshold=1.0)

    assert compare(1, flagged=True, score=1.000001) == 1
    assert compare(2, score=0.5) == 0
    with pytest.raises(UserError, match=r"score 1\.0 became 0\.5"):
        compare(3, score=0.5)


def test_int8_calibrates_the_threshold_again(bert_guard, clean, run, tmp_path, monkeypatch):
    assert "give --texts" in run(bert_guard, "--int8")[1]
    with monkeypatch.context() as strict:
        strict.setattr(export, "MOST_RELABELLED", -1)
        assert "without --int8" in run(bert_guard, "--int8", "--texts", clean)[1]
    status, message = run(bert_guard, "--int8", "--texts", clean)
    assert (status, "Warning" in message) == (0, False)
    small = Guard.load(tmp_path / "out")
    assert small.classifier.graph.int8
    scores = [verdict.score for verdict in small(CORPUS) if verdict.label != "eggs"]
    assert small.threshold == threshold_above(np.array(scores), 0.1)
    assert small.threshold != pytest.approx(Guard.load(bert_guard).threshold, abs=1e-5)


def test_int8_warns_of_texts_that_the_original_seldom_flags(bert_guard, clean, run):
    guard = Guard.load(bert_guard)
    clean.write_text(
        "\n".join(t for t, v in zip(CORPUS, guard(CORPUS), strict=True) if not v.flagged)
    )
    Guard(guard.detector, guard.threshold, 0.3).save(bert_guard)
    assert "the original flags 0.0%" in run(bert_guard, "--int8", "--texts", clean)[1]
    Guard(guard.detector, guard.threshold).save(bert_guard)
    assert "set by hand" in run(bert_guard, "--int8", "--texts", clean)[1]


def test_int8_needs_a_transformer(clean, run, tmp_path):
    assert "has none" in run(unpacked("confidence-1", tmp_path), "--int8", "--texts", clean)[1]


def test_a_guard_on_a_function_is_copied(run, tmp_path):
    guard = Guard.calibrate(sentiment, CORPUS, detector="confidence")
    guard.save(tmp_path / "guard")
    for flags in ((), FUNCTION):
        assert run(tmp_path / "guard", *flags)[0] == 0
        assert Guard.load(tmp_path / "out", sentiment)(TEXTS) == guard(TEXTS)


def test_the_proofreader_of_a_guard_on_a_function(clean, run, tmp_path):
    stored = unpacked("combined-4", tmp_path) / "detector"
    kind = registry.detector_class("combined")
    detector = bundles.load_detector(kind, open_classifier(sentiment), stored)
    Guard(detector, 0.0, 0.1).save(tmp_path / "guard")
    assert "--classifier module:name" in run(tmp_path / "guard")[1]
    assert run(tmp_path / "guard", *FUNCTION, "--int8", "--texts", clean)[0] == 0
    assert "detector/proofreader/exported.int8.onnx" in manifest(tmp_path / "out")["files"]
    assert Guard.load(tmp_path / "out", sentiment).scores(TEXTS) == pytest.approx(
        detector.score(TEXTS), abs=0.5
    )


@pytest.mark.parametrize("inner", ["", "light"])
def test_the_original_is_never_replaced(inner, tmp_path, capsys):
    folder = unpacked("confidence-1", tmp_path)
    assert main(["export", str(folder), "--out", str(folder / inner)]) == 2
    assert "so that the original is kept" in capsys.readouterr().err
