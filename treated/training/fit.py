"""Fit a module on one device or many, and save it as a classifier."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from treated.data.examples import Splits
from treated.errors import UserError
from treated.models.network import Architecture
from treated.models.trained import TrainedClassifier
from treated.store import write_atomically
from treated.training import checkpoints, ranks
from treated.training.assembly import Assembly, assemble
from treated.training.curves import Point
from treated.training.history import HistoryLogger
from treated.training.job import TrainingJob
from treated.training.options import check_options
from treated.training.recipe import Recipe
from treated.training.team import Invitation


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
    """Train into `folder`, going on from a checkpoint that an earlier call left there.

    However many devices train, the caller's process is rank 0 and the only one that returns.
    """
    check_options(trainer_options)
    job = TrainingJob(folder, splits, architecture, recipe, stm, dict(trainer_options))
    trainer = _trainer(job, rank=0, on_point=on_point)
    ranks.check_layout(nodes=trainer.num_nodes, devices=trainer.num_devices)
    if len(splits.validation) < trainer.world_size:
        raise UserError(f"{trainer.world_size} ranks need as many validation texts, or more.")
    checkpoints.discard_damaged_checkpoints(job.scratch)
    assembly = assemble(splits, architecture, recipe, stm=stm)
    with _other_ranks(job, trainer):
        _train(job, trainer, assembly)
    module = assembly.module
    if (best := job.scratch / checkpoints.BEST).exists():
        module.load_state_dict(torch.load(best, "cpu", weights_only=True)["state_dict"])
    TrainedClassifier(module.network.float(), assembly.encoder, splits.labels).save(folder)


def take_part(invitation: Invitation, rank: int) -> None:
    """Be a later rank of the training that `fit` began in another process."""
    job = TrainingJob.from_json(Path(invitation.job_file).read_text())
    trainer = _trainer(job, rank=rank, on_point=None)
    assembly = assemble(job.splits, job.architecture, job.recipe, stm=job.stm)
    with ranks.later_rank(invitation, rank):
        _train(job, trainer, assembly)


def _other_ranks(job: TrainingJob, trainer: Trainer) -> AbstractContextManager[None]:
    if not isinstance(trainer.strategy, DDPStrategy):
        return nullcontext()
    write_atomically(job_file := job.scratch / "job.json", job.to_json())
    return ranks.first_rank(
        job_file,
        nodes=trainer.num_nodes,
        devices=trainer.num_devices,
        backend="nccl" if trainer.strategy.root_device.type == "cuda" else "gloo",
    )


def _train(job: TrainingJob, trainer: Trainer, assembly: Assembly) -> None:
    last = job.scratch / checkpoints.LAST
    trainer.fit(assembly.module, assembly.data, ckpt_path=last if last.exists() else None)


def _trainer(job: TrainingJob, *, rank: int, on_point: Callable[[Point], None] | None) -> Trainer:
    _quieten_lightning()
    defaults = {"devices": 1, "num_sanity_val_steps": 0, "enable_model_summary": False}
    steps = len(job.splits.train) // job.recipe.batch_size
    defaults["log_every_n_steps"] = min(max(steps // 4, 1), 50)  # a short run has a curve too
    options = defaults | job.trainer_options
    options["strategy"] = _strategy(str(options.get("strategy", "auto")))
    monitor = "validation/reference_accuracy" if job.stm else "validation/accuracy"
    callbacks = checkpoints.checkpoint_callbacks(job.scratch, monitor, job.recipe.patience)
    callbacks.append(_KeepSigterm())
    if options.get("enable_progress_bar", True):
        callbacks.append(TQDMProgressBar(refresh_rate=10))
    environment = _StartedByUs()
    try:
        trainer = Trainer(
            **options,  # type: ignore[arg-type]
            logger=HistoryLogger(job.folder, on_point),
            callbacks=callbacks,
            plugins=[environment, checkpoints.AtomicCheckpointIO()],
            default_root_dir=job.scratch,
            use_distributed_sampler=False,
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"Lightning refuses the trainer.* settings: {error}") from error
    environment.node, environment.device = divmod(rank, trainer.num_devices)
    environment.set_global_rank(rank)
    return trainer


def _strategy(name: str) -> str:
    if name == "auto" or name.startswith("single_"):
        return name
    if not name.startswith("ddp"):
        raise UserError(f"trainer.strategy cannot be '{name}': use auto or ddp.")
    # DDP's other names differ in how they start the ranks, which is not left to Lightning.
    return "ddp_find_unused_parameters_true" if name.endswith("_true") else "ddp"


class _StartedByUs(LightningEnvironment):
    """Keeps Lightning from starting processes, and from guessing ranks from the environment."""

    node = device = 0

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.device

    def node_rank(self) -> int:
        return self.node

    def teardown(self) -> None:
        """Nothing was put in the environment."""


class _KeepSigterm(Callback):
    """Lightning turns SIGTERM into an exit with status 0, which Slurm takes for success."""

    def on_fit_start(self, trainer: Trainer, _: LightningModule) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handler)


def _quieten_lightning() -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # Its advice on loader workers and logging intervals does not apply to encoded texts in memory.
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", "Checkpoint directory .* exists and is not empty")
    warnings.filterwarnings("ignore", ".*LeafSpec.* is deprecated")
