"""Pretrained models for swaps and constraints, loaded once a process."""

import copy
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from treated.attacks.recipe_parts import model_folder
from treated.models import hub

# Linear layers that keep their weights packed in float16, and compute in float32. With few rows, a
# CPU spends most of a product on fetching and arranging the weights.


def has_half_weights(device: str) -> bool:
    return device == "cpu" and torch.backends.quantized.engine in ("x86", "fbgemm")


@cache
def with_half_weights(model: nn.Module) -> Any:
    """A copy that shares all other parameters with `model`."""
    shared = {id(parameter): parameter for parameter in model.parameters()}
    packed = {id(each): HalfLinear(each) for each in model.modules() if type(each) is nn.Linear}
    return copy.deepcopy(model, shared | packed)


class HalfLinear(nn.Module):
    """The outputs of one or more layers that read the same rows, side by side."""

    def __init__(self, *layers: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(
            torch.cat([layer.weight for layer in layers]),
            torch.cat([layer.bias for layer in layers]),
        )

    def forward(self, rows: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(rows, self._packed)


@cache
def open_model(
    kind: Any, name: str, device: str, dtype: torch.dtype = torch.float32
) -> tuple[Any, Any]:
    """The model, as the Transformers class `kind`, and its tokenizer."""
    folder = str(model_folder(name))
    model = hub.open_model(kind, folder).to(device, dtype).eval().requires_grad_(False)
    return model, hub.open_tokenizer(folder, model.config)
