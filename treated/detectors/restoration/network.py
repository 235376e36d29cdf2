"""A small classifier over hand-made features, which runs on NumPy alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treated.models.classifier import Floats

STEPS = 600
BATCH = 512


@dataclass(frozen=True)
class Network:
    """One hidden layer, beside a direct path from the features."""

    centre: Floats
    scale: Floats
    inner: Floats
    inner_bias: Floats
    outer: Floats
    bias: Floats

    @classmethod
    def fit(
        cls, features: Floats, targets: Floats, *, width: int = 24, decay: float = 1, seed: int
    ) -> Self:
        import torch

        centre, scale = features.mean(0), features.std(0) + 1e-3
        inputs = torch.tensor((features - centre) / scale, dtype=torch.float32)
        wanted = torch.tensor(targets, dtype=torch.float32)
        random = torch.Generator().manual_seed(seed)
        size = features.shape[1]
        inner = torch.randn(size, width, generator=random) / size**0.5
        prior = np.log((targets.sum() + 1) / (len(targets) - targets.sum() + 1))
        weights = [inner, torch.zeros(width), torch.zeros(size + width), torch.tensor([prior])]
        inner, inner_bias, outer, bias = (w.float().requires_grad_() for w in weights)
        optimiser = torch.optim.Adam([inner, inner_bias, outer, bias])
        with torch.enable_grad():
            for step in range(STEPS):
                optimiser.param_groups[0]["lr"] = 0.03 * (1 - step / STEPS)
                rows = torch.randint(len(inputs), (BATCH,), generator=random)
                hidden = torch.relu(inputs[rows] @ inner + inner_bias)
                logits = torch.cat([inputs[rows], hidden], dim=1) @ outer + bias
                loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted[rows])
                penalty = decay * (inner.square().sum() + outer.square().sum()) / len(inputs)
                optimiser.zero_grad()
                (loss + penalty).backward()
                optimiser.step()
        learnt = (w.detach().double().numpy() for w in (inner, inner_bias, outer, bias))
        return cls(centre, scale, *learnt)

    def __call__(self, features: Floats) -> Floats:
        """The log-odds of each row."""
        inputs = (features - self.centre) / self.scale
        hidden = np.maximum(inputs @ self.inner + self.inner_bias, 0)
        return np.concatenate([inputs, hidden], axis=-1) @ self.outer + self.bias
