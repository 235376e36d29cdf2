"""The file of training curves. Reading it needs no Lightning, so a cache hit stays quick."""

import json
from pathlib import Path

HISTORY = "history.jsonl"
Point = dict[str, float]


def read_history(folder: Path) -> list[Point]:
    path = folder / HISTORY
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
