"""One training, described fully enough for another process to take part in it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from treated.data.examples import Example, Splits
from treated.models.network import Architecture
from treated.training.recipe import Recipe


@dataclass(frozen=True)
class TrainingJob:
    folder: Path
    splits: Splits
    architecture: Architecture
    recipe: Recipe
    stm: bool
    trainer_options: dict[str, Any]

    @property
    def scratch(self) -> Path:
        return self.folder / "scratch"

    def to_json(self) -> str:
        return json.dumps(asdict(self) | {"folder": str(self.folder.absolute())})

    @classmethod
    def from_json(cls, text: str) -> Self:
        job = json.loads(text)
        splits = job["splits"]
        for part in ("train", "validation", "calibration", "test"):
            splits[part] = [Example(**example) for example in splits[part]]
        return cls(
            Path(job["folder"]),
            Splits(**splits | {"labels": tuple(splits["labels"]), "notes": tuple(splits["notes"])}),
            Architecture(**job["architecture"]),
            Recipe(**job["recipe"]),
            job["stm"],
            job["trainer_options"],
        )
