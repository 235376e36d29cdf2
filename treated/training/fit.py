"""Fit a module with checkpoints and early stopping, and save it as a classifier."""

import logging
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint, TQDMProgressBar
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from treated.data.examples import Splits
from treated.errors import UserError
from treated.models.network import Architecture
from treated.models.trained import TrainedClassifier
from treated.training.assembly import assemble
from treated.training.curves import Point
from treated.training.history import HistoryLogger
from treated.training.options import check_options
from treated.training.recipe import Recipe


def fit(
    folder: Path,
    splits: Splits,
    architecture: Architecture,
    recipe: Recipe,
    *,
    stm: bool = False,
    trainer_options: Mapping[str, Any],
    on_point: Callable[[Point], None] | None = None,
) -> None:
    """Train into `folder`, going on from a checkpoint that an earlier call left there."""
    check_options(trainer_options)
    _quieten_lightning()
    checkpoints = folder / "scratch"
    monitor = "validation/reference_accuracy" if stm else "validation/accuracy"
    trainer = _trainer(
        trainer_options,
        HistoryLogger(folder, on_point),
        _callbacks(checkpoints, monitor, recipe.patience),
    )
    module, data, encoder = assemble(splits, architecture, recipe, stm=stm)
    last, best = checkpoints / "last.ckpt", checkpoints / "best.ckpt"
    trainer.fit(module, data, ckpt_path=last if last.exists() else None)
    if best.exists():
        module.load_state_dict(torch.load(best, "cpu", weights_only=True)["state_dict"])
    TrainedClassifier(module.network.float(), encoder, splits.labels).save(folder)


def _callbacks(checkpoints: Path, monitor: str, patience: int | None) -> list[Callback]:
    last = ModelCheckpoint(checkpoints, "last", enable_version_counter=False)
    if patience is None:
        return [last]
    best = ModelCheckpoint(
        checkpoints,
        "best",
        monitor,
        mode="max",
        save_weights_only=True,
        enable_version_counter=False,
    )
    return [_ResumableEarlyStopping(monitor, patience=patience, mode="max"), best, last]


def _trainer(
    options: Mapping[str, Any], logger: HistoryLogger, callbacks: list[Callback]
) -> Trainer:
    defaults = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
    if options.get("enable_progress_bar", True):
        callbacks = [*callbacks, TQDMProgressBar(refresh_rate=10)]
    try:
        return Trainer(
            **{**defaults, **options},
            logger=logger,
            callbacks=callbacks,
            default_root_dir=logger.folder / "scratch",
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"Lightning refuses the trainer.* settings: {error}") from error


class _ResumableEarlyStopping(EarlyStopping):
    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        # A run killed just after its last epoch must not train one more.
        trainer.should_stop = self.wait_count >= self.patience


def _quieten_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # Its advice on loader workers and logging intervals does not apply to encoded texts in memory.
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
    warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
