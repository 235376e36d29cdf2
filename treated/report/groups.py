"""Runs that differ only in their seed, and their figures as means and standard deviations."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean, stdev
from typing import Any, NamedTuple

import pandas as pd

from treated.errors import UserError
from treated.evaluation.paired import paired_test
from treated.evaluation.results import Result, Run, figure_columns
from treated.evaluation.soundness import doubts
from treated.hashing import json_digest
from treated.lazy import cached_property
from treated.metrics import Difference, Estimate
from treated.nested import flatten

# Where a run works, writes and logs. Each is a key or a section.
_INCIDENTAL = (
    *("seed", "out", "device", "cluster", "wandb", "attack.workers", "trainer.logger"),
    *("trainer.default_root_dir", "trainer.enable_progress_bar", "trainer.enable_model_summary"),
)
_ANY_SEED = "seed-N"
_SETS = ("protect", "attack.recipes", "attack.goals", "detect.methods", "detect.lexicons")


def settings(run: Run) -> dict[str, Any]:
    """The config keys that shape the figures. A file counts by its content, where that is known."""
    flat = {
        key: sorted(value, key=str) if key in _SETS and isinstance(value, list) else value
        for key, value in flatten(run.config or {}).items()
        if not any(key == name or key.startswith(f"{name}.") for name in _INCIDENTAL)
    }
    if victim := flat.get("model.victim"):  # each seed may take the victim that it once trained
        own_folder = rf"(?<![^/])seed-{run.provenance.get('seed')}(?=/)"
        flat["model.victim"] = re.sub(own_folder, _ANY_SEED, str(victim))
    files = run.provenance.get("files", {})
    return flat | {key: f"sha256:{digest[:12]}" for key, digest in files.items()}


def identity(run: Run) -> dict[str, Any]:
    """The settings, and what they turned out to mean on that machine and with that code."""
    record = run.provenance
    versions = {f"{name} version": number for name, number in record.get("detectors", {}).items()}
    attacks = {
        f"{name} build": json_digest({key: made[key] for key in made if key != "notes"})[:7]
        for name, made in record.get("attacks", {}).items()
    }
    return settings(run) | {"data": record.get("data")} | versions | attacks


def circumstances(run: Run) -> dict[str, str]:
    """These may differ between seeds, as after a commit to the docs, but the reader is told."""
    record = run.provenance
    machine = record.get("hardware", {})
    return {
        "commit": short_commit(record.get("commit")),
        **_stored_victim(run),
        **{f"code of {name}": digest[:7] for name, digest in record.get("code", {}).items()},
        **{f"version of {name}": number for name, number in record.get("versions", {}).items()},
        "hardware": " and ".join([machine.get("processor", ""), *machine.get("gpus", [])[:1]]),
    }


def _stored_victim(run: Run) -> dict[str, str]:
    """Its path may hold another model by the next seed.

    A Python object is left out: its digest is of its answers on texts that the seed picks.
    """
    name = settings(run).get("model.victim")
    if not name or ":" in name or name.startswith("<") or _ANY_SEED in name:
        return {}
    return {"the victim's weights": run.provenance.get("victim_digest", "")[:7]}


def short_commit(commit: str | None) -> str:
    """It keeps the mark of changed source."""
    digits, dash, mark = (commit or "").partition("-")
    return digits[:7] + dash + mark or "unrecorded"


_KEYS_IN_A_NAME = 2
_KEYS_IN_A_WARNING = 4


class Spread(NamedTuple):
    mean: float
    sd: float | None  # the sample's; one value has none
    n: int


def spread(figures: Iterable[Estimate | float | None]) -> Spread | None:
    """Of the figures that are defined. None if there is none."""
    plain = (figure.value if isinstance(figure, Estimate) else figure for figure in figures)
    values = [float(value) for value in plain if value is not None and math.isfinite(value)]
    if not values:
        return None
    return Spread(fmean(values), stdev(values) if len(values) > 1 else None, len(values))


class Line(NamedTuple):
    """One detector under one attack and goal: its row of each seed's results."""

    rows: list[Result]

    @property
    def first(self) -> Result:
        return self.rows[0]

    def spread(self, column: str) -> Spread | None:
        return spread(getattr(row, column) for row in self.rows)

    def remark(self, column: str) -> str:
        """Each distinct text in that column, and how many seeds have it unless all do."""
        counts = Counter(filter(None, (getattr(row, column) for row in self.rows)))
        seeds = len(self.rows)
        return " / ".join(
            text if count == seeds else f"{text} ({count} of {seeds} seeds)"
            for text, count in counts.items()
        )


@dataclass(eq=False)
class Group:
    name: str
    runs: list[Run]  # one for each seed
    warnings: list[str] = field(default_factory=list)

    @property
    def provenance(self) -> dict[str, Any]:
        return self.runs[0].provenance

    @property
    def seeds(self) -> str:
        return ", ".join(str(_seed(run)) for run in self.runs)

    @property
    def victim(self) -> str:
        """Each seed may have one of its own."""
        return ", ".join(dict.fromkeys(str(run.provenance.get("victim", "")) for run in self.runs))

    @property
    def data_set(self) -> str:
        """Empty for a user's files: in a caption, train.csv's `train` would read as a split."""
        if suite := self.provenance.get("suite"):
            return f"{suite['name']}, version {suite['version']}"
        own = settings(self.runs[0])
        from_files = own.get("data.train") or own.get("data.test")
        return "" if from_files else str(self.provenance.get("data", ""))

    @property
    def protects(self) -> bool:
        return bool(settings(self.runs[0]).get("protect"))

    @property
    def commits(self) -> str:
        commits = (short_commit(run.provenance.get("commit")) for run in self.runs)
        return ", ".join(dict.fromkeys(commits))

    @cached_property
    def differences(self) -> Callable[..., dict[str, Difference]]:
        """`paired_test`, which gives nothing where a seed lacks the rows."""

        @cache  # several tables and columns ask the same
        def differences(run: Run, *names: str) -> dict[str, Difference]:
            try:
                return paired_test(run, *names)
            except UserError:
                return {}

        return differences

    @cached_property
    def lines(self) -> list[Line]:
        lines: dict[tuple[str, str, str], Line] = {}
        for row in (row for run in self.runs for row in run.rows):
            lines.setdefault((row.attack, row.goal, row.detector), Line([])).rows.append(row)
        return list(lines.values())


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """In the order first seen, under distinct names."""
    alike: list[list[Run]] = []
    for run in runs:
        if match := next((own for own in alike if _are_seeds(own[0], run)), None):
            match.append(run)
        else:
            alike.append([run])
    groups = list(map(_group, alike))
    _tell_apart(groups)
    for group in groups:
        if len(runs) > 1 and group.runs[0].config is None:
            group.warnings.append("Without its config.yaml, it is averaged with no other run.")
    return groups


def _seed(run: Run) -> Any:
    return run.provenance.get("seed")


def _are_seeds(one: Run, other: Run) -> bool:
    known = all(run.config is not None and _seed(run) is not None for run in (one, other))
    return known and identity(one) == identity(other)


def _group(runs: Sequence[Run]) -> Group:
    by_seed: dict[Any, Run] = {}
    repeats = []
    for run in runs:
        if _seed(run) in by_seed:
            repeats.append(f"Seed {_seed(run)} counts once, so its repeat {run.name} is left out.")
        by_seed.setdefault(_seed(run), run)
    kept = [by_seed[seed] for seed in sorted(by_seed)]
    unfit = [
        f"Check the classifier of seed {_seed(run)}. {run.victim_warnings[0]}"
        for run in kept
        if run.victim_warnings
    ]
    return Group(_shared_name(kept), kept, [*repeats, *_mixed(kept), *unfit, *_doubts(kept)])


def _doubts(runs: Sequence[Run]) -> Iterator[str]:
    """Each kind once, in the words of the first seed that has it."""
    found = {_seed(run): doubts(run.other_warnings) for run in runs}
    for kind in dict.fromkeys(kind for own in found.values() for kind in own):
        first, *others = (seed for seed, own in found.items() if kind in own)
        also = f" The same warning holds for seed{'s' * (len(others) > 1)} "
        also += f"{', '.join(map(str, others))}."
        yield f"Seed {first}. " * (len(runs) > 1) + found[first][kind] + also * bool(others)


def _mixed(runs: Sequence[Run]) -> Iterator[str]:
    facts = list(map(circumstances, runs))
    for key in _differing(facts):
        each = (f"seed {_seed(run)}: {own.get(key)}" for run, own in zip(runs, facts, strict=True))
        yield f"The seeds are averaged, but differ in {key} ({'; '.join(each)})."


def _shared_name(runs: Sequence[Run]) -> str:
    """What the folders' names share once the seed is cut off. Failing that, data and victim."""
    if len(runs) == 1:
        return runs[0].name.removesuffix(f"/seed-{_seed(runs[0])}")
    stems = {
        re.sub(rf"([-_./ ]+(seed|s)?|seed)[-_=]?0*{_seed(run)}$", "", run.name) for run in runs
    }
    if len(stems) == 1 and (stem := stems.pop()):
        return stem
    own = settings(runs[0])
    victim = own.get("model.victim") or own.get("model.network")
    return f"{runs[0].provenance.get('data')}/{victim}"


def _tell_apart(groups: Sequence[Group]) -> None:
    """Say why groups that look alike are not one, and give namesakes distinct names."""
    names = {group: group.name for group in groups}
    chosen = {group: settings(group.runs[0]) for group in groups}
    found = {group: identity(group.runs[0]) for group in groups}
    for number, group in enumerate(groups, 1):
        namesakes = [other for other in groups if names[other] == names[group]]
        twins = [other for other in groups if _agree(chosen[group], chosen[other])]
        keys = _differing([found[other] for other in (*namesakes, *twins)])
        keys.sort(key=lambda key: any(key in own for own in chosen.values()))  # settings last
        values = [f"{key}={_text(found[group].get(key))}" for key in keys]
        known = all(other.runs[0].config is not None for other in namesakes)
        if len(namesakes) > 1 and known and 0 < len(keys) <= _KEYS_IN_A_NAME:
            group.name += f" ({', '.join(values)})"
            if len(twins) < 2:
                continue  # the name says it all
        elif len(namesakes) > 1:
            group.name += f" #{number}"
        if values and known:
            more = ", and more" if len(values) > _KEYS_IN_A_WARNING else ""
            shown = ", ".join(values[:_KEYS_IN_A_WARNING])
            group.warnings.append(f"Not averaged with similar runs, since it has {shown}{more}.")


def _agree(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """In every key that both have: an older run's config lacks the newer keys."""
    shared = one.keys() & other.keys()
    return bool(shared) and all(one[key] == other[key] for key in shared)


def _differing(facts: Sequence[dict[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for own in facts for key in own)
    return [key for key in keys if any(own.get(key) != facts[0].get(key) for own in facts)]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(str, value))}]"
    return "none" if value is None else str(value)


COLUMNS = (
    *("run", "attack", "goal", "detector", "figure", "mean", "sd", "n", "seeds", "data", "split"),
    *("commit", "detector_version", "variant", "stand_ins", "warnings"),
)


def means_table(groups: Sequence[Group]) -> pd.DataFrame:
    """A row for each figure that some seed has; `n` counts those seeds."""
    rows = [
        (
            *(group.name, line.first.attack, line.first.goal, line.first.detector, figure, *found),
            *(group.seeds, group.provenance.get("data"), group.provenance.get("split")),
            *(group.commits, group.provenance.get("detectors", {}).get(line.first.detector)),
            *(line.remark("variant"), line.remark("stand_ins"), " ".join(group.warnings)),
        )
        for group in groups
        for line in group.lines
        for figure in figure_columns()
        if (found := line.spread(figure))
    ]
    types = {"mean": "float64", "sd": "float64", "n": "int64", "detector_version": "Int64"}
    return pd.DataFrame(rows, columns=COLUMNS).astype(types)
