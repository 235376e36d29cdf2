"""Look up kept results, and format them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from experiments.jobs import RESULTS, result_rows
from treated.detectors.registry import NAMES
from treated.report.groups import short_commit
from treated.report.run_folder import COMPARISON

Row = dict[str, Any]
NOT_MEASURED = "not measured"
WORD_MODELS = ("imdb-cnn", "sst2-lstm")
SEEDS = (0, 1, 2)
CHEAP_MLMD = "mlmd-candidates-1"
_OUR_SUITE_ROWS = {*NAMES, CHEAP_MLMD}  # the names of their folders
TITLES = {
    "imdb-cnn": "IMDb/CNN",
    "sst2-lstm": "SST-2/LSTM",
    "imdb-roberta": "IMDb/RoBERTa",
    "sms-spam": "SMS spam/CNN",
    "ag-news": "AG News/CNN",
    "padding": "`padding`",
    "pwws": "PWWS",
    "genetic": "Genetic",
    "textfooler": "TextFooler",
    "deepwordbug": "DeepWordBug",
    "textbugger": "TextBugger",
    "bae": "BAE",
    "bert-attack": "BERT-Attack",
}


def find(job: str, detector: str, **wanted: str) -> Row:
    """The job's row for a detector; empty if it was not measured."""
    wanted["detector"] = detector
    return next((row for row in result_rows(job) if wanted.items() <= row.items()), {})


def percent(row: Row, name: str) -> str:
    if not row:
        return NOT_MEASURED
    return "–" if row[name] is None else f"{100 * row[name]:.1f}"


def interval(row: Row, name: str) -> str:
    if not row or row[f"{name}_low"] is None:
        return percent(row, name)
    return f"{percent(row, name)} [{percent(row, name + '_low')}, {percent(row, name + '_high')}]"


def attack_name(recipe: str, row: Row) -> str:
    """A star marks a variant: an attack with a substituted or a fixed part."""
    return TITLES[recipe] + ("\\*" if row.get("stand_ins") else "")


def counts(row: Row) -> str:
    return f"{row['successes']:,} of {row['sampled']:,}" if row else NOT_MEASURED


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(hardware: dict[str, Any]) -> str:
    return ", ".join([f"{hardware['cores']} cores of {hardware['processor']}", *hardware["gpus"]])


def origins() -> dict[tuple[str, str], list[str]]:
    """For each commit and machine, the folders of results that it measured."""
    found = defaultdict(list)
    for path in sorted(RESULTS.rglob("*.json")):
        # A comparison has its run's provenance beside it, and others' rows have their own commits.
        ours = not path.is_relative_to(RESULTS / "suite") or path.parent.name in _OUR_SUITE_ROWS
        if path.name != COMPARISON and ours:
            kept = json.loads(path.read_bytes())
            for record in [kept] if "hardware" in kept else kept.values():
                origin = short_commit(record.get("commit")), machine(record["hardware"])
                found[origin].append(path.relative_to(RESULTS).parts[0])
    return found


def machines() -> str:
    lines = [
        [*origin, ", ".join(dict.fromkeys(f"`{folder}`" for folder in folders))]
        for origin, folders in sorted(origins().items())
    ]
    return table(["Commit", "Machine", "Results"], lines)
