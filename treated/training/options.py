"""Check the `trainer.*` keys against Lightning's own, and build the objects that they name."""

from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer, callbacks, loggers
from pytorch_lightning.loggers import Logger

from treated.errors import UserError, unknown
from treated.plugins import import_object
from treated.training.job import class_specs

# These take objects, or would break resuming.
_RESERVED = {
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
    named_callbacks(options)
    named_loggers(options, Path())  # a logger writes nothing until it is used


def named_callbacks(options: Mapping[str, Any]) -> list[Callback]:
    return [
        _build(_find(path, "callback", Callback, callbacks), arguments, "callbacks")
        for path, arguments in class_specs(options, "callbacks")
    ]


def named_loggers(options: Mapping[str, Any], folder: Path) -> list[Logger]:
    """Those that take a `save_dir`, and are given none, write under `folder`."""
    built = []
    for path, arguments in class_specs(options, "logger"):
        kind = _find(path, "logger", Logger, loggers)
        default = {"save_dir": str(folder)} if "save_dir" in signature(kind).parameters else {}
        built.append(_build(kind, default | arguments, "logger"))
    return built


def _find(path: str, what: str, base: type, lightnings_own: Any) -> type:
    if ":" in path:
        found = import_object(path, what)
    elif path in lightnings_own.__all__:
        found = getattr(lightnings_own, path)
    else:
        raise unknown(what, path, lightnings_own.__all__)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(
            f"The {what} {path} must be a subclass of pytorch_lightning's {base.__name__}."
        )
    return found


def _build(kind: type, arguments: dict[str, Any], key: str) -> Any:
    try:
        return kind(**arguments)
    except Exception as error:  # the class may be the user's, and raise anything
        raise UserError(f"trainer.{key}: cannot make {kind.__name__}: {error}") from error
