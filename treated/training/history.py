"""Training curves, kept on disk beside the model."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from treated.store import write_atomically
from treated.training.curves import HISTORY, Point, read_history


class HistoryLogger(Logger):
    def __init__(self, folder: Path, on_point: Callable[[Point], None] | None) -> None:
        super().__init__()
        self.folder = folder
        self.on_point = on_point

    @property
    def name(self) -> str:
        return "history"

    @property
    def version(self) -> int:
        return 0

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The model's own manifest holds them."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        point = {"step": step or 0, **metrics}
        # A resumed run repeats the steps since its checkpoint, and replaces their points.
        kept = [
            old
            for old in read_history(self.folder)
            if old["step"] < point["step"]
            or (old["step"] == point["step"] and old.keys() != point.keys())
        ]
        write_atomically(
            self.folder / HISTORY, "".join(json.dumps(p) + "\n" for p in [*kept, point])
        )
        if self.on_point:
            self.on_point(point)
