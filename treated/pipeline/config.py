"""One YAML file and `key=value` overrides, read into the typed schema."""

import copy
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from treated.classifiers.endpoint import without_secrets
from treated.errors import UserError, unknown
from treated.nested import flatten
from treated.pipeline.schema import Config
from treated.report.run_folder import seed_folder

ONE_SEED_A_TRIAL = "A trial has one seed. To try several in a sweep, make `seed` a parameter."


@dataclass(frozen=True)
class SeedConfigs:
    """What a list of seeds stands for."""

    out: Path  # it holds the summary, and each config's own `out`
    configs: list[Config]


def shipped_folder() -> Path:
    """`configs/`: inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in shipped_folder().glob("*.yaml"))


def load_config(source: str, overrides: Sequence[str] = ()) -> Config:
    """One run's config. `source` is a YAML file, or the name of a shipped one."""
    loaded = load_runs(source, overrides)
    if isinstance(loaded, SeedConfigs):
        raise UserError(ONE_SEED_A_TRIAL)
    return loaded


def load_command(source: str, overrides: Sequence[str]) -> Config | SeedConfigs:
    """What a command line names. Each trial of a W&B agent gets a folder of its own."""
    sys.argv[1:] = map(without_secrets, sys.argv[1:])  # W&B records the command line
    if "WANDB_SWEEP_ID" not in os.environ:
        return load_runs(source, overrides)
    config = load_config(source, overrides)
    config.out = str(Path(config.out) / os.environ.get("WANDB_RUN_ID", ""))
    return config


def load_runs(
    source: str, overrides: Sequence[str] = (), *, victim_given: bool = False
) -> Config | SeedConfigs:
    """As `load_config`, but `seed` may be a list. `victim_given`: the caller has one in Python."""
    path, changes = _find(source), [*map(_override, overrides)]
    settings = flatten(_read(path))
    own_victim = victim_given or flatten(dict(changes)).get("model.victim")
    is_shipped = path.resolve().parent == shipped_folder().resolve()
    if own_victim and is_shipped:
        for key in ("model.max_length", "model.label"):  # chosen for the config's own model
            settings.pop(key, None)
    merged, seeds = OmegaConf.create(_DEFAULTS | {"out": f"runs/{path.stem}"}), None
    for key, value in [*settings.items(), *changes]:
        if key == "seed" and (seeds := _listed_seeds(value)) is not None:
            continue
        _set(merged, key, value)
    loaded = _resolved(merged) if seeds is None else _for_each_seed(merged, seeds)
    for config in loaded.configs if isinstance(loaded, SeedConfigs) else [loaded]:
        written = flatten(dict(changes)) | ({} if is_shipped else settings)
        config.attack.wrote_recipes = "attack.recipes" in written
    return loaded


def _listed_seeds(value: Any) -> list[Any] | None:
    if isinstance(value, str) and "${" not in value and ("," in value or value.startswith("[")):
        inside = value[1:-1] if value.startswith("[") and value.endswith("]") else value
        return [item.strip() for item in inside.split(",") if item.strip()]
    return value if isinstance(value, list) else None


def _for_each_seed(merged: DictConfig, seeds: Sequence[Any]) -> SeedConfigs:
    if not seeds:
        raise UserError("The list of seeds is empty: give one, or several as in seed=0,1,2.")
    configs: list[Config] = []
    outs = set()
    for seed in seeds:
        own = copy.deepcopy(merged)
        _set(own, "seed", seed)
        config = _resolved(own)
        if any(other.seed == config.seed for other in configs):
            raise UserError(f"seed lists {config.seed} twice, and a repeat is not another sample.")
        outs.add(config.out)
        # Resolved again, so that `${out}` in another key is the seed's own folder.
        _set(own, "out", _literal(str(seed_folder(Path(config.out), config.seed))))
        configs.append(_resolved(own))
    if len(outs) > 1:
        raise UserError(
            "With a list of seeds, `out` names one folder, in which each seed gets its own. "
            "Leave ${seed} out of it."
        )
    return SeedConfigs(Path(outs.pop()).expanduser(), configs)


def _resolved(merged: DictConfig) -> Config:
    try:
        values: Any = OmegaConf.to_container(merged, resolve=True, throw_on_missing=True)
        return Config(**values)
    except OmegaConfBaseException as error:
        raise UserError(f"Bad value for {error.full_key}: {_first_line(error)}") from error
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), UserError):
            raise cause from None
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        wanted = fault["msg"].removeprefix("Value error, ").partition(", unable")[0]
        hint = " A list is written as in seed=0,1,2." * (key == "seed")
        raise UserError(f"Bad value for {key}: {wanted}, not {fault['input']!r}.{hint}") from error


def to_yaml(config: Config) -> str:
    """A file that repeats the run, from any folder that sees the same data."""
    return OmegaConf.to_yaml(OmegaConf.create(_literal(asdict(config))))


def _literal(value: Any) -> Any:
    """A `${` in a resolved value is text, and must not be resolved again."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _find(source: str) -> Path:
    if Path(source).is_file():
        return Path(source)
    if source in shipped_names():
        return shipped_folder() / f"{source}.yaml"
    raise UserError(
        f"The config '{source}' is neither a file nor one of {', '.join(shipped_names())}."
    )


def _read(path: Path) -> Mapping[Any, Any]:
    try:
        # From bytes, YAML finds the encoding itself: UTF-8 or UTF-16, with or without a mark.
        with path.open("rb") as file:
            loaded = OmegaConf.load(file)
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read the config {path}: {' '.join(str(error).split())}") from error
    content = OmegaConf.to_container(loaded)
    if not isinstance(content, dict):
        raise UserError(f"The config {path} must hold keys and values, not a list.")
    return content


_DEFAULTS = asdict(Config())
_KEYS = list(flatten(_DEFAULTS))
# Lightning, Slurm and the detector check these sections' keys.
_OPEN_SECTIONS = ("trainer.", "cluster.sbatch.", "detect.shares.", "detect.options.")
_LISTS = {key for key, value in flatten(_DEFAULTS).items() if isinstance(value, list)} | {
    "detect.lexicons",
    "detect.certify",
    "model.label",
    "model.labels",
    "wandb.upload",
}


def _override(argument: str) -> tuple[str, Any]:
    key, equals, text = argument.partition("=")
    if not equals:
        raise UserError(f"Expected key=value, such as seed=1, but got '{argument}'.")
    if text in ("None", "null"):  # `wandb agent` writes None
        return key, None
    if key in _KEYS and key not in _LISTS and not key.startswith(_OPEN_SECTIONS):
        return key, text  # the schema converts it, so a path such as `out=007` stays as typed
    if key in _LISTS and not text.startswith("["):
        return key, [item.strip() for item in text.split(",") if item.strip()]
    try:
        parsed = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Bad value for {key}: cannot read '{text}'.") from error
    assert isinstance(parsed, dict)
    return key, parsed["value"]


def _set(config: DictConfig, key: str, value: Any) -> None:
    if key not in _KEYS and not key.startswith(_OPEN_SECTIONS):
        if not _is_section(key):
            raise unknown("key", key, [*_KEYS, "detect.options.NAME.KEY"])
        if value is None:  # a heading with nothing under it
            return
        if not isinstance(value, Mapping):
            raise UserError(f"{key} is a section: set one of its keys, as in {key}.KEY=value.")
        for inner, item in flatten(value, f"{key}.").items():
            _set(config, inner, item)
        return
    if key.rpartition(".")[0] == "detect.options" and not isinstance(value, Mapping):
        raise UserError(f"Bad value for {key}: write detect.options.NAME.KEY=value.")
    if key in _LISTS and isinstance(value, str) and "${" not in value:
        value = [value]
    try:
        OmegaConf.update(config, key, value, merge=False)
    except (OmegaConfBaseException, ValueError) as error:
        raise UserError(f"Bad value for {key}: {_first_line(error)}") from error


def _is_section(key: str) -> bool:
    try:
        return isinstance(reduce(dict.__getitem__, key.split("."), _DEFAULTS), dict)
    except (KeyError, TypeError):
        return False


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
