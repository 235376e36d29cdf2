"""Read a W&B sweep file, and list the trials that `wandb agent` would be given."""

import itertools
import math
import os
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from treated.errors import UserError

PARAMETERS_MACRO = "${args_no_hyphens}"
EXAMPLE_COMMAND = f"[${{env}}, treated, run, CONFIG, eval.split=validation, {PARAMETERS_MACRO}]"

Trial = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    name: str
    entity: str | None
    project: str | None
    metric: str | None
    maximize: bool
    command: list[str]  # what follows the word `treated`
    trials: list[Trial]

    def arguments(self, trial: Trial) -> list[str]:
        """The trial's arguments to `treated`, spelled as the agent spells them."""
        arguments = []
        for word in self.command:
            if word == PARAMETERS_MACRO:
                arguments += [f"{key}={value}" for key, value in trial.items()]
            else:
                arguments.append(re.sub(r"\$\{envvar:(\w+)\}", _from_environment, word))
        return arguments


def read_sweep(path: Path) -> Sweep:
    try:
        file = OmegaConf.to_container(OmegaConf.load(path), resolve=False)
    except Exception as error:  # the YAML parser and OmegaConf share no narrower class
        raise UserError(f"Cannot read the sweep file {path}: {error}") from error
    try:
        return _parse(file, path.stem)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _parse(file: Any, default_name: str) -> Sweep:
    if not isinstance(file, dict):
        raise UserError("a sweep file is a mapping with `method`, `parameters` and `command`.")
    metric = file.get("metric") or {}
    if not isinstance(metric, dict) or metric.get("goal") not in (None, "minimize", "maximize"):
        raise UserError("`metric` needs a `name`, and a `goal` of minimize or maximize.")
    if metric and not str(metric.get("name")).startswith("validation/"):
        raise UserError(
            f"the objective {metric.get('name')} is not a validation metric, and nothing may be "
            "chosen on test data. Use one whose name starts with validation/."
        )
    return Sweep(
        name=str(file.get("name") or default_name),
        entity=str(file["entity"]) if file.get("entity") else None,
        project=file.get("project"),
        metric=metric.get("name"),
        maximize=metric.get("goal") == "maximize",
        command=_command(file),
        trials=_trials(file.get("method"), _dotted(file.get("parameters")), file.get("run_cap")),
    )


def _command(file: dict[str, Any]) -> list[str]:
    command = file.get("command")
    words = [
        str(file.get("program") if word == "${program}" else word)
        for word in (command if isinstance(command, list) else [])
    ]
    start = next((i + 1 for i, word in enumerate(words) if Path(word).name == "treated"), None)
    if start is None or PARAMETERS_MACRO not in words[start + 2 :]:
        raise UserError(f"`command` must look like {EXAMPLE_COMMAND}.")
    return words[start:]


def _dotted(parameters: Any, prefix: str = "") -> dict[str, dict[str, Any]]:
    if not isinstance(parameters, dict) or not parameters:
        raise UserError("`parameters` must name at least one config key.")
    dotted: dict[str, dict[str, Any]] = {}
    for key, options in parameters.items():
        if not isinstance(options, dict):
            raise UserError(f"the parameter {prefix}{key} needs `value`, `values` or a range.")
        if "parameters" in options:
            dotted |= _dotted(options["parameters"], f"{prefix}{key}.")
        else:
            dotted[f"{prefix}{key}"] = options
    return dotted


def _trials(method: Any, parameters: dict[str, dict[str, Any]], cap: Any) -> list[Trial]:
    if cap is not None and (not isinstance(cap, int) or cap < 1):
        raise UserError("`run_cap` must be a positive whole number.")
    if method == "grid":
        grid = itertools.product(*(_grid(key, options) for key, options in parameters.items()))
        return [dict(zip(parameters, point, strict=True)) for point in itertools.islice(grid, cap)]
    if method != "random":
        raise UserError(
            f"`method` is {method}, but only grid and random run without a server. "
            "For bayes, use `wandb sweep` and `wandb agent`."
        )
    if cap is None:
        raise UserError("a random sweep needs `run_cap`, the number of trials.")
    # A fixed seed lets an interrupted sweep find its finished stages again.
    generator = random.Random(0)
    return [
        {key: _draw(key, options, generator) for key, options in parameters.items()}
        for _ in range(cap)
    ]


def _distribution(options: dict[str, Any]) -> str:
    if "value" in options:
        return "constant"
    if "values" in options:
        return "categorical"
    whole = all(isinstance(options.get(bound), int) for bound in ("min", "max"))
    return str(options.get("distribution", "int_uniform" if whole else "uniform"))


def _grid(key: str, options: dict[str, Any]) -> list[Any]:
    values: Any = None
    match _distribution(options), options:
        case "constant", {"value": value}:
            values = [value]
        case "categorical", {"values": list(listed)}:
            values = listed
        case "int_uniform", {"min": int(low), "max": int(high)}:
            values = list(range(low, high + 1))
    if not values:
        raise UserError(f"in a grid, {key} needs `value`, `values`, or whole `min` and `max`.")
    return values


def _draw(key: str, options: dict[str, Any], generator: random.Random) -> Any:
    distribution = _distribution(options)
    try:
        if distribution == "constant":
            return options["value"]
        if distribution == "categorical":
            return generator.choices(list(options["values"]), options.get("probabilities"))[0]
        if distribution == "int_uniform":
            return generator.randint(options["min"], options["max"])
        value = _draw_real(distribution.removeprefix("q_"), options, generator)
        step = options.get("q", 1)
        return round(value / step) * step if distribution.startswith("q_") else value
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"cannot draw {key} from {options}.") from error


def _draw_real(distribution: str, options: dict[str, Any], generator: random.Random) -> float:
    if distribution in ("normal", "log_normal"):
        value = generator.gauss(options.get("mu", 0), options.get("sigma", 1))
        return math.exp(value) if distribution == "log_normal" else value
    low, high = options["min"], options["max"]
    if distribution in ("log_uniform_values", "inv_log_uniform_values"):
        return math.exp(generator.uniform(math.log(low), math.log(high)))
    value = generator.uniform(low, high)
    if distribution == "uniform":
        return value
    return math.exp({"log_uniform": value, "inv_log_uniform": -value}[distribution])


def _from_environment(macro: re.Match[str]) -> str:
    return os.environ.get(macro[1], macro[1])
