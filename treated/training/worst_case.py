"""The reference model of `certified`, trained against its own worst case.

    loss = OWN_WEIGHT · softplus(-support_c)   on the texts of class c
         + softplus(worst_c)                   on the texts that could be turned into class c

`detectors/combined/certified/reference.py` defines both terms, and scores with the weights.
Training takes an upper bound on worst_c, in which each couple of words chooses its own swaps.
"""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import softplus

from treated.classifiers.base import Floats
from treated.detectors.combined.certified.changes import UNKNOWN_ROW
from treated.detectors.combined.certified.fitting import Shares, TrainingSet
from treated.training.callbacks import KeepSigterm, quiet_lightning, true_exit_status

OWN_WEIGHT = 4.0  # a guard runs at few false alarms, so those cost more than a lost proof
FREE_RATE, SHARED_RATE, PAIR_RATE = 0.2, 0.03, 0.1
FREE_PENALTY, INSERTION_PENALTY = 0.09, 0.6  # each is divided by the number of texts
PAIR_PENALTY = 5.0  # divided by their length too, since one pair can explain a short text by chance
SHARED_PENALTY = 1e-4
COST_POWER = 0.4
DROPOUT, LONG_TEXT = 0.3, 50  # the share of words left out, in texts of at least so many words
SHARPNESS = 5  # of the softplus that keeps bonuses above 0
TEMPERATURE = 0.05  # synonyms this close to the worst one share its gradient
RAMP = 1 / 3  # of the steps, over which the worst case takes the place of the text as given
BATCH_TEXTS = 5_000
FEWEST_STEPS, MOST_STEPS, TEXTS_A_STEP = 50, 200, 10
SURE = 100.0  # the support for a protected class, whose texts are never flagged


class WorstCaseModule(LightningModule):
    """A word's weight: its own, plus those of its sets of synonyms, plus one from its features."""

    def __init__(self, examples: TrainingSet) -> None:
        super().__init__()
        classes, known = examples.labels.shape[1], examples.graph.known
        self.insertion = examples.insertion
        self.penalty = (INSERTION_PENALTY if self.insertion else FREE_PENALTY) / len(
            examples.labels
        )
        self.free = nn.Parameter(torch.zeros(classes, known, dtype=torch.float32))
        self.of_sets = nn.Parameter(torch.zeros_like(self.free))
        self.of_pairs = nn.Parameter(self.free.new_zeros(classes, len(examples.pairs)))
        self.pair_penalty = PAIR_PENALTY / (len(examples.labels) * examples.usual_length)
        self.shared = nn.Parameter(self.free.new_zeros(classes, examples.features.shape[1]))
        self.bias = nn.Parameter(self.free.new_zeros(classes))
        self.features = torch.from_numpy(examples.features.T.copy())
        # Each word, in `sources`, beside each word that it can become.
        offsets = examples.graph.choices.offsets[: known + 1]
        self.sources = torch.from_numpy(np.repeat(np.arange(known), np.diff(offsets)))
        self.targets = torch.from_numpy(examples.graph.choices.words[: offsets[-1]])
        self.pairs = torch.from_numpy(np.stack(examples.pairs.members))
        self.couples = torch.from_numpy(np.stack(examples.couples.members))
        self.links = torch.from_numpy(np.stack([examples.links.couple, examples.links.pair]))
        memberships = self.targets.bincount(minlength=known).clamp(min=1)
        self.set_share = (memberships**-0.5).index_fill(0, torch.tensor(UNKNOWN_ROW), 0)
        # A frequent word can explain many texts by chance, so its own weight costs more.
        self.cost = (torch.from_numpy(examples.counts).clamp(min=1) / 100) ** COST_POWER
        protected = torch.tensor([label in examples.protect for label in range(classes)])
        self.attacked = protected if examples.protect else ~protected
        self.guarded = ~protected

    def weights(self) -> Tensor:
        """[classes, vocabulary]"""
        of_sets = self.of_sets.index_select(1, self.sources)
        pooled = torch.zeros_like(self.free).index_add(1, self.targets, of_sets)
        weights = self.free + pooled * self.set_share + self.shared @ self.features
        return -softplus(-weights - 3) if self.insertion else weights

    def bonuses(self) -> Tensor:
        """[classes, pairs]"""
        return softplus(self.of_pairs, SHARPNESS)

    def worst_bonuses(self, weights: Tensor, highest: Tensor, bonuses: Tensor) -> Tensor:
        """[classes, couples]: the best bonus, less half of what its words give up of `highest`.

        Half, since a word is in two couples.
        """
        couple, pair = self.links
        offered = (bonuses + _halves(weights, self.pairs)).index_select(1, pair)
        unpaired = _halves(highest, self.couples)
        return unpaired.scatter_reduce(1, couple.expand_as(offered), offered, "amax") - unpaired

    def worst_weights(self, weights: Tensor) -> Tensor:
        """The exact maximum, with the gradient of a soft one."""
        offered = weights.index_select(1, self.targets)
        zeros = torch.zeros_like(weights)
        with torch.no_grad():
            owners = self.sources.expand_as(offered)
            most = zeros.scatter_reduce(1, owners, offered, "amax", include_self=False)
            # Far smaller numbers would be denormal, which is slow.
            chances = ((offered - most.gather(1, owners)) / TEMPERATURE).clamp(min=-30).exp()
            chances /= zeros.index_add(1, self.sources, chances).gather(1, owners)
        soft = zeros.index_add(1, self.sources, chances * offered)
        return soft + (most - soft).detach()

    def training_step(self, batch: tuple[Shares, Tensor]) -> Tensor:
        shares, labels = batch
        weights, bonuses = self.weights(), self.bonuses()
        highest = self.worst_weights(weights)
        both = _Sums.apply(shares.words, torch.cat([weights, highest]).T)
        support, worst = (sums + self.bias for sums in both.chunk(2, 1))
        support = support + _Sums.apply(shares.pairs, bonuses.T)
        worst = worst + _Sums.apply(shares.couples, self.worst_bonuses(weights, highest, bonuses).T)
        ramp = min(1.0, self.global_step / (RAMP * self.trainer.max_steps))
        own = labels * self.guarded
        attacked = labels * self.attacked
        targets = (attacked.sum(1, keepdim=True) - attacked) * self.guarded
        return (
            OWN_WEIGHT * _weighted_mean(softplus(-support), own)
            + _weighted_mean(softplus(support.lerp(worst, ramp)), targets)
            + self.penalty * ((self.cost * self.free.square()).sum() + self.of_sets.square().sum())
            + self.pair_penalty * self.of_pairs.square().sum()
            + SHARED_PENALTY * self.shared.square().sum()
        )

    def configure_optimizers(self) -> OptimizerLRScheduler:
        groups: list[dict[str, Any]] = [
            {"params": [self.free, self.of_sets], "lr": FREE_RATE},
            {"params": [self.of_pairs], "lr": PAIR_RATE},
            {"params": [self.shared, self.bias]},
        ]
        optimizer = torch.optim.Adam(groups, SHARED_RATE, betas=(0.9, 0.99))
        # The rate ends at 0, since a maximum over noisy weights is too high.
        steps = self.trainer.max_steps
        decay = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: min(1, 2 - 2 * at / steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": decay, "interval": "step"}}


class _Sums(torch.autograd.Function):
    """A SciPy matrix times a tensor: several times quicker than torch's sparse product."""

    @staticmethod
    def forward(context: Any, shares: csr_array, weights: Tensor) -> Tensor:
        context.shares = shares
        return torch.from_numpy(shares @ weights.detach().numpy())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.shares.T @ gradient.numpy())


def _halves(weights: Tensor, members: Tensor) -> Tensor:
    return (weights.index_select(1, members[0]) + weights.index_select(1, members[1])) / 2


def _weighted_mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)


class _OneProcess(LightningEnvironment):
    """The host may be one rank of its own job, whose rank and variables must stay as they are."""

    def set_global_rank(self, rank: int) -> None: ...

    def teardown(self) -> None: ...


def _batches(examples: TrainingSet, seed: int) -> Iterator[tuple[Shares, Tensor]]:
    count, rng = max(1, len(examples.labels) // BATCH_TEXTS), np.random.default_rng(seed)
    labels = torch.from_numpy(examples.labels).float()
    parts = [Shares(*(each[at::count] for each in examples.shares)) for at in range(count)]
    # Against insertion it spreads the weight over a text's words, however few they are.
    dropout = DROPOUT * (1 if examples.insertion else min(examples.usual_length / LONG_TEXT, 1))
    for at, shares in cycle(enumerate(parts)):
        words = shares.words.copy()
        words.data *= (rng.random(words.nnz, np.float32) >= dropout) / np.float32(1 - dropout)
        yield shares._replace(words=words), labels[at::count]


def train_reference(examples: TrainingSet, seed: int) -> tuple[Floats, Floats, Floats]:
    """The weights, [vocabulary, classes], the bonuses, [pairs, classes], and the biases."""
    steps = min(max(len(examples.labels) // TEXTS_A_STEP, FEWEST_STEPS), MOST_STEPS)
    with quiet_lightning(), true_exit_status(), torch.inference_mode(False), torch.enable_grad():
        module = WorstCaseModule(examples)
        Trainer(
            accelerator="cpu",
            max_steps=steps,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            callbacks=[KeepSigterm()],
            plugins=[_OneProcess()],
        ).fit(module, _batches(examples, seed))
    weights = module.weights().detach().T * module.guarded
    bonuses = module.bonuses().detach().T * module.guarded
    bias = module.bias.detach().where(module.guarded, SURE)
    return weights.double().numpy(), bonuses.double().numpy(), bias.double().numpy()
