"""From a proofreader on PyTorch to one on ONNX Runtime."""

from pathlib import Path

import torch

from treated.classifiers.exporting import trace
from treated.detectors.combined.swap.masked_model import MaskedModel
from treated.detectors.combined.swap.proofreader import ExportedModel, Proofreader
from treated.models.hub import ORIGIN


def export_proofreader(folder: Path) -> Proofreader:
    proofreader = Proofreader.load(folder, "cpu")
    assert isinstance(proofreader.reader, MaskedModel)
    # One row is padded, so that the trace keeps the attention mask.
    example = {"ids": torch.arange(10).view(2, 5), "lengths": torch.tensor([5, 3])}
    graph = trace(proofreader.reader, example, ["surprisal", "states"], "the proofreader")
    proofreader.reader = ExportedModel(
        graph, getattr(proofreader.reader.model.config, ORIGIN, None)
    )
    return proofreader
