"""The genetic attack's language model constraint, with DistilGPT2."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from lru import LRU
from textattack.constraints import Constraint
from textattack.shared import AttackedText
from textattack.transformations import WordSwap
from transformers import AutoModelForCausalLM

from treated.attacks import recipe_parts
from treated.attacks.textattack.pretrained import open_model

_WORDS_AT_ONCE = 256
_MOST_PIECES = 16


class LikeliestSwaps(Constraint):
    """Keeps the swaps of each word that are likeliest after the word before it.

    That one word is all the context that TextAttack gives Google's model too.
    """

    def __init__(
        self, device: str, top_n_per_index: int, compare_against_original: bool = True
    ) -> None:
        super().__init__(compare_against_original)
        self.kept = top_n_per_index
        self.model = next_word_model(device)

    def check_compatibility(self, transformation: Any) -> bool:
        return isinstance(transformation, WordSwap)

    def _check_constraint_many(
        self, texts: list[AttackedText], reference: AttackedText
    ) -> list[AttackedText]:
        if len(texts) <= self.kept:
            return texts
        groups = defaultdict(list)
        for text in texts:
            groups[min(text.attack_attrs["newly_modified_indices"])].append(text)
        contested = [index for index, group in groups.items() if len(group) > self.kept]
        scores = self.model.scores(
            [reference.words[index - 1] if index else "" for index in contested],
            [[text.words[index] for text in groups[index]] for index in contested],
        )
        for index, row in zip(contested, scores, strict=True):
            groups[index] = [groups[index][i] for i in np.argsort(-row, kind="stable")[: self.kept]]
        return [text for group in groups.values() for text in group]

    def _check_constraint(self, transformed: AttackedText, reference: AttackedText) -> bool:
        return True


class NextWordModel:
    """log P(a word's first piece | previous word) + log P(its other pieces | the first).

    The first term needs one pass for each previous word and the second one for each word, where
    the exact probability would need one for each pair.
    """

    def __init__(self, device: str) -> None:
        self.model, self.tokenizer = open_model(
            AutoModelForCausalLM, recipe_parts.LANGUAGE_MODEL, device
        )
        self.device = device
        self._outputs = self.model.lm_head.weight.cpu().numpy()
        self._states: Any = LRU(2**15)
        self._spellings: Any = LRU(2**17)

    def scores(self, previous: Sequence[str], words: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each previous word, its successors' log-probabilities, up to a shared constant."""
        states = _remembered(self._states, previous, self._states_after)
        spellings = _remembered(self._spellings, (w for row in words for w in row), self._spell)
        scores = []
        for before, row in zip(previous, words, strict=True):
            firsts, rests = zip(*(spellings[word] for word in row), strict=True)
            scores.append((self._outputs[list(firsts)] * states[before]).sum(1) + np.array(rests))
        return scores

    def _pieces(self, word: str) -> list[int]:
        return (
            self.tokenizer.encode(f" {word}")[:_MOST_PIECES]
            if word
            else [self.tokenizer.bos_token_id]
        )

    def _states_after(self, words: list[str]) -> list[np.ndarray]:
        states = self._read([self._pieces(word) for word in words])
        return [row[-1].cpu().numpy().copy() for row in states]

    def _spell(self, words: list[str]) -> list[tuple[int, float]]:
        pieces = [self._pieces(word) for word in words]
        rests = [0.0] * len(words)
        if long := [index for index, row in enumerate(pieces) if len(row) > 1]:
            states = torch.cat(self._read([pieces[index][:-1] for index in long]))
            targets = torch.tensor([p for i in long for p in pieces[i][1:]], device=self.device)
            losses = torch.nn.functional.cross_entropy(
                self.model.lm_head(states), targets, reduction="none"
            )
            parts = losses.cpu().split([len(pieces[index]) - 1 for index in long])
            for index, part in zip(long, parts, strict=True):
                rests[index] = -float(part.sum())
        return [(row[0], rest) for row, rest in zip(pieces, rests, strict=True)]

    def _read(self, rows: list[list[int]]) -> list[torch.Tensor]:
        """The last layer's state at each piece of each row."""
        states: dict[int, torch.Tensor] = {}
        for length in {len(row) for row in rows}:
            alike = [index for index, row in enumerate(rows) if len(row) == length]
            ids = torch.tensor([rows[index] for index in alike], device=self.device)
            # Transformers takes longer to make this causal mask than to read a word.
            mask = torch.full((1, 1, length, length), -torch.inf, device=self.device).triu(1)
            output = self.model.transformer(ids, attention_mask=mask, use_cache=False)
            states.update(zip(alike, output.last_hidden_state, strict=True))
        return [states[index] for index in range(len(rows))]


@cache
def next_word_model(device: str) -> NextWordModel:
    return NextWordModel(device)


def _remembered(
    memory: Any, words: Iterable[str], compute: Callable[[list[str]], list[Any]]
) -> dict[str, Any]:
    values = {word: memory.get(word) for word in words}
    missing = [word for word, value in values.items() if value is None]
    for start in range(0, len(missing), _WORDS_AT_ONCE):
        batch = missing[start : start + _WORDS_AT_ONCE]
        for word, value in zip(batch, compute(batch), strict=True):
            values[word] = memory[word] = value
    return values
