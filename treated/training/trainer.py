"""The Trainer of a run, and the work of each rank: fit a module, and save it as a classifier."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar, TQDMProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.seed import isolate_rng

from treated.errors import UserError
from treated.models.network import OPTIONAL_SIZES
from treated.models.registry import network_class
from treated.models.vocabulary import Vocabulary
from treated.training.balance import is_imbalanced
from treated.training.callbacks import (
    BEST,
    LAST,
    AtomicCheckpointIO,
    KeepSigterm,
    ProgressLines,
    resuming_callbacks,
    true_exit_status,
)
from treated.training.data_module import TextDataModule
from treated.training.job import TrainingJob
from treated.training.modules import ReferenceModule, STMModule
from treated.training.options import named_callbacks


def build_trainer(job: TrainingJob, loggers: Sequence[Logger], *extra: Callback) -> Trainer:
    steps = len(job.splits.train) // job.recipe.batch_size
    options: dict[str, Any] = {
        "devices": 1,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "log_every_n_steps": min(max(steps // 4, 1), 50),  # a short run has a curve too
    } | job.trainer_options
    environment = LightningEnvironment()  # unlike Slurm's, it leaves requeueing to the command
    options |= {
        "strategy": _strategy(str(options.get("strategy", "auto"))),
        "callbacks": [*extra, *_callbacks(job)],
        "logger": list(loggers),
        "plugins": [environment, AtomicCheckpointIO()],
        "default_root_dir": job.log_folder,
    }
    try:
        trainer = Trainer(**options)
    except (MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"Lightning refuses the trainer.* settings: {error}") from error
    environment.set_global_rank(trainer.global_rank)  # it was guessed from a launcher's variables
    return trainer


def _strategy(name: str) -> str:
    if name == "auto" or name.startswith("single_"):
        return name
    if not name.startswith("ddp"):
        raise UserError(f"trainer.strategy cannot be '{name}': use auto or ddp.")
    # DDP's other names differ in how they start the ranks, which a child process settles.
    return "ddp_find_unused_parameters_true" if name.endswith("_true") else "ddp"


def _callbacks(job: TrainingJob) -> list[Callback]:
    callbacks = named_callbacks(job.trainer_options)
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if job.trainer_options.get("enable_progress_bar", True) and not has_bar:
        on_terminal = sys.stdout.isatty()
        callbacks.append(TQDMProgressBar(refresh_rate=10) if on_terminal else ProgressLines())
    own = resuming_callbacks(
        job.scratch, seed=job.recipe.seed, monitor=_monitor(job), patience=job.recipe.patience
    )
    return [KeepSigterm(), *callbacks, *own]


def _monitor(job: TrainingJob) -> str:
    """On imbalanced data, plain accuracy is high for a model that ignores the rare classes."""
    balanced = job.recipe.balance and is_imbalanced([e.label for e in job.splits.train])
    return f"validation/{'balanced_' if balanced else ''}{'reference_' if job.stm else ''}accuracy"


def assemble(job: TrainingJob) -> tuple[ReferenceModule, TextDataModule]:
    recipe, kind = job.recipe, network_class(job.architecture.network)
    data = TextDataModule(
        job.splits,
        batch_size=recipe.batch_size,
        max_length=recipe.max_length,
        vocabulary_size=recipe.vocabulary_size,
        min_count=recipe.min_count,
        # A pretrained network brings its own, so the words need no counting.
        vocabulary=Vocabulary((), recipe.max_length) if kind.pretrained else None,
        balance=recipe.balance,
        seed=recipe.seed,
    )
    left_out = {"vocabulary_size", "classes", "transformer", *OPTIONAL_SIZES} - set(kind.sizes)
    if job.stm:
        left_out |= {"decomposition", "aggregation"}
    shape = {k: v for k, v in asdict(job.architecture).items() if k not in left_out}
    module = (STMModule if job.stm else ReferenceModule)(
        data.vocabulary,
        data.labels,
        **shape,
        pretrained=recipe.pretrained or "",
        vectors=recipe.vectors or "random",
        spread=recipe.spread,
        learning_rate=recipe.learning_rate,
        weight_decay=recipe.weight_decay,
        schedule=recipe.schedule,
        freeze_vectors=recipe.freeze_vectors,
        seed=recipe.seed,
    )
    return module, data


def train(job: TrainingJob, trainer: Trainer) -> None:
    """Go on from the job's last checkpoint, if it has one."""
    module, data = assemble(job)
    last, best = job.scratch / LAST, job.scratch / BEST
    on_gpu = trainer.strategy.root_device.type == "cuda"
    with isolate_rng(include_cuda=on_gpu), true_exit_status():
        trainer.fit(module, data, ckpt_path=last if last.exists() else None)
    if trainer.is_global_zero:
        if best.exists():
            module.load_state_dict(torch.load(best, "cpu", weights_only=True)["state_dict"])
        module.classifier().save(job.folder)
