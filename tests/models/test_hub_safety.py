"""Nothing in a model's folder chooses a path that is written, or code that runs."""

import json
import sys
from types import ModuleType

import numpy as np
import pytest
import torch
import transformers
from transformers.integrations import hub_kernels

from tests.models.hub_models import CORPUS, build, build_masked, edit_json
from treated import Guard, UserError
from treated.classifiers.loading import build_network, load_classifier
from treated.classifiers.sources import open_classifier
from treated.cli import main
from treated.detectors.combined.swap.masked_model import open_masked_model
from treated.detectors.unmasking import Unmasker
from treated.models.network import Architecture
from treated.training.initial_weights import open_pretrained

TEXTS = CORPUS[:4]
KERNEL = "nobody/attention"
NAMING_A_KERNEL = [
    {"_attn_implementation_internal": KERNEL},
    {"_attn_implementation": KERNEL},
    {"_attn_implementation": {"": KERNEL}},
    {"attribute_map": {"note": "_attn_implementation_internal"}, "note": KERNEL},
]


@pytest.fixture
def fetched(monkeypatch):
    """What was asked of a stand-in for the `kernels` package, which fetches nothing."""
    calls, kernels = [], ModuleType("kernels")

    def get_kernel(name, **options):
        calls.append(name)
        raise FileNotFoundError(name)

    kernels.get_kernel = get_kernel
    monkeypatch.setitem(sys.modules, "kernels", kernels)
    # transformers looked for the package when it was imported.
    monkeypatch.setattr(hub_kernels, "_kernels_available", True)
    monkeypatch.setattr(hub_kernels, "get_kernel", get_kernel, raising=False)
    return calls


def add(path, settings):
    edit_json(path, lambda own: own | settings)


@pytest.mark.parametrize("name", ["bert", "bertweet-slow"])
@pytest.mark.parametrize("way", ["command", "pipeline"])
def test_a_chat_templates_name_writes_nothing(name, way, tmp_path):
    folder, outside = build(name, tmp_path / "model"), tmp_path / "outside"
    outside.mkdir()
    names = ["default", str(outside / "absolute"), "../../../outside/relative"]
    templates = [{"name": each, "template": "text"} for each in names]
    add(folder / "tokenizer_config.json", {"chat_template": templates})
    clean, out = tmp_path / "clean.json", tmp_path / "guard"
    clean.write_text(json.dumps(CORPUS))
    if way == "command":
        options = ["--detector", "confidence", "--fpr", "0.1", "--out", str(out)]
        assert main(["calibrate", str(folder), str(clean), *options]) == 0
    else:
        pipeline = transformers.pipeline("text-classification", str(folder), device="cpu")
        Guard.calibrate(pipeline, CORPUS, 0.1, detector="confidence").save(out)
        assert list(pipeline.tokenizer.chat_template) == names
    assert not list(tmp_path.rglob("*.jinja"))
    np.testing.assert_allclose(Guard.load(out).classifier(TEXTS), open_classifier(folder)(TEXTS))


@pytest.mark.parametrize("settings", NAMING_A_KERNEL)
def test_a_victim_or_its_stored_copy_names_no_kernel(settings, fetched, tmp_path):
    victim = open_classifier(build("bert", tmp_path / "model"))
    victim.save(tmp_path / "stored")
    for folder, load in (("model", open_classifier), ("stored", load_classifier)):
        add(tmp_path / folder / "config.json", settings)
        np.testing.assert_array_equal(load(tmp_path / folder)(TEXTS), victim(TEXTS))
    assert not fetched


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation_internal"])
def test_a_nested_config_names_no_kernel(key, fetched, tmp_path):
    folder = build("bert", tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "vocab_size": 100}
    config = transformers.T5GemmaConfig(dict(sizes), dict(sizes), vocab_size=100)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    expected = open_classifier(folder)(TEXTS)
    edit_json(folder / "config.json", lambda c: c | {"encoder": c["encoder"] | {key: KERNEL}})
    np.testing.assert_array_equal(open_classifier(folder)(TEXTS), expected)
    assert not fetched


def test_a_masked_model_or_a_start_names_no_kernel(fetched, tmp_path):
    source = str(build_masked("roberta", tmp_path / "model"))
    add(tmp_path / "model/config.json", NAMING_A_KERNEL[0])
    open_masked_model(source)
    Unmasker.open(source, "cpu").save(tmp_path / "stored")
    add(tmp_path / "stored/config.json", NAMING_A_KERNEL[0])
    Unmasker.load(tmp_path / "stored", "cpu")
    _, config = open_pretrained("roberta", source, 16)
    sizes = {"vocabulary_size": config["vocab_size"], "embedding_dim": config["hidden_size"]}
    # A bundle and a checkpoint hold this config too.
    config |= NAMING_A_KERNEL[0]
    network = build_network(
        Architecture("roberta", decomposition="additive", transformer=config, **sizes)
    )
    network.start_from(source, 0.1)
    assert not fetched


@pytest.mark.parametrize("tokenizer_class", ["BartTokenizer", "BartForConditionalGeneration"])
def test_a_folders_own_generate_function_is_not_imported(tokenizer_class, tmp_path):
    folder, mark = build_masked("bart", tmp_path / "model"), tmp_path / "ran"
    (folder / "custom_generate").mkdir()
    code = f"open({str(mark)!r}, 'w').close()\ndef generate(): pass\n"
    (folder / "custom_generate/generate.py").write_text(code)
    add(folder / "tokenizer_config.json", {"tokenizer_class": tokenizer_class})
    if tokenizer_class == "BartTokenizer":
        assert Unmasker.open(str(folder), "cpu")([("the film was", ".")], 1)
    else:
        with pytest.raises(UserError, match=f"no tokenizer {tokenizer_class}"):
            Unmasker.open(str(folder), "cpu")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("file", "settings", "cause"),
    [
        ("config.json", {"quantization_config": {"quant_method": "mxfp4"}}, "quantization_config"),
        ("config.json", {"model_type": "lightglue"}, "neither classifies texts nor fills masks"),
        ("config.json", {"model_type": "mine", "auto_map": {"AutoConfig": "a.B"}}, "never run"),
        ("special_tokens_map.json", {"vocab_file": "words.txt"}, "vocab_file"),
        ("tokenizer_config.json", {"sudachi_kwargs": {"sudachi_config_path": "a"}}, "config_path"),
    ],
)
def test_a_setting_that_needs_other_code_or_files_is_refused(file, settings, cause, tmp_path):
    add(build("bert", tmp_path) / file, settings)
    with pytest.raises(UserError, match=cause):
        open_classifier(tmp_path)


def test_no_file_from_elsewhere_is_copied_with_a_tokenizer(tmp_path):
    folder, private = build("xlm-roberta", tmp_path / "model"), tmp_path / "private"
    private.write_text("a password")
    add(folder / "tokenizer_config.json", {"vocab_file": str(private)})
    open_classifier(folder).save(tmp_path / "stored")
    assert not any(b"a password" in path.read_bytes() for path in (tmp_path / "stored").iterdir())


def test_a_models_own_setting_holds_though_its_name_is_private(tmp_path):
    config = transformers.OPTConfig(
        100, 8, 1, 8, num_attention_heads=2, _remove_final_layer_norm=True
    )
    transformers.OPTForSequenceClassification(config).save_pretrained(build("bert", tmp_path))
    assert open_classifier(tmp_path).model.model.decoder.final_layer_norm is None


@pytest.mark.parametrize("safe", [True, False])
@pytest.mark.parametrize("shard", ["1GB", "2KB"])
def test_weights_open_in_every_layout_but_a_stored_copy_takes_no_pickle(safe, shard, tmp_path):
    victim = open_classifier(build("bert", tmp_path / "model"))
    victim.save(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    victim.model.save_pretrained(tmp_path, safe_serialization=safe, max_shard_size=shard)
    if not safe:
        with pytest.raises(UserError, match=r"no .*model\.safetensors"):
            load_classifier(tmp_path)
        (tmp_path / "classifier.json").unlink()
    np.testing.assert_array_equal(open_classifier(tmp_path)(TEXTS), victim(TEXTS))


def test_half_precision_weights_are_run_in_full(tmp_path):
    model = open_classifier(build("bert", tmp_path)).model
    model.bfloat16().save_pretrained(tmp_path)
    opened = open_classifier(tmp_path).model
    assert opened.dtype == torch.float32
    assert opened.classifier.weight.equal(model.classifier.weight.float())
