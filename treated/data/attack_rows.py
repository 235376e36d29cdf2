"""The attack file format: one JSON line for each sampled text."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from treated.data.examples import Label

FORMAT_VERSION = 1
Outcome = Literal["success", "failed", "skipped", "budget", "error"]


@dataclass(frozen=True)
class AttackRow:
    id: str
    label: Label  # the true label, named as verdicts name it
    original: str
    perturbed: str  # the original, where nothing was changed
    outcome: Outcome
    queries: int
    seconds: float
    details: dict[str, Any] = field(default_factory=dict)  # such as an error's message

    def to_line(self) -> str:
        # ASCII escapes keep lone surrogates and Unicode line separators intact.
        return json.dumps({**asdict(self), "format": FORMAT_VERSION}) + "\n"
