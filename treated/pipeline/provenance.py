"""What a run's figures were measured with."""

import os
import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from treated import __version__
from treated.detectors.baselines import mlmd
from treated.detectors.registry import detector_class
from treated.hashing import file_digest
from treated.models.registry import network_class
from treated.pipeline.commit import source_commit
from treated.pipeline.plan import Plan
from treated.pipeline.schema import Config

_LIBRARIES = ("torch", "pytorch-lightning", "textattack", "transformers", "numpy", "scikit-learn")


def provenance(plan: Plan, victim_digest: str, attacks: dict[str, Any]) -> dict[str, Any]:
    config, splits, detectors = plan.config, plan.splits, [*plan.detectors, plan.guard]
    model, parts = config.model, ("train", "validation", "calibration", "test")
    network = f"{model.network}, {model.references} references by {model.decomposition}"
    return {
        "data": splits.name,
        "split": config.eval.split,
        "sizes": {part: len(getattr(splits, part)) for part in parts},
        "labels": list(splits.labels),
        "victim": model.victim or network,
        "victim_digest": victim_digest,
        "hub_models": _hub_models(plan),
        "seed": config.seed,
        "attacks": attacks,
        "detectors": {each.name: detector_class(each.source).version for each in detectors},
        "files": _file_digests(config),
        "code": {
            each.name: each.code_digest for each in [*plan.attacks, *detectors] if each.code_digest
        },
        "commit": source_commit(),
        "versions": versions(),
        "hardware": hardware(),
    }


def _hub_models(plan: Plan) -> dict[str, str]:
    """`name@commit` of each model that came from the Hub. An attack's description has its own."""
    model, proofreader = plan.config.model, plan.config.detect.proofreader
    sources = {}
    if not plan.ready_made and network_class(model.network).pretrained:
        sources["pretrained"] = model.pretrained
    if proofreader and "proofreader" in plan.needs:
        sources["proofreader"] = proofreader
    elif any(detector_class(each.source) is mlmd.Mlmd for each in [*plan.detectors, plan.guard]):
        sources["proofreader"] = mlmd.MODEL
    origins = {"victim": plan.ready_made and getattr(plan.ready_made.classifier, "origin", None)}
    if sources:
        from treated.models.hub import origin  # transformers is slow to import

        origins |= {role: origin(source) for role, source in sources.items()}
    return {role: name for role, name in origins.items() if name}


def _file_digests(config: Config) -> dict[str, str]:
    """One path may hold other texts on another day, and other paths the same texts."""
    data = config.data
    names = {"data.train": data.train, "data.test": data.test, "attack.file": config.attack.file}
    paths = {key: Path(name).expanduser() for key, name in names.items() if name}
    return {key: file_digest(path) for key, path in paths.items() if path.is_file()}


def versions() -> dict[str, str]:
    own = {"treated": __version__, "python": platform.python_version()}
    return own | {library: version(library) for library in _LIBRARIES}


def hardware() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(":")[2].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return {"processor": processor, "cores": cores, "gpus": gpus}
