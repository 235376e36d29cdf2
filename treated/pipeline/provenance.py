"""What a run's figures were measured with."""

import json
import os
import platform
import subprocess
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import torch

from treated import __version__
from treated.detectors.baselines import mlmd
from treated.detectors.registry import detector_class
from treated.hashing import file_digest
from treated.models.registry import network_class
from treated.pipeline.plan import Plan
from treated.pipeline.schema import Config

_PACKAGE = Path(__file__).resolve().parents[1]
_DIRTY = "-dirty"


def source_commit(package: Path = _PACKAGE) -> str | None:
    """The hash, with `-dirty` if tracked source differs from it. None if nothing records one.

    A process keeps the commit that it first saw, since that is the code which it imported. Source
    that changes later may be imported too, so that also counts as dirty.
    """
    commit = _first_seen(package)
    if commit and not commit.endswith(_DIRTY) and _is_checkout(package):
        return _marked(commit, package)
    return commit


@cache
def _first_seen(package: Path) -> str | None:
    if not _is_checkout(package):
        return _installed_from(package)
    head = _git(package, "rev-parse", "--verify", "HEAD")
    return head and _marked(head, package)


def _is_checkout(package: Path) -> bool:
    """Not a copy that merely lies in somebody's repository, as a virtual environment may."""
    if (package / "configs").is_dir():  # installing moves them here
        return False
    return _git(package, "ls-files", "--full-name", "__init__.py") == f"{package.name}/__init__.py"


def _marked(commit: str, package: Path) -> str:
    unchanged = _git(package, "diff", "--quiet", commit, "--", ".") is not None
    return commit if unchanged else commit + _DIRTY


def _installed_from(package: Path) -> str | None:
    """Installers note the commit of a `git+` address beside the package (PEP 610)."""
    for distribution in distributions(name="treated", path=[str(package.parent)]):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def _git(folder: Path, *arguments: str) -> str | None:
    """The output; None if git fails or is missing."""
    # Inside a git hook, variables such as GIT_DIR name the hook's own repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=environment, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return os.fsdecode(done.stdout).strip()


_LIBRARIES = ("torch", "pytorch-lightning", "textattack", "transformers", "numpy", "scikit-learn")


def provenance(plan: Plan, victim_digest: str, attacks: dict[str, Any]) -> dict[str, Any]:
    config, splits, detectors = plan.config, plan.splits, [*plan.detectors, plan.guard]
    model, parts = config.model, ("train", "validation", "calibration", "test")
    network = f"{model.network}, {model.references} references by {model.decomposition}"
    recipe = config.train.adversarial
    defences = [f"trained against {recipe}"] * bool(recipe) + ["behind a speller"] * model.spelling
    return {
        "data": splits.name,
        "split": config.eval.split,
        "sizes": {part: len(getattr(splits, part)) for part in parts},
        "labels": list(splits.labels),
        "victim": ", ".join([model.victim or network, *defences]),
        "victim_digest": victim_digest,
        "hub_models": _hub_models(plan),
        "suite": plan.suite and plan.suite.record(config),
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
