"""The one error that users are meant to see, and its hints."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal

Interface = Literal["python", "config", "flags"]
_interface: Interface = "python"


class UserError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


def unknown(kind: str, given: str, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the nearest one that does."""
    nearest = get_close_matches(given, list(known), n=1, cutoff=0)
    return UserError(f"Unknown {kind} '{given}'. Did you mean '{nearest[0]}'?")


def names_from(known: Collection[str], given: Iterable[str], option: str) -> tuple[str, ...]:
    """The distinct names that an option lists. It is read once, so an iterator loses none."""
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        given = list(given)
        if all(isinstance(name, str) and name in known for name in given):
            return tuple(dict.fromkeys(given))
    raise UserError(f"{option} must be a list drawn from {list(known)}, not {given!r}.")


@contextmanager
def hinting(interface: Interface) -> Iterator[None]:
    """Say how the running command is given its settings. It holds for every thread."""
    global _interface
    before, _interface = _interface, interface
    try:
        yield
    finally:
        _interface = before


def option(*, flag: str, config: str = "", python: str = "") -> str:
    """A setting, as the user can give it where they are, for a hint in a message."""
    if _interface == "flags":
        return flag
    return config or python if _interface == "config" else python or config


# By import name. tests/packaging keeps these in step with the two lists of requirements.
IN_ONNX_EXTRA = frozenset({"onnxruntime", "tokenizers"})
IN_FULL_PACKAGE = frozenset(
    {
        *("torch", "torchmetrics", "torchtext", "pytorch_lightning", "transformers", "onnx"),
        *("textattack", "lru", "datasets", "huggingface_hub", "wandb", "omegaconf", "submitit"),
        *("pandas", "pyarrow", "matplotlib", "jinja2", "markupsafe", "loky", "cloudpickle"),
    }
)


class MissingPackage(UserError, ModuleNotFoundError):
    """Programs that probe for a part with `except ImportError` catch it too."""


@contextmanager
def needing(subject: str, advice: str | None = None) -> Iterator[None]:
    """Explain a failed import. The innermost explanation stands, unless this one has `advice`."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if isinstance(error, MissingPackage) and advice is None:
            raise
        if package in IN_ONNX_EXTRA:
            remedy = "Install it with its extra: treated-guard[onnx]."
        elif package in IN_FULL_PACKAGE:
            remedy = advice or "Install the full package: `pip install .` in a clone of TREATED."
        else:
            raise
        explained = MissingPackage(
            f"{subject} needs {package}, which treated-guard leaves out. {remedy}"
        )
        explained.name = package
        raise explained from error
