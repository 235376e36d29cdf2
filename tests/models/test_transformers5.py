"""A model that transformers 5 saved gives its own answers, or is refused by cause.

The folders are rewritten as 5.27 writes them. `experiments.compare_transformers` uses the real one.
"""

import numpy as np
import pytest
import safetensors.torch
import transformers

from tests.models.hub_models import CORPUS, build, build_masked, edit_json
from treated import UserError
from treated.classifiers.loading import load_classifier
from treated.classifiers.sources import open_classifier
from treated.detectors.unmasking import Unmasker

TEXTS = CORPUS[:6]
PLAIN = {"rope_type": "default"}
LINEAR = {"rope_type": "linear", "factor": 4.0}
FULL, SLIDING = "full_attention", "sliding_attention"
LLAMA = {"rope_theta": 7.0}, {"rope_parameters": PLAIN | {"rope_theta": 7.0}}
MODERNBERT = (
    {"global_rope_theta": 7.0, "local_rope_theta": 30.0, "global_attn_every_n_layers": 2},
    {
        "rope_parameters": {FULL: PLAIN | {"rope_theta": 7.0}, SLIDING: PLAIN | {"rope_theta": 30}},
        "layer_types": [FULL, SLIDING, FULL],
    },
)
THREE_LAYERS = {"num_hidden_layers": 3, "local_attention": 4}


def as_version_5(folder, old=(), new=None, tokenizer=None):
    def config(settings):
        kept = {key: value for key, value in settings.items() if key not in {*old, "rope_scaling"}}
        return kept | {"transformers_version": "5.27.1"} | (new or {})

    def tokenizer_config(settings):
        gone = ("added_tokens_decoder", "extra_special_tokens", "add_bos_token", "add_eos_token")
        kept = {key: value for key, value in settings.items() if key not in gone}
        return kept | {"backend": "tokenizers"} | (tokenizer or {})

    edit_json(folder / "config.json", config)
    edit_json(folder / "tokenizer_config.json", tokenizer_config)
    for path in folder.glob("*.*"):
        if not path.name.startswith(("config", "model.")) and not path.match("tokenizer*.json"):
            path.unlink()
    return folder


def pipeline_of(folder):
    return transformers.pipeline("text-classification", str(folder), device="cpu")


@pytest.mark.parametrize(
    ("name", "sizes", "old", "new"),
    [
        ("llama-left", {}, *LLAMA),
        (
            "llama-left",
            {},
            {"rope_theta": 7.0, "rope_scaling": LINEAR},
            {"rope_parameters": LINEAR | {"rope_theta": 7.0}},
        ),
        ("modernbert", THREE_LAYERS, *MODERNBERT),
        ("bert", {}, {}, {"gradient_checkpointing": False, "my_threshold": 0.3}),
        ("roberta", {}, {}, {}),
        ("distilbert", {}, {}, {"tie_weights_": True, "output_past": True}),
    ],
)
def test_it_gives_its_own_answers_and_so_does_its_copy(name, sizes, old, new, tmp_path):
    folder = build(name, tmp_path / "model", **sizes, **old)
    expected = open_classifier(folder)(TEXTS)
    victim = open_classifier(as_version_5(folder, old, new))
    victim.save(tmp_path / "stored")
    for each in (victim, load_classifier(tmp_path / "stored")):
        np.testing.assert_allclose(each(TEXTS), expected, atol=1e-6)


def test_a_masked_model_gives_its_own_answers(tmp_path):
    folder = build_masked("modernbert", tmp_path, **THREE_LAYERS, **MODERNBERT[0])
    gaps = [(text, text) for text in TEXTS]
    expected = Unmasker.open(str(folder), "cpu")(gaps, 9)
    assert Unmasker.open(str(as_version_5(folder, *MODERNBERT)), "cpu")(gaps, 9) == expected


@pytest.mark.parametrize(
    "settings", [{"tokenizer_class": "TokenizersBackend"}, {"extra_special_tokens": ["[MASK]"]}]
)
def test_its_tokenizer_opens(settings, tmp_path):
    expected = open_classifier(build("bert", tmp_path))(TEXTS)
    victim = open_classifier(as_version_5(tmp_path, tokenizer=settings))
    np.testing.assert_array_equal(victim(TEXTS), expected)


def test_its_tokenizer_gains_no_start_token(tmp_path):
    """Version 4's class for Llama adds one unless told not to, and version 5 does not tell it."""
    folder = build("llama-left", tmp_path / "model")
    transformers.AutoTokenizer.from_pretrained(folder, add_bos_token=False).save_pretrained(folder)
    expected = open_classifier(folder)(TEXTS)
    victim = open_classifier(as_version_5(folder))
    victim.save(tmp_path / "stored")
    for each in (victim, load_classifier(tmp_path / "stored")):
        np.testing.assert_array_equal(each(TEXTS), expected)
    with pytest.raises(UserError, match="saved its tokenizer"):
        open_classifier(pipeline_of(folder))


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("llama-left", LLAMA[1] | {"a_later_setting": False}, "not follow its setting a_later_"),
        ("gpt2", {"is_causal": False}, "not follow its setting is_causal"),
        ("gpt2", {"scale_attn_weights": False}, "not follow its setting scale_attn_weights"),
        ("bert", {"model_type": "modernbert-decoder"}, "decoder is not known to answer"),
        ("modernbert", MODERNBERT[1] | {"layer_types": [SLIDING, FULL]}, "layer_types"),
        ("modernbert", {"rope_parameters": {FULL: LINEAR | {"rope_theta": 7}}}, "rope_scaling"),
    ],
)
def test_what_version_4_cannot_build_is_refused(name, settings, cause, tmp_path):
    with pytest.raises(UserError, match=f"transformers 5 saved it.*{cause}"):
        open_classifier(as_version_5(build(name, tmp_path), new=settings))


def test_weights_that_version_4_would_tie_are_refused(tmp_path):
    path = (
        as_version_5(build_masked("bert", tmp_path, tie_word_embeddings=False))
        / "model.safetensors"
    )
    weights = safetensors.torch.load_file(path)
    weights["cls.predictions.decoder.bias"] = weights["cls.predictions.bias"] + 1
    safetensors.torch.save_file(weights, path, {"format": "pt"})
    with pytest.raises(UserError, match=r"would replace its weights cls\.predictions"):
        Unmasker.open(str(tmp_path), "cpu")


def test_a_pipeline_is_taken_only_if_version_4_read_it_rightly(tmp_path):
    bert = as_version_5(build("bert", tmp_path / "bert"))
    np.testing.assert_allclose(
        open_classifier(pipeline_of(bert))(TEXTS), open_classifier(bert)(TEXTS)
    )
    llama = as_version_5(build("llama-left", tmp_path / "llama", **LLAMA[0]), *LLAMA)
    with pytest.raises(UserError, match=r"rope_theta=7\.0.*read it with 10000"):
        open_classifier(pipeline_of(llama))


def test_a_bundle_that_misread_it_keeps_its_answers(tmp_path):
    """An earlier release stored version 4's default beside the `rope_parameters` it passed over."""
    misread = open_classifier(build("llama-left", tmp_path / "model"))
    misread.save(tmp_path)
    edit_json(tmp_path / "config.json", lambda config: config | LLAMA[1])
    edit_json(tmp_path / "tokenizer_config.json", lambda own: own | {"backend": "tokenizers"})
    stored = load_classifier(tmp_path)
    np.testing.assert_array_equal(stored(TEXTS), misread(TEXTS))
    stored.save(tmp_path / "again")
    np.testing.assert_array_equal(load_classifier(tmp_path / "again")(TEXTS), misread(TEXTS))
