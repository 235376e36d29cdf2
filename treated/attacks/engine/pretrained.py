"""Pretrained models for swaps and constraints, loaded once a process."""

import re
from functools import cache
from typing import Any

from transformers import AutoTokenizer

from treated.attacks.hub import model_folder
from treated.models.hub import from_pretrained

_SURROGATE = re.compile("[\ud800-\udfff]")


@cache
def open_model(kind: Any, name: str, device: str) -> tuple[Any, Any]:
    """The model, as the Transformers class `kind`, and its tokenizer."""
    folder = str(model_folder(name))
    model = from_pretrained(kind, folder).float().to(device).eval().requires_grad_(False)
    return model, from_pretrained(AutoTokenizer, folder)


def tokenizable(text: str) -> str:
    """Tokenizers refuse lone surrogates, which badly cut emoji leave in real text."""
    return _SURROGATE.sub("\ufffd", text)
