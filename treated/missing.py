"""The packages that `treated-guard` leaves out, and what to tell a user who needs one."""

from collections.abc import Iterator
from contextlib import contextmanager

from treated.errors import UserError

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
