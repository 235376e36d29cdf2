"""The proofreader's masked language model, on ONNX Runtime."""

from pathlib import Path
from typing import Self

from treated.detectors.restoration.pairs import Ints
from treated.detectors.storage import read_json, write_json
from treated.models.classifier import Floats
from treated.models.onnx_graph import OnnxGraph

_ORIGIN = "hub_origin.json"


class ExportedModel:
    def __init__(self, graph: OnnxGraph, origin: str | None) -> None:
        """`origin` is the `name@commit` on the Hub of the model that was exported."""
        self._graph, self._origin = graph, origin
        self.token_budget = graph.token_budget

    def read(self, ids: Ints, lengths: Ints) -> tuple[Floats, Floats]:
        surprisal, states = self._graph({"ids": ids, "lengths": lengths})
        return surprisal, states

    def save(self, folder: Path) -> None:
        self._graph.save(folder)
        if self._origin:
            write_json(folder / _ORIGIN, self._origin)

    @classmethod
    def load(cls, folder: Path) -> Self:
        origin = read_json(folder / _ORIGIN) if (folder / _ORIGIN).is_file() else None
        return cls(OnnxGraph.load(folder), origin)
