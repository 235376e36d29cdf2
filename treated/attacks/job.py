"""One process's share of an attack: its victim and its guard."""

import gc
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from treated.attacks.attacker import Attacker
from treated.attacks.spec import AttackSpec
from treated.data.attack_rows import AttackRow
from treated.data.examples import Example
from treated.guard import Guard
from treated.models.classifier import Classifier


@dataclass(frozen=True)
class Job:
    """What one process needs to set itself up."""

    spec: AttackSpec
    load_victim: Callable[[str], Classifier]
    load_guard: Callable[[Classifier], Guard] | None
    device: str
    background: Sequence[Example]

    def attacker(self) -> Attacker:
        victim = self.load_victim(self.device)
        guard = (
            self.load_guard(victim) if self.load_guard and self.spec.goal == "adaptive" else None
        )
        return Attacker(self.spec, victim, guard, self.device, self.background)

    def run(self, examples: Iterator[Example], record: Callable[[AttackRow], None]) -> None:
        """Attack the examples in this process."""
        with _own_random_state():
            attacker = self.attacker()
            with _lasting_objects_frozen():
                for example in examples:
                    record(attacker(example))


@contextmanager
def _lasting_objects_frozen() -> Iterator[None]:
    """Each full garbage collection would walk TextAttack and WordNet: a fifth of PWWS's time."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def _own_random_state() -> Iterator[None]:
    """Undo whatever the block does to the global generators, from which TextAttack draws."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
