"""Checkpoints that survive a kill or a full disk, and early stopping that survives a resume."""

import io
import logging
import zipfile
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from treated.store import write_atomically

LAST, BEST = "last.ckpt", "best.ckpt"

log = logging.getLogger(__name__)


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning writes in the temporary folder and then moves, which across disks is a copy."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint, buffer)
        write_atomically(path, buffer.getvalue())


def checkpoint_callbacks(folder: Path, monitor: str, patience: int | None) -> list[Callback]:
    last = ModelCheckpoint(
        folder, Path(LAST).stem, save_on_train_epoch_end=True, enable_version_counter=False
    )
    if patience is None:
        return [_SameDropoutOnResume(), last]
    best = ModelCheckpoint(
        folder,
        Path(BEST).stem,
        monitor,
        mode="max",
        save_weights_only=True,
        enable_version_counter=False,
    )
    stopping = _ResumableEarlyStopping(monitor, patience=patience, mode="max")
    return [_SameDropoutOnResume(), stopping, best, last]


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


class _SameDropoutOnResume(Callback):
    """Opening a loader draws a random number. Lightning opens them after each epoch is seeded,
    except in a process's first epoch, so a resumed run has those draws to make up."""

    _first_batch = True

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._first_batch and trainer.current_epoch > 0:
            for loader in trainer.train_dataloader or ():
                iter(loader)
        self._first_batch = False


class _ResumableEarlyStopping(EarlyStopping):
    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        # A run killed just after its last epoch must not train one more.
        trainer.should_stop = self.wait_count >= self.patience
