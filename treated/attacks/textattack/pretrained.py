"""Pretrained models for swaps and constraints, loaded once a process."""

from functools import cache
from typing import Any

import torch

from treated.attacks.hub import model_folder
from treated.models import hub


@cache
def open_model(
    kind: Any, name: str, device: str, dtype: torch.dtype = torch.float32
) -> tuple[Any, Any]:
    """The model, as the Transformers class `kind`, and its tokenizer."""
    folder = str(model_folder(name))
    model = hub.open_model(kind, folder).to(device, dtype).eval().requires_grad_(False)
    return model, hub.open_tokenizer(folder, model.config)
