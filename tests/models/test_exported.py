"""An exported classifier answers as its original does."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from tests.models.hub_models import MODELS, build, edit_json
from tests.models.test_pipeline_parity import TEXTS
from treated import UserError
from treated.classifiers import exporting
from treated.classifiers.exporting import export_classifier
from treated.classifiers.loading import (
    as_classifier,
    build_ensemble,
    build_network,
    load_classifier,
)
from treated.classifiers.sources import load_stored, open_classifier
from treated.models.architecture import Architecture
from treated.models.lstm import WordLSTM
from treated.models.vocabulary import Vocabulary
from treated.text import Edit

REFUSED = {"bertweet-slow": "BertweetTokenizer is a slow tokenizer", "fnet": "fnet model.*fft"}
ODD = [*TEXTS, "", "\ud800"]


class OwnNetwork(WordLSTM):
    """A user's network, which has no tables."""

    def pool(self, sequences, present):
        return super().pool(sequences, present).tanh()


def exported(original, folder):
    export_classifier(original).save(folder / "exported")
    return pickle.loads(pickle.dumps(load_classifier(folder / "exported")))  # as a run does


def assert_same(original, copy):
    for name in ("labels", "unknown_token", "reference_count", "cheap_queries"):
        assert getattr(copy, name) == getattr(original, name)
    edits = [Edit(0, 1, "a bad"), Edit(2, 7, "")]
    for ask in (lambda c: c.predict(ODD), lambda c: c.predict_edits(ODD[0], edits)):
        for found, expected in zip(ask(copy), ask(original), strict=True):
            assert found == (None if expected is None else pytest.approx(expected, abs=1e-5))
    assert list(map(copy.read_part, ODD)) == list(map(original.read_part, ODD))
    assert copy([]).shape == (0, len(original.labels))


@pytest.mark.parametrize("name", [name for name in MODELS if "slow" not in name and name != "fnet"])
def test_every_family_of_transformers(name, tmp_path):
    original = open_classifier(build(name, tmp_path))
    assert_same(original, exported(original, tmp_path))


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({}, {"labels": ["eggs", "spam", "ham"], "max_length": 9}),
        ({"id2label": {0: "toxic"}}, {}),
        ({"problem_type": "multi_label_classification"}, {"label": "ham"}),
    ],
)
def test_heads_and_settings_are_kept(settings, options, tmp_path):
    build("bert", tmp_path, **settings)
    edit_json(tmp_path / "tokenizer_config.json", lambda old: old | {"split_special_tokens": True})
    original = open_classifier(tmp_path, **options)
    assert_same(original, exported(original, tmp_path))


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_exported_is_refused_by_its_cause(name, tmp_path):
    with pytest.raises(UserError, match=REFUSED[name]):
        export_classifier(open_classifier(build(name, tmp_path)))


@pytest.mark.parametrize("make", [build_network, build_ensemble])
@pytest.mark.parametrize("network", ["cnn", "lstm", f"{__name__}:OwnNetwork"])
def test_word_networks_and_their_ensembles(network, make, tmp_path):
    vocabulary = Vocabulary(["<pad>", "[unk]", "the", "film", "was", "good", "bad"], 12)
    sizes = {"embedding_dim": 6, "filters": 4, "units": 4, "hidden_dim": 8, "aggregation": "logits"}
    model = make(Architecture(network, len(vocabulary), classes=3, **sizes))
    original = as_classifier(model, vocabulary, "abc")
    assert_same(original, exported(original, tmp_path))
    assert any(tmp_path.rglob("*.onnx")) == (":" in network)


def test_our_roberta(tiny_roberta, tmp_path):
    assert_same(tiny_roberta, exported(tiny_roberta, tmp_path))


def test_in_int8_a_text_does_not_depend_on_its_batch(tmp_path):
    full = exported(open_classifier(build("bert", tmp_path)), tmp_path)
    exporting.quantize(tmp_path / "exported")
    small = load_stored(tmp_path / "exported")
    texts = ["the film was good", "the plot was dull", "we felt the cast"]
    assert small(texts).tolist() == [small([text])[0].tolist() for text in texts]
    assert 1e-5 < np.abs(small(texts) - full(texts)).max() < 0.1


def test_a_model_too_large_for_one_file_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(exporting, "_MOST_BYTES", 1000)
    with pytest.raises(UserError, match="one ONNX file holds 2 GB"):
        export_classifier(open_classifier(build("bert", tmp_path)))


GUEST = """
import os, sys
from pathlib import Path
from treated.classifiers.sources import load_stored

environment, threads = dict(os.environ), lambda: len(os.listdir("/proc/self/task"))
before = threads()
model = load_stored(Path(sys.argv[1]))
answers = model(["a good film"] * 64).tolist()
assert not {"torch", "transformers"} & set(sys.modules)
assert dict(os.environ) == environment and threads() == before
if not (child := os.fork()):
    sys.exit(model(["a good film"] * 64).tolist() != answers)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_onnx_runtime_starts_no_threads_keeps_no_telemetry_and_survives_a_fork(tmp_path):
    exported(open_classifier(build("bert", tmp_path)), tmp_path)
    (home := tmp_path / "home").mkdir()
    bare = {"HOME": str(home), "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", GUEST, tmp_path / "exported"]
    subprocess.run(command, env=bare, check=True, timeout=120)
    assert not any(home.iterdir())  # where its telemetry would keep a device's id
