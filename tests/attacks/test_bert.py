from dataclasses import replace

import pytest
import torch
from transformers import BertConfig, BertForMaskedLM

from tests.attacks.victims import WordCounter
from treated.attacks.spec import AttackSpec, describe
from treated.attacks.textattack.bert import MaskReader, WindowReader
from treated.attacks.textattack.lazy_text import attacked_text
from treated.attacks.textattack.swaps import FastMaskedLMSwap, MaskedLMSwap

IDS = list(range(10, 50))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
    config = BertConfig(vocab_size=60, num_hidden_layers=3, initializer_range=0.5, **sizes)
    return BertForMaskedLM(config).eval().requires_grad_(False)


def is_the_models_own(logits, model, ids, place):
    return torch.allclose(logits, model(torch.tensor([ids])).logits[0, place], atol=1e-4)


def test_the_logits_are_the_models_own(model):
    assert is_the_models_own(MaskReader(model).logits(IDS, 7), model, IDS, 7)


def test_a_window_still_attends_to_the_whole_text(model):
    reader = WindowReader(model, 4)
    for place in (7, 30):
        assert is_the_models_own(reader.logits(IDS, place), model, IDS, place)


def test_a_window_reads_only_near_and_changed_pieces_again(model):
    reader, changed, rows = WindowReader(model, 4), [*IDS[:5], 1, 2, *IDS[6:]], []
    key = model.bert.encoder.layer[0].attention.self.key
    with key.register_forward_hook(lambda _, __, keys: rows.append(len(keys))):
        reader.logits(IDS, 7)
        reader.logits(changed, 30)
        reader.forget()
        reader.logits(changed, 30)
    assert rows == [40, 5 + 2, 41]


@pytest.mark.parametrize("least", [0.0, 0.01])
def test_the_guesses_are_textattacks(least):
    text = attacked_text("An un film, and a good one. " + "We saw it. " * 3)
    stock, fast = (
        kind("cpu", max_length=16, min_confidence=least)._bae_replacement_words(text, [2, 5, 15])
        for kind in (MaskedLMSwap, FastMaskedLMSwap)
    )
    assert fast == stock
    assert [bool(words) for words in fast] == [True, True, False]  # the last is past the limit


def test_a_windows_rows_do_not_depend_on_earlier_texts(attack, small_lexicons):
    texts = ["it was a great day and we all had a ball", "it was a dull day and we all had a fine"]
    victim = WordCounter(bias=0.5)
    attack("bae", victim, texts[1:], bae_window=1, query_budget=30)
    alone, victim.batches = victim.batches, []
    attack("bae", victim, texts, bae_window=1, query_budget=30)
    assert victim.batches[-len(alone) :] == alone


def test_results_name_the_window_as_a_variant_of_bae_alone(small_lexicons):
    spec = AttackSpec("bae", stop_words="sklearn", bae_window=24)
    assert "24 pieces" in describe(spec)["stand_ins"][-1]
    assert "24 pieces" not in str(describe(replace(spec, recipe="textfooler")))
