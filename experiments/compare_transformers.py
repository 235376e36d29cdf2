"""Do models that transformers 5 saved give their own answers here?

pip install --target build/transformers5 "transformers>=5"
PYTHONPATH=build/transformers5 python -m experiments.compare_transformers save build/saved
python -m experiments.compare_transformers compare build/saved

`save` makes a tiny random classifier of each architecture, with settings that are not the defaults,
and keeps its answers. `survey` is `compare` with no architecture refused by its name: it shows what
`treated.models.transformers5.COMPARED` may hold.
"""

import copy
import json
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

TEXTS = [
    "A good film.",
    " Two  spaces, Ünïcode 😀 漢字\n\tand a tab",
    "it isn't <mask> or [MASK], nor [SEP] <pad>",
    "The plot was thin, but the music and the acting carried it a long way. " * 3,
]
LENGTH, TOLERANCE = 48, 1e-5
# Published tokenizers, each with a model of its own kind. Other architectures get BERT's.
TOKENIZERS = {
    "bert": "google-bert/bert-base-uncased",
    "distilbert": "distilbert/distilbert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "modernbert": "answerdotai/ModernBERT-base",
    "bart": "facebook/bart-large-mnli",
    "t5": "google-t5/t5-small",
    "gpt2": "openai-community/gpt2",
    "llama": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
_SIZES = {
    32: "hidden_size d_model n_embd dim emb_dim embedding_size intermediate_size d_ff d_inner "
    "hidden_dim ffn_dim encoder_ffn_dim decoder_ffn_dim moe_intermediate_size pooler_hidden_size "
    "shared_expert_intermediate_size word_embed_proj_dim input_embedding_size "
    "output_embedding_size true_hidden_size intra_bottleneck_size",
    4: "num_hidden_layers n_layer n_layers num_layers encoder_layers decoder_layers "
    "num_decoder_layers num_experts num_local_experts n_routed_experts",
    2: "num_attention_heads n_head n_heads num_heads num_key_value_heads num_experts_per_tok "
    "encoder_attention_heads decoder_attention_heads",
    16: "head_dim d_kv d_head",
    8: "sliding_window local_attention rotary_dim",
    64: "max_position_embeddings n_positions",
    0.3: "initializer_range init_std",
}
_NO_EFFECT = ("output_", "return_", "use_cache", "is_encoder_decoder", "add_cross_attention")
_SCALINGS: dict[str, dict[str, Any]] = {
    "linear": {},
    "dynamic": {},
    "yarn": {"original_max_position_embeddings": 16},
    "llama3": {"original_max_position_embeddings": 16, "low_freq_factor": 1.0}
    | {"high_freq_factor": 4.0},
}


def variants(model_type: str) -> Iterator[tuple[str, dict[str, Any]]]:
    defaults = transformers.AutoConfig.for_model(model_type).to_dict()
    sizes = {key: size for size, keys in _SIZES.items() for key in keys.split() if key in defaults}
    for key, value in defaults.items():
        if isinstance(value, bool) and not key.startswith(_NO_EFFECT):
            yield key, sizes | {key: not value}
    if not (rotary := defaults.get("rope_parameters")):
        yield "plain", sizes
        return

    def with_rotary(**more: Any) -> dict[str, Any]:
        changed = copy.deepcopy(rotary)
        layers = [changed] if "rope_theta" in changed else list(changed.values())
        for place, layer in enumerate(layers):
            layer["rope_theta"] = 7.0 + 30 * place
            if "partial_rotary_factor" in layer:
                layer["partial_rotary_factor"] = 0.75
        changed.get("full_attention", changed).update(more)
        return sizes | {"rope_parameters": changed}

    yield "plain", with_rotary()
    for name, more in _SCALINGS.items():
        yield name, with_rotary(rope_type=name, factor=4.0, **more)
    yield "bidirectional", with_rotary() | {"is_causal": False}


def save(root: Path) -> None:
    small = transformers.AutoTokenizer.from_pretrained(TOKENIZERS["bert"])
    small = small.train_new_from_iterator(TEXTS, 100, show_progress=False)
    small.bos_token, small.eos_token = small.cls_token, small.sep_token
    for model_type in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES:
        for variant, settings in variants(model_type):
            own = TOKENIZERS.get(model_type) if variant == "plain" else None
            tokenizer = transformers.AutoTokenizer.from_pretrained(own) if own else small
            folder = root / f"{model_type}.{variant}"
            try:
                _save_one(folder, model_type, settings, tokenizer)
            except Exception as error:  # some architectures cannot be made so small
                shutil.rmtree(folder, ignore_errors=True)
                print(f"{folder.name}: not built: {str(error)[:80]!r}")


def _save_one(folder: Path, model_type: str, settings: dict[str, Any], tokenizer: Any) -> None:
    ids = {f"{n}_token_id": getattr(tokenizer, f"{n}_token_id") for n in ("pad", "bos", "eos")}
    ids |= {"decoder_start_token_id": 0} if "t5" in model_type else {}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(tokenizer), num_labels=3, **settings, **ids
    )
    kind = transformers.AutoModelForSequenceClassification
    with torch.device("meta"):
        if kind.from_config(config).num_parameters() > 20_000_000:
            raise ValueError("too large")
    torch.manual_seed(0)
    model = kind.from_config(config)
    for weights in model.parameters():  # zeros and ones would hide a bias or a scale that is lost
        weights.data += 0.05 * torch.randn_like(weights)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    pipeline = transformers.pipeline(
        "text-classification",
        kind.from_pretrained(folder, use_kernels=False),  # no code from the Hub
        tokenizer=type(tokenizer).from_pretrained(folder),
        device="cpu",
    )
    rows: Any = pipeline(TEXTS, top_k=None, truncation=True, max_length=LENGTH)
    answers = [[a["score"] for a in sorted(row, key=lambda a: a["label"])] for row in rows]
    if not np.std(answers, axis=0).max() > 100 * TOLERANCE:
        raise ValueError("its answers hardly depend on the text")
    (folder / "answers.json").write_text(json.dumps(answers))


def compare(root: Path) -> None:
    from treated.classifiers.sources import open_classifier
    from treated.errors import UserError

    counts: Counter[str] = Counter()
    for folder in sorted(root.iterdir()):
        expected = json.loads((folder / "answers.json").read_text())
        try:
            gap = np.abs(open_classifier(folder, max_length=LENGTH)(TEXTS) - expected).max()
            outcome, detail = "same" if gap < TOLERANCE else "DIFFERENT", f"{gap:.1e}"
        except UserError as error:
            outcome, detail = "refused", str(error).partition(": ")[2] or str(error)
        except Exception as error:
            outcome, detail = "FAILS", repr(error)
        counts[outcome] += 1
        print(f"{folder.name}: {outcome}: {detail[:120]}")
    print(dict(counts))


def survey(root: Path) -> None:
    from treated.models import transformers5

    transformers5.COMPARED = frozenset(transformers.CONFIG_MAPPING.keys())
    compare(root)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    {"save": save, "compare": compare, "survey": survey}[sys.argv[1]](Path(sys.argv[2]))
