"""Train a run's model, on one device or many."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import WandbLogger
from pytorch_lightning.strategies import DDPStrategy

from treated.data.examples import Splits
from treated.errors import UserError
from treated.models.network import Architecture
from treated.store import SCRATCH
from treated.training.callbacks import HistoryLogger, discard_damaged_checkpoints, quiet_lightning
from treated.training.job import Point, Recipe, TrainingJob
from treated.training.options import check_options, named_loggers
from treated.training.ranks import train_in_child
from treated.training.trainer import build_trainer, train


def fit(
    folder: Path,
    splits: Splits,
    architecture: Architecture,
    recipe: Recipe,
    *,
    stm: bool = False,
    trainer_options: Mapping[str, Any],
    on_point: Callable[[Point], None] | None = None,
    log_folder: Path | None = None,
) -> None:
    """Save a classifier in `folder`, going on from a checkpoint that an earlier call left there."""
    folder, log_folder = folder.absolute(), (log_folder or folder / SCRATCH).absolute()
    job = TrainingJob(folder, splits, architecture, recipe, stm, dict(trainer_options), log_folder)
    with quiet_lightning():
        check_options(trainer_options)
        loggers = named_loggers(trainer_options, log_folder)
        trainer = build_trainer(job, [*loggers, HistoryLogger(folder, on_point)])
        if len(splits.validation) < trainer.world_size:
            raise UserError(f"{trainer.world_size} ranks need as many validation texts, or more.")
        discard_damaged_checkpoints(job.scratch)
        if not isinstance(trainer.strategy, DDPStrategy) and trainer.num_nodes == 1:
            train(job, trainer)
            return

        def relay(point: Point) -> None:
            if on_point:
                on_point(point)
            # In the child, a WandbLogger would open a second W&B run.
            for logger in loggers:
                if isinstance(logger, WandbLogger):
                    logger.log_metrics(point, int(point["step"]))

        train_in_child(job, nodes=trainer.num_nodes, devices=trainer.num_devices, on_point=relay)
