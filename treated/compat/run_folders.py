"""Earlier run folders: format 2 added classes, checksums and the ledger, and 3 the bundle's."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

_SECTIONS = {"out", "seed", "data", "model", "train", "attack", "detect", "cluster", "wandb"}
_RESULTS = ("run.json", "results.csv", "scores.safetensors", "examples.json", "report.html")


def written_without_ledger(folder: Path) -> Iterator[str]:
    """The files that a run of format 1 wrote, known by their content."""
    finished = {"format", "provenance", "files"} <= _keys(_read(folder / "run.json", json.loads))
    if finished:
        yield from _RESULTS
    config = _read(folder / "config.yaml", yaml.safe_load)
    # A copy of a saved config, made to start another run from, is the user's.
    if _keys(config) >= _SECTIONS and (
        finished or Path(str(config["out"])).resolve().name == folder.resolve().name
    ):
        yield "config.yaml"
        for path in sorted(folder.glob("attacks/*.jsonl")):
            if {"format", "outcome"} <= _keys(_read(path, _first_row)):
                yield f"attacks/{path.name}"
    if _read(folder / "sweep.csv", _is_sweep_table):
        yield "sweep.csv"


def _read(path: Path, parse: Any) -> Any:
    try:
        return parse(path.read_bytes())
    except (OSError, ValueError, yaml.YAMLError):
        return None


def _keys(value: Any) -> set[str]:
    return set(value) if isinstance(value, dict) else set()


def _first_row(content: bytes) -> Any:
    return json.loads(content.partition(b"\n")[0])


def _is_sweep_table(content: bytes) -> bool:
    header = content.partition(b"\n")[0]
    return header.startswith(b"trial,") and b",out,error" in header


def upgraded(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With every key of today's format, and `has_own_config` where no checksum shows it."""
    if manifest["format"] == 1:
        mixed = _evident_mix(folder, manifest["provenance"])
        manifest |= {"victim_warnings": [], "sources": {}, "has_own_config": not mixed}
        manifest["warnings"][:0] = mixed
    return {"bundle": None} | manifest


def measured_with(bundle: Mapping[str, Any], rows: Iterable[Any]) -> bool:
    """All that shows, without a checksum, whether the guard's `Result`s are of this bundle."""
    return all(
        math.isclose(row.threshold, bundle["threshold"]) and row.target_fpr in (None, bundle["fpr"])
        for row in rows
    )


def _evident_mix(out: Path, provenance: Mapping[str, Any]) -> list[str]:
    """Format 1 has no checksums of its sources, but its provenance repeats two settings."""
    try:
        config = yaml.safe_load((out / "config.yaml").read_bytes())
        settings = {"seed": config["seed"], "split": config["eval"]["split"]}
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []  # it is absent, or no run wrote it
    return [
        f"This folder mixes two runs: the results are of {key} {provenance[key]}, but config.yaml "
        f"has {key} {value}, as the attack files may. `treated eval` brings the results up to date."
        for key, value in settings.items()
        if provenance.get(key, value) != value
    ]
