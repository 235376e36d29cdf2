"""One LightningModule a network, and one for STM's separately trained models."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor
from torch.nn import functional

from treated.data import lexicons
from treated.models.loading import build_network, plain
from treated.models.network import Architecture, Ensemble, Network, victim_log_probabilities
from treated.models.vocabulary import PADDING_ID
from treated.training.data_module import Batch
from treated.training.recipe import Recipe

_RANDOM_VECTOR_SCALE = 0.1
_WARM_UP_SHARE = 0.06


def derived_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def joint_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean cross-entropy of the views, from logits [texts, views, classes]."""
    return functional.cross_entropy(logits.flatten(0, 1), labels.repeat_interleave(logits.shape[1]))


class ReferenceModule(LightningModule):
    """Validation and optimisation for any set of reference models."""

    def __init__(self, network: Network | Ensemble, recipe: Recipe) -> None:
        super().__init__()
        self.network = network
        self.recipe = recipe
        self.save_hyperparameters(asdict(network.architecture) | asdict(recipe), logger=False)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        return self.network(ids, lengths)

    def on_train_epoch_start(self) -> None:
        # Seeded by the epoch, dropout in a resumed run equals that in an unbroken one.
        torch.manual_seed(derived_seed(self.recipe.seed, self.current_epoch, self.global_rank))

    def loss(self, batches: Sequence[Batch]) -> Tensor:
        ((ids, lengths, labels),) = batches
        return joint_loss(self(ids, lengths), labels)

    def training_step(self, batches: Sequence[Batch], _: int) -> Tensor:
        loss = self.loss(batches)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def on_validation_epoch_start(self) -> None:
        self._totals = torch.zeros(5, dtype=torch.float64, device=self.device)

    def validation_step(self, batch: Batch, _: int) -> None:
        ids, lengths, labels = batch
        logits = self(ids, lengths).double()
        architecture = self.network.architecture
        victim = victim_log_probabilities(logits, architecture.aggregation).argmax(-1)
        votes = logits[:, : architecture.references].argmax(-1)
        self._totals += torch.stack(
            [
                torch.ones_like(labels).sum(),
                joint_loss(logits, labels) * len(labels),
                (victim == labels).sum(),
                (votes == labels[:, None]).sum() / architecture.references,
                (votes == votes[:, :1]).all(1).sum(),
            ]
        )

    def on_validation_epoch_end(self) -> None:
        # Sums, not means of means, so that any number of ranks gives the same figures.
        count, *sums = self.trainer.strategy.reduce(self._totals, reduce_op="sum")
        names = ("loss", "accuracy", "reference_accuracy", "agreement")
        for name, total in zip(names, sums, strict=True):
            self.log(f"validation/{name}", (total / count).item(), prog_bar=name == "accuracy")

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(
            [weight for weight in self.parameters() if weight.requires_grad],
            lr=self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
            fused=not self.trainer.gradient_clip_val,
        )
        if self.recipe.schedule == "constant":
            return optimizer
        factor = partial(_warm_up_then_decay, steps=self.trainer.estimated_stepping_batches)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


def _warm_up_then_decay(step: int, steps: float) -> float:
    warm_up = max(_WARM_UP_SHARE * steps, 1)
    return max(min((step + 1) / warm_up, (steps - step) / max(steps - warm_up, 1)), 0.0)


class JointModule(ReferenceModule):
    """TREATED: N references that share all but their embedding, trained in one pass."""

    network: Network

    def __init__(self, architecture: Architecture, recipe: Recipe, words: Sequence[str]) -> None:
        torch.manual_seed(recipe.seed)
        super().__init__(build_network(architecture), recipe)
        self.initialise(words)
        self.network.embedding.requires_grad_(not recipe.freeze_vectors)

    def initialise(self, words: Sequence[str]) -> None:
        vectors = torch.randn(len(words), self.network.architecture.embedding_dim)
        vectors *= _RANDOM_VECTOR_SCALE
        if self.recipe.vectors:
            glove = lexicons.glove()
            row_of = {word: row for row, word in enumerate(glove.words)}
            found = [index for index, word in enumerate(words) if word in row_of]
            vectors[found] = torch.from_numpy(glove.vectors[[row_of[words[i]] for i in found]])
        vectors[PADDING_ID] = 0
        self.network.embedding.start_from(vectors, self.recipe.spread)


class WordCNNModule(JointModule):
    """WordCNN, from GloVe or random word vectors."""


class LSTMModule(JointModule):
    """The LSTM, from GloVe or random word vectors."""

    def initialise(self, words: Sequence[str]) -> None:
        super().initialise(words)
        # An open forget gate lets gradients through long texts from the first step.
        self.network.get_parameter("lstm.bias_hh_l0").data.chunk(4)[1].fill_(1)


class RobertaModule(JointModule):
    """RoBERTa, fine-tuned from pretrained weights."""

    def initialise(self, words: Sequence[str]) -> None:
        from transformers import RobertaModel

        from treated.models.hub import from_pretrained
        from treated.models.roberta import Roberta

        assert isinstance(self.network, Roberta) and self.recipe.pretrained
        pretrained = from_pretrained(RobertaModel, self.recipe.pretrained, add_pooling_layer=False)
        self.network.start_from(pretrained, self.recipe.spread)


MODULES = {"cnn": WordCNNModule, "lstm": LSTMModule, "roberta": RobertaModule}


class STMModule(ReferenceModule):
    """N plain models, each with its own seed, order of batches, weights and Adam moments."""

    network: Ensemble

    def __init__(self, architecture: Architecture, recipe: Recipe, words: Sequence[str]) -> None:
        module = MODULES[architecture.network]
        members = [
            module(plain(architecture), replace(recipe, seed=seed), words).network
            for seed in member_seeds(recipe.seed, architecture.references)
        ]
        super().__init__(Ensemble(architecture, members), recipe)

    def loss(self, batches: Sequence[Batch]) -> Tensor:
        # A sum gives each member the gradient that it would have alone.
        losses = [
            joint_loss(member(ids, lengths), labels)
            for member, (ids, lengths, labels) in zip(self.network.members, batches, strict=True)
        ]
        return torch.stack(losses).sum()


def member_seeds(seed: int, count: int) -> list[int]:
    return [derived_seed(seed, member + 1) for member in range(count)]
