"""Reading attack files: this project's JSON Lines, and TextAttack's CSV log."""

import json
from pathlib import Path

from treated.data.attack_rows import AttackRow


def read_attack_rows(path: Path) -> list[AttackRow]:
    with path.open(encoding="utf-8") as file:
        records = [json.loads(line) for line in file]
    return [AttackRow(**{k: v for k, v in r.items() if k != "format"}) for r in records]
