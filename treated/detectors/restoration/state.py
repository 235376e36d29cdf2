"""Stores a word list and dataclasses of arrays in a detector's folder."""

from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from treated.detectors.restoration.language_model import LanguageModel
from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.swaps import SwapTable
from treated.detectors.storage import read_arrays, read_json, write_arrays, write_json

Part = TypeVar("Part")


def write_part(folder: Path, name: str, part: Any) -> None:
    arrays = {field.name: getattr(part, field.name) for field in fields(part)}
    write_arrays(folder / f"{name}.safetensors", arrays)


def read_part(folder: Path, name: str, kind: type[Part]) -> Part:
    return kind(**read_arrays(folder / f"{name}.safetensors"))


def write_originals(folder: Path, originals: Originals) -> None:
    write_json(
        folder / "words.json", {"all": originals.words, "function": originals.function_words}
    )
    write_part(folder, "language-model", originals.model)
    write_part(folder, "swaps", originals.swaps)


def read_originals(folder: Path) -> Originals:
    words = read_json(folder / "words.json")
    return Originals(
        words["all"],
        words["function"],
        read_part(folder, "language-model", LanguageModel),
        read_part(folder, "swaps", SwapTable),
    )
