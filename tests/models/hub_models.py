"""Tiny Hugging Face classifiers with random weights, each with its own kind of tokenizer."""
# ruff: noqa: C408

import io
import json

import sentencepiece
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from tests.conftest import toy_examples

POSITIONS = 32
CORPUS = [example.text for example in toy_examples("hub", 100, set())]
WORDS = sorted({word for text in CORPUS for word in text.lower().replace(".", " .").split()})

BERT = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
BERT |= dict(max_position_embeddings=POSITIONS, initializer_range=0.4)
ROBERTA = BERT | dict(max_position_embeddings=POSITIONS + 2)
BART = dict(d_model=16, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=16, decoder_ffn_dim=16)
BART |= dict(encoder_attention_heads=2, decoder_attention_heads=2, init_std=0.4)
BART |= dict(max_position_embeddings=POSITIONS)
T5 = dict(d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2, decoder_start_token_id=0)
XLNET = dict(d_model=16, n_layer=1, n_head=2, d_inner=16, initializer_range=0.4)
LEFT, UNLIMITED = {"truncation_side": "left"}, {"model_max_length": int(1e30)}

# model type, its sizes, tokenizer class, its options
MODELS = {
    "bert": ("bert", BERT, "BertTokenizerFast", {}),
    "bert-left": ("bert", BERT, "BertTokenizerFast", LEFT),
    "bert-unlimited": ("bert", BERT, "BertTokenizerFast", UNLIMITED),
    "distilbert": ("distilbert", BERT | {"hidden_dim": 16}, "DistilBertTokenizerFast", {}),
    "roberta": ("roberta", ROBERTA, "RobertaTokenizerFast", {}),
    "roberta-514": ("roberta", ROBERTA, "RobertaTokenizerFast", {"model_max_length": 34}),
    "bertweet-slow": ("roberta", ROBERTA, "BertweetTokenizer", {}),
    "bertweet-slow-left": ("roberta", ROBERTA, "BertweetTokenizer", LEFT),
    "xlm-roberta": ("xlm-roberta", ROBERTA, "XLMRobertaTokenizerFast", {}),
    "mpnet": ("mpnet", ROBERTA, "RobertaTokenizerFast", UNLIMITED),
    "albert": ("albert", BERT, "AlbertTokenizerFast", {}),
    "electra": ("electra", BERT, "ElectraTokenizerFast", {}),
    "deberta-v2": ("deberta-v2", BERT, "DebertaV2TokenizerFast", {}),
    "modernbert": ("modernbert", BERT, "DistilBertTokenizerFast", {}),
    "fnet": ("fnet", BERT, "FNetTokenizerFast", {}),
    "xlnet": ("xlnet", XLNET, "XLNetTokenizerFast", {}),
    "bart": ("bart", BART, "BartTokenizerFast", {}),
    "t5": ("t5", T5, "T5TokenizerFast", {"extra_ids": 0}),
    "gpt2": ("gpt2", BERT, "GPT2TokenizerFast", {}),
    "gpt2-padded": ("gpt2", BERT, "GPT2TokenizerFast", {"pad_token": "<|endoftext|>"}),
    "llama-left": ("llama", BERT, "LlamaTokenizerFast", LEFT | {"padding_side": "left"}),
}


def build(name, folder, head=transformers.AutoModelForSequenceClassification, **settings):
    """Save a model of the table in `folder`. `settings` go into its config."""
    model_type, sizes, kind, options = MODELS[name]
    files = folder / "vocabulary"
    files.mkdir(parents=True)
    options = {"model_max_length": POSITIONS} | options
    tokenizer = getattr(transformers, kind)(*_vocabulary(kind, files), **options)
    tokenizer.save_pretrained(folder)
    ids = {f"{n}_token_id": getattr(tokenizer, f"{n}_token_id") for n in ("pad", "bos", "eos")}
    settings = {"id2label": {0: "spam", 1: "ham", 2: "eggs"}} | settings
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(tokenizer), **sizes | ids | settings
    )
    torch.manual_seed(0)
    head.from_config(config).save_pretrained(folder)
    return folder


def build_masked(name, folder, **settings):
    return build(name, folder, transformers.AutoModelForMaskedLM, **settings)


def _vocabulary(kind, folder):
    path = folder / "vocab"
    if kind.startswith(("BertT", "Distil", "Electra")):
        path.write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", *WORDS]))
        return [str(path)]
    if kind.startswith(("Roberta", "Bart", "GPT2")):
        pieces = ByteLevelBPETokenizer()
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        pieces.train_from_iterator(CORPUS, 400, special_tokens=special, show_progress=False)
        return pieces.save_model(str(folder))
    if kind.startswith("Bertweet"):
        letters = sorted(set("".join(WORDS)))
        path.write_text("".join(f"{letter} 1\n{letter}@@ 1\n" for letter in letters))
        (folder / "codes").write_text("")
        return [str(path), str(folder / "codes")]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe" if kind.startswith("Llama") else "unigram",
        vocab_size=90,
        hard_vocab_limit=False,
        normalization_rule_name="nfkc",
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    return [str(path)]


def edit_json(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
