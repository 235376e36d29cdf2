"""Check the `trainer.*` keys against Lightning's own."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from pytorch_lightning import Trainer

from treated.errors import UserError, unknown

# These take objects, or would break resuming or exact validation.
_RESERVED = {
    "logger",
    "callbacks",
    "plugins",
    "default_root_dir",
    "use_distributed_sampler",
    "enable_checkpointing",
    "barebones",
}


def check_options(options: Mapping[str, Any]) -> None:
    known = [f"trainer.{name}" for name in signature(Trainer).parameters if name not in _RESERVED]
    for name in options:
        if name in _RESERVED:
            raise UserError(f"trainer.{name} is set by TREATED and cannot be changed.")
        if f"trainer.{name}" not in known:
            raise unknown("key", f"trainer.{name}", known)
