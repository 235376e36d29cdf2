"""The proofreader's masked language model, on PyTorch."""

import copy
from pathlib import Path
from typing import Any, Self

from treated.classifiers.base import Floats, Ints
from treated.errors import UserError, needing
from treated.host import fork_safe
from treated.models import batches

with needing("Calibrating with a proofreader"):
    import torch
    from torch import Tensor, nn
    from transformers import AutoModelForMaskedLM

    from treated.models.hub import open_masked_lm, open_model, pieces_of
    from treated.models.pieces import Pieces

WINDOW = 256  # pieces read at once


def open_masked_model(source: str) -> tuple[Any, Pieces]:
    if opened := open_masked_lm(source):
        model, tokenizer = opened
        if getattr(model.get_output_embeddings(), "bias", None) is not None:
            return model, pieces_of(tokenizer, model.config, WINDOW)
    raise UserError(
        f"'{source}' cannot proofread: a proofreader needs the head of a masked language model, "
        "as distilbert/distilroberta-base has."
    )


class MaskedModel(nn.Module):
    """`treated export` traces `forward`, so it must not branch on its inputs."""

    def __init__(self, model: Any, alternatives: Ints, device: str) -> None:
        super().__init__()
        self.model, self.device = model.to(device).eval(), device
        self.freeze()
        self.token_budget = batches.token_budget(device) // 8
        self.output = self.model.get_output_embeddings()
        self.output.forward = _unchanged  # only the rows that are needed are applied
        self.alternatives = torch.tensor(alternatives).to(device)
        self.alternative_weights = self.output.weight[self.alternatives].T

    def freeze(self) -> None:
        """Round the weights as they will be stored, so that a loaded guard scores the same."""
        self.model.half().float().requires_grad_(False)

    def layer_weights(self) -> list[nn.Parameter]:
        """All but the tables of pieces, most of whose rows a small corpus would never train."""
        tables = {*self.model.get_input_embeddings().parameters(), *self.output.parameters()}
        return [weight for weight in self.model.parameters() if weight not in tables]

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        present = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
        read = self.model(ids, attention_mask=present.long(), output_hidden_states=True)
        own = (read.logits * self.output.weight[ids]).sum(-1) + self.output.bias[ids]
        others = read.logits @ self.alternative_weights + self.output.bias[self.alternatives]
        others.masked_fill_(ids[..., None] == self.alternatives, -torch.inf)
        return others.logsumexp(-1) - own, (read.hidden_states[-1] * present[..., None]).sum(1)

    @fork_safe
    @torch.inference_mode()
    def read(self, ids: Ints, lengths: Ints) -> tuple[Floats, Floats]:
        odds, sums = self(*(torch.from_numpy(array).to(self.device) for array in (ids, lengths)))
        return odds.double().cpu().numpy(), sums.double().cpu().numpy()

    def save(self, folder: Path) -> None:
        copy.deepcopy(self.model).half().save_pretrained(folder)

    @classmethod
    @fork_safe
    def load(cls, folder: Path, alternatives: Ints, device: str) -> Self:
        model = open_model(AutoModelForMaskedLM, str(folder), stored=True)
        return cls(model, alternatives, device)


def _unchanged(states: Tensor) -> Tensor:
    return states
