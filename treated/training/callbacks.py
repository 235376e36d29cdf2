"""What a run adds to Lightning's Trainer: its curves, progress lines, signals and resuming."""

import io
import json
import logging
import signal
import sys
import threading
import time
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.utilities import CombinedLoader, rank_zero_only
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from treated.console import LOG_SECONDS
from treated.store import write_atomically
from treated.training.job import HISTORY, Point, derived_seed, read_history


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


class ProgressLines(ProgressBar):
    """A line after each epoch, and one a minute within it."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._last_line = time.monotonic()

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if time.monotonic() - self._last_line >= LOG_SECONDS:
            self._write(trainer, f", batch {batch_idx + 1:,} of {self.total_train_batches:,}")

    def on_train_epoch_end(self, trainer: Trainer, _: LightningModule) -> None:
        self._write(trainer, "")

    def _write(self, trainer: Trainer, place: str) -> None:
        self._last_line = time.monotonic()
        if self._enabled:
            total = f" of {trainer.max_epochs}" if (trainer.max_epochs or 0) > 0 else ""
            shown = trainer.progress_bar_metrics.items()
            figures = ", ".join(f"{name} {value:.4f}" for name, value in shown)
            print(f"Epoch {trainer.current_epoch + 1}{total}{place}: {figures}", file=sys.stderr)


@contextmanager
def true_exit_status() -> Iterator[None]:
    """Lightning exits with 1 on Ctrl-C, and with 0 on SIGTERM, which Slurm takes for success."""
    on_interrupt = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as stop:
        if not isinstance(stop.__context__, KeyboardInterrupt):
            raise
        signal.signal(signal.SIGINT, on_interrupt)  # Lightning may have left it ignored
        raise KeyboardInterrupt from None


class KeepSigterm(Callback):
    """Gives SIGTERM back to the command, whose handler may have a Slurm job to requeue."""

    def on_fit_start(self, trainer: Trainer, _: LightningModule) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handler)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    logs = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [log.level for log in logs]
    with warnings.catch_warnings():
        # Its advice on loader workers and logging intervals does not apply to texts in memory.
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
        warnings.filterwarnings("ignore", "There is a wandb run already in progress")
        warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
        for log in logs:
            log.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)


LAST, BEST = "last.ckpt", "best.ckpt"

log = logging.getLogger(__name__)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes in the temporary folder and then moves, which across disks is a copy."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_atomically(path, buffer.getvalue())


def resuming_callbacks(
    folder: Path, *, seed: int, monitor: str, patience: int | None
) -> list[Callback]:
    last = _OwnCheckpoint(
        folder, Path(LAST).stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
    if patience is None:
        return [_SeedEachEpoch(seed), last]
    best = _OwnCheckpoint(
        folder,
        Path(BEST).stem,
        monitor,
        mode="max",
        save_weights_only=True,
        enable_version_counter=False,
    )
    stopping = _ResumableEarlyStopping(monitor, patience=patience, mode="max")
    return [_SeedEachEpoch(seed), stopping, best, last]


def discard_damaged_checkpoints(folder: Path) -> None:
    paths = [path for path in (folder / LAST, folder / BEST) if path.exists()]
    if not all(map(_whole, paths)):
        log.warning("A checkpoint in %s is damaged: training starts again.", folder)
        for path in paths:
            path.unlink()


def _whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile:
        return False


class _OwnCheckpoint(ModelCheckpoint):
    """Lightning tells callbacks apart by class, and a config may name a ModelCheckpoint too."""


class _SeedEachEpoch(Callback):
    """Makes dropout in a resumed run equal that in an unbroken one."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._first_batch = True

    def on_train_epoch_start(self, trainer: Trainer, _: LightningModule) -> None:
        torch.manual_seed(derived_seed(self._seed, trainer.current_epoch, trainer.global_rank))

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        # Opening a loader draws a random number. Lightning opens them after each epoch is seeded,
        # except in a process's first epoch, so a resumed run has those draws to make up.
        if self._first_batch and trainer.current_epoch > 0:
            for loader in CombinedLoader(trainer.train_dataloader).flattened:
                iter(loader)
        self._first_batch = False


class _ResumableEarlyStopping(EarlyStopping):
    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        # A run killed just after its last epoch must not train one more.
        trainer.should_stop = self.wait_count >= self.patience
