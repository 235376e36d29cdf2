"""What a module adds to Lightning's checkpoint, so that the file needs nothing else to load.

All of it is plain values, which `torch.load(weights_only=True)` accepts.
"""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from tokenizers import Tokenizer

from treated.classifiers.loading import as_classifier, build_ensemble, build_network
from treated.classifiers.trained import TrainedClassifier
from treated.errors import UserError
from treated.models.network import Architecture, Ensemble, Network
from treated.models.pieces import Pieces
from treated.models.registry import check_imported
from treated.models.vocabulary import Vocabulary

FORMAT_VERSION = 1
_SECTION = "treated"


def complete(
    checkpoint: dict[str, Any], network: Network | Ensemble, vocabulary: Vocabulary | Pieces
) -> None:
    architecture = network.architecture
    checkpoint[_SECTION] = {
        "format": FORMAT_VERSION,
        "kind": "ensemble" if isinstance(network, Ensemble) else "network",
        "architecture": asdict(architecture),
    }
    # Lightning hands these to the constructor when it loads the file.
    stored = pack_vocabulary(vocabulary) | {"transformer": architecture.transformer}
    checkpoint["hyper_parameters"]["vocabulary"] = stored


def check_format(checkpoint: Mapping[str, Any]) -> None:
    if checkpoint.get(_SECTION, {}).get("format", 0) > FORMAT_VERSION:
        raise UserError(
            "The checkpoint was saved by a newer version of TREATED: upgrade to open it."
        )


def pack_vocabulary(vocabulary: Vocabulary | Pieces) -> dict[str, Any]:
    if isinstance(vocabulary, Vocabulary):
        return {"words": vocabulary.words, "max_length": vocabulary.max_length}
    return {
        "tokenizer": vocabulary.to_json(),
        "max_length": vocabulary.max_length,
        "padding_id": vocabulary.padding_id,
        "unknown_token": vocabulary.unknown_token,
    }


def unpack_vocabulary(stored: Mapping[str, Any]) -> Vocabulary | Pieces:
    if "words" in stored:
        return Vocabulary(stored["words"], stored["max_length"])
    tokenizer = Tokenizer.from_str(stored["tokenizer"])
    return Pieces(tokenizer, stored["max_length"], stored["padding_id"], stored["unknown_token"])


def classifier_from_checkpoint(path: Path) -> TrainedClassifier:
    """The classifier, on the CPU, in a checkpoint of one of this package's modules."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UserError(f"Cannot read the checkpoint {path}: {error.strerror}.") from error
    except (UnpicklingError, EOFError, LookupError, RuntimeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged, is no checkpoint, or holds objects that are unsafe to load. "
            "Save it again with trainer.save_checkpoint(path, weights_only=True)."
        ) from error
    if not isinstance(checkpoint, dict) or _SECTION not in checkpoint:
        raise UserError(f"{path} is not a checkpoint of a module from treated.training.")
    try:
        check_format(checkpoint)
        return _classifier(checkpoint)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except Exception as error:  # tokenizers raises Exception itself
        raise UserError(f"The checkpoint {path} is damaged: {error!r}") from error


def _classifier(checkpoint: Mapping[str, Any]) -> TrainedClassifier:
    architecture = Architecture(**checkpoint[_SECTION]["architecture"])
    check_imported(architecture.network)
    build = build_ensemble if checkpoint[_SECTION]["kind"] == "ensemble" else build_network
    with torch.random.fork_rng(devices=[]):
        network = build(architecture)
    network.load_state_dict(
        {
            name.removeprefix("network."): weight
            for name, weight in checkpoint["state_dict"].items()
            if name.startswith("network.")
        }
    )
    settings = checkpoint["hyper_parameters"]
    return as_classifier(network, unpack_vocabulary(settings["vocabulary"]), settings["labels"])
