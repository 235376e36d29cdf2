"""Classifiers as `treated export` stores them. They run on NumPy or ONNX Runtime."""

import json
import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from safetensors.numpy import load, save

from treated.classifiers.arrays import ArrayClassifier, Singles
from treated.classifiers.base import EXPORTED, MANIFEST, Floats, Prediction, Storable
from treated.errors import UserError
from treated.models import batches
from treated.models.architecture import Architecture
from treated.models.vocabulary import Vocabulary
from treated.text import Edit

if TYPE_CHECKING:
    from treated.classifiers.model_inputs import ExportedEncoder, Inputs
    from treated.models.pieces import Pieces

FLOAT_FILE, INT8_FILE = f"{EXPORTED}onnx", f"{EXPORTED}int8.onnx"
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


@cache
def runtime() -> ModuleType:
    """ONNX Runtime reports to its maker, unless this variable is set when it is imported."""
    was_set = _NO_TELEMETRY in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        import onnxruntime
    finally:
        if not was_set:
            os.environ.pop(_NO_TELEMETRY, None)
    return onnxruntime


def check_on_cpu(device: str) -> None:
    if device != "cpu":
        raise UserError(f"An exported model runs on the CPU. For {device}, use the original guard.")


class OnnxGraph:
    """Threads can share it. It runs in the caller's thread alone, so it survives a fork."""

    def __init__(self, content: bytes, int8: bool) -> None:
        self._content, self.int8 = content, int8
        options = runtime().SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # failures are raised, and need no second telling
        self._session = runtime().InferenceSession(content, options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._content, self.int8)

    @property
    def token_budget(self) -> int:
        """int8 scales activations by the largest in the batch, so each text must run alone."""
        return 1 if self.int8 else batches.token_budget("cpu") // 8

    def __call__(self, inputs: Mapping[str, Any]) -> list[Floats]:
        """Inputs that the network turned out not to read are passed over."""
        read = {name: np.asarray(inputs[name], np.int64) for name in self._inputs}
        return [output.astype(np.float64) for output in self._session.run(None, read)]

    def save(self, folder: Path) -> None:
        (folder / (INT8_FILE if self.int8 else FLOAT_FILE)).write_bytes(self._content)

    @classmethod
    def load(cls, folder: Path) -> Self:
        int8 = (folder / INT8_FILE).is_file()
        return cls((folder / (INT8_FILE if int8 else FLOAT_FILE)).read_bytes(), int8)


FORMAT_VERSION = 2
_WEIGHTS = f"{EXPORTED}safetensors"

Manifest = dict[str, Any]


class Exported(Storable):
    encoder: "Vocabulary | Pieces | ExportedEncoder"

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.labels = tuple(manifest["labels"])
        self.unknown_token = manifest["unknown_token"]
        self.reference_count = manifest["references"]
        self.cheap_queries = manifest["cheap_queries"]

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self: ...

    def read_length(self, text: str) -> int:
        return self.encoder.read_length(text)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.encoder.save(folder)
        (folder / MANIFEST).write_text(json.dumps(self.manifest, indent=1, sort_keys=True))


class NumpyModel(Exported):
    """WordCNN or the LSTM, on the very tables that the original uses on a CPU."""

    def __init__(self, manifest: Manifest, encoder: Vocabulary, weights: Mapping[str, Singles]):
        super().__init__(manifest)
        self.encoder, self._weights = encoder, dict(weights)
        self._networks = [
            ArrayClassifier(own, architecture, encoder, self.labels)
            for own, architecture in self._parts(Architecture(**manifest["architecture"]))
        ]

    def _parts(self, architecture: Architecture) -> list[tuple[dict[str, Singles], Architecture]]:
        return [(self._weights, architecture)]

    def _joined(self, predictions: list[Prediction]) -> Prediction:
        return predictions[0]

    def predict(self, texts: Sequence[str]) -> Prediction:
        return self._joined([network.predict(texts) for network in self._networks])

    def predict_edits(self, text: str, edits: Sequence[Edit]) -> Prediction:
        return self._joined([network.predict_edits(text, edits) for network in self._networks])

    def save(self, folder: Path) -> None:
        super().save(folder)
        (folder / _WEIGHTS).write_bytes(save(self._weights))

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        vocabulary = Vocabulary.load(folder, manifest["max_length"])
        return cls(manifest, vocabulary, load((folder / _WEIGHTS).read_bytes()))


class NumpyEnsemble(NumpyModel):
    """STM: each member is one reference, and the victim takes the mean of their logits."""

    def _parts(self, architecture: Architecture) -> list[tuple[dict[str, Singles], Architecture]]:
        def under(prefix: str) -> dict[str, Singles]:
            named = self._weights.items()
            return {name.removeprefix(prefix): w for name, w in named if name.startswith(prefix)}

        alone = replace(architecture, references=1)
        return [(under(f"members.{place}."), alone) for place in range(architecture.references)]

    def _joined(self, predictions: list[Prediction]) -> Prediction:
        references = np.stack([own.probabilities for own in predictions], 1)
        odds = np.exp(np.log(np.maximum(references, np.finfo(np.float64).tiny)).mean(1))
        return Prediction(odds / odds.sum(-1, keepdims=True), references)


class OnnxModel(Exported):
    """Its graph gives the probabilities, and then those of its references, if it has any."""

    def __init__(
        self, manifest: Manifest, encoder: "Vocabulary | Pieces | ExportedEncoder", graph: OnnxGraph
    ) -> None:
        super().__init__(manifest)
        self.encoder, self.graph = encoder, graph

    def predict(self, texts: Sequence[str]) -> Prediction:
        probabilities = np.empty((len(texts), len(self.labels)))
        references = np.empty((len(texts), self.reference_count, len(self.labels)))
        rows = self._inputs(list(texts))
        sequences, end_id = [row["input_ids"] for row in rows], self.manifest.get("end_id")
        for batch in batches.unpadded(sequences, self.graph.token_budget, end_id):
            outputs = self.graph({name: [rows[at][name] for at in batch] for name in rows[0]})
            for whole, part in zip((probabilities, references), outputs, strict=False):
                whole[batch] = part
        return Prediction(probabilities, references if self.reference_count else None)

    def _inputs(self, texts: list[str]) -> list[Any]:
        return [{"input_ids": ids} for ids in self.encoder.encode(texts)]

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.graph.save(folder)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        graph, length = OnnxGraph.load(folder), manifest["max_length"]
        if not manifest["architecture"]["transformer"]:
            return cls(manifest, Vocabulary.load(folder, length), graph)
        from treated.models.pieces import Pieces

        pieces = Pieces.load(folder, length, manifest["padding_id"], manifest["unknown_token"])
        return cls(manifest, pieces, graph)


class OnnxPretrained(OnnxModel):
    """A Hugging Face classifier, with its own inputs and its own side of truncation."""

    encoder: "ExportedEncoder"

    def _inputs(self, texts: list[str]) -> "list[Inputs]":
        return self.encoder.encode(texts)

    def read_start(self, text: str) -> int:
        return self.encoder.read_start(text)

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Self:
        from treated.classifiers.model_inputs import ExportedEncoder

        graph = OnnxGraph.load(folder)
        return cls(manifest, ExportedEncoder.load(folder, manifest), graph)


_KINDS: dict[str, type[Exported]] = {
    "numpy": NumpyModel,
    "numpy-ensemble": NumpyEnsemble,
    "onnx": OnnxModel,
    "onnx-pretrained": OnnxPretrained,
}


def load_exported(folder: Path, device: str = "cpu") -> Exported:
    check_on_cpu(device)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] <= FORMAT_VERSION:
            return _KINDS[manifest["kind"]].load(folder, manifest)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a file it cannot read
        cause = str(error).partition("\n")[0]
        raise UserError(f"Cannot open the classifier in {folder}: {cause}") from error
    raise UserError(f"{folder} was exported by a newer version of TREATED: upgrade to open it.")
