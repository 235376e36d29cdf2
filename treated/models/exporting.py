"""From classifiers on PyTorch to those of `exported.py`."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from treated.errors import UserError
from treated.models import exported, hub
from treated.models.classifier import Classifier
from treated.models.loading import TABLED
from treated.models.model_inputs import ExportedEncoder
from treated.models.network import Ensemble, Network, victim_log_probabilities
from treated.models.pretrained import PretrainedClassifier
from treated.models.tracing import trace
from treated.models.trained import TrainedClassifier
from treated.models.vocabulary import Vocabulary

_EXAMPLES = ["A text to trace a network with."] * 2


def export_classifier(classifier: Classifier) -> exported.Exported:
    if isinstance(classifier, PretrainedClassifier):
        return _export_pretrained(classifier)
    if isinstance(classifier, TrainedClassifier):
        return _export_trained(classifier)
    raise UserError(f"Cannot export a classifier of the class {type(classifier).__name__}.")


def _export_trained(classifier: TrainedClassifier) -> exported.Exported:
    network, encoder = classifier.network, classifier.encoder
    manifest = _manifest(classifier) | {"architecture": asdict(network.architecture)}
    members = network.members if isinstance(network, Ensemble) else [network]
    if type(members[0]) in TABLED:
        assert isinstance(encoder, Vocabulary)
        weights = {name: w.contiguous().numpy() for name, w in network.state_dict().items()}
        if isinstance(network, Ensemble):
            return exported.NumpyEnsemble(manifest | {"kind": "numpy-ensemble"}, encoder, weights)
        return exported.NumpyModel(manifest | {"kind": "numpy"}, encoder, weights)
    example = {"input_ids": torch.tensor(encoder.encode(_EXAMPLES))}
    name = f"the network {network.architecture.network}"
    graph = trace(_Trained(network), example, ["probabilities", "references"], name)
    return exported.OnnxModel(manifest | {"kind": "onnx"}, encoder, graph)


def _export_pretrained(classifier: PretrainedClassifier) -> exported.Exported:
    config, tokenizer = classifier.model.config, classifier.encoder.tokenizer
    if not tokenizer.is_fast:
        raise UserError(
            f"Cannot export this {config.model_type} model: its {type(tokenizer).__name__} is a "
            "slow tokenizer, which only transformers can run. Serve it with the full package."
        )
    rows = classifier.encoder.encode(_EXAMPLES)
    example = classifier.tensors(rows)
    module = _Pretrained(classifier, list(example))
    graph = trace(module, example, ["probabilities"], f"this {config.model_type} model")
    manifest = _manifest(classifier) | {
        "kind": "onnx-pretrained",
        hub.ORIGIN: classifier.origin,
        "end_id": config.eos_token_id,
        "inputs": list(rows[0]),
        "split_special_tokens": tokenizer.split_special_tokens,
    }
    # The encoder's calls have left its length and side of truncation in the backend.
    encoder = ExportedEncoder(tokenizer.backend_tokenizer.to_str(), manifest)
    return exported.OnnxPretrained(manifest, encoder, graph)


def _manifest(classifier: TrainedClassifier | PretrainedClassifier) -> dict[str, Any]:
    return {
        "format": exported.FORMAT_VERSION,
        "labels": list(classifier.labels),
        "references": classifier.reference_count,
        "cheap_queries": classifier.cheap_queries,
        "max_length": classifier.encoder.max_length,
        "padding_id": classifier.encoder.padding_id,
        "unknown_token": classifier.unknown_token,
    }


class _Trained(nn.Module):
    """Ids without padding, to the probabilities of the victim and of its references."""

    def __init__(self, network: Network | Ensemble) -> None:
        super().__init__()
        self.network = network

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        architecture = self.network.architecture
        logits = self.network(ids, torch.ones_like(ids).sum(1)).double()
        victim = victim_log_probabilities(logits, architecture.aggregation).exp()
        return victim, logits[:, : architecture.references].softmax(-1)


class _Pretrained(nn.Module):
    """The inputs called `names`, to the probabilities that the classifier's head gives."""

    def __init__(self, classifier: PretrainedClassifier, names: list[str]) -> None:
        super().__init__()
        self.model = classifier.model  # so that the trace finds its weights
        self._classifier, self._names = classifier, names

    def forward(self, *inputs: Tensor) -> Tensor:
        outputs = self._classifier.outputs(dict(zip(self._names, inputs, strict=True)))
        return self._classifier.class_logits(outputs).softmax(-1)
