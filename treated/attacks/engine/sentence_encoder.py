"""The sentence similarity constraint, with MiniLM in place of the Universal Sentence Encoder."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder
from textattack.shared import AttackedText
from transformers import AutoModel

from treated.attacks import hub
from treated.attacks.engine.pretrained import open_model, tokenizable
from treated.models import batches
from treated.models.classifier import Floats

ANGLE_SCALE = 1.0  # MiniLM's angle between two texts, for each unit of the published encoder's

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_MOST_PIECES = 256  # as many as MiniLM's authors let it read


class MiniLM:
    def __init__(self, device: str) -> None:
        self.model, self.tokenizer = open_model(AutoModel, hub.SENTENCE_ENCODER, device)
        self.device = device

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Floats:
        """A unit vector for each text."""
        readable = [tokenizable(text) for text in texts]
        rows = self.tokenizer(readable, truncation=True, max_length=_MOST_PIECES)["input_ids"]
        vectors = np.empty((len(rows), self.model.config.hidden_size))
        for batch in batches.by_length(rows, batches.token_budget(self.device)):
            ids, lengths = batches.pad([rows[i] for i in batch], self.tokenizer.pad_token_id)
            mask = (torch.arange(ids.shape[1]) < lengths[:, None]).to(self.device)
            states = self.model(ids.to(self.device), attention_mask=mask.long()).last_hidden_state
            vectors[batch] = (states * mask[..., None]).sum(1).cpu().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class SimilarMeaning(SentenceEncoder):
    """Takes the arguments of TextAttack's `UniversalSentenceEncoder`.

    A whole text is the sum of its sentences' vectors, since MiniLM reads only a short passage.
    """

    def __init__(
        self,
        device: str,
        threshold: float = 0.8,
        large: bool = False,
        metric: str = "angular",
        **options: Any,
    ) -> None:
        angle = {
            "angular": lambda: (1 - threshold) * math.pi,
            "cosine": lambda: math.acos(threshold),
            "max_euclidean": lambda: math.acos(1 - threshold / 2),
        }[metric]()
        self.widest_angle = min(angle * ANGLE_SCALE, math.pi)
        super().__init__(threshold=math.cos(self.widest_angle), metric="cosine", **options)
        self.embed = MiniLM(device)

    def _passages(self, window: str) -> list[str]:
        return _SENTENCE_END.split(window) if self.window_size == math.inf else [window]

    def encode(self, windows: Sequence[str]) -> Floats:
        passages = [self._passages(window) for window in windows]
        vectors = self.embed([passage for group in passages for passage in group])
        return np.add.reduceat(vectors, np.cumsum([0, *map(len, passages[:-1])]))

    def _check_constraint_many(
        self, texts: list[AttackedText], reference: AttackedText
    ) -> list[AttackedText]:
        return list(super()._check_constraint_many(texts, reference))


class FastSimilarMeaning(SimilarMeaning):
    """Encodes a passage once, and not at all if it could not turn the text far enough to fail."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._vectors: dict[str, Floats] = {}

    def clear_cache(self) -> None:
        self._vectors = {}

    def _check_constraint_many(
        self, texts: list[AttackedText], reference: AttackedText
    ) -> list[AttackedText]:
        pairs = {}
        for number, text in enumerate(texts):
            if self.skip_text_shorter_than_window and text.num_words < self.window_size:
                text.attack_attrs["similarity_score"] = 1.0
            else:
                index = next(iter(text.attack_attrs["newly_modified_indices"]))
                pairs[number] = self._window(reference, index), self._window(text, index)
        sure = self._sure_to_pass(pairs)
        self._learn(
            [p for n, pair in pairs.items() if n not in sure for side in pair for p in side]
        )
        for number, pair in pairs.items():
            similarity = partial(self._similarity, *pair)
            score = _Deferred(similarity) if number in sure else similarity()
            texts[number].attack_attrs["similarity_score"] = score
        return [
            text
            for number, text in enumerate(texts)
            if number in sure or text.attack_attrs["similarity_score"] >= self.threshold
        ]

    def _window(self, text: AttackedText, index: int) -> list[str]:
        return self._passages(text.text_window_around_index(index, self.window_size))

    def _sure_to_pass(self, pairs: dict[int, tuple[list[str], list[str]]]) -> set[int]:
        """Adding n unit vectors to a sum of length r turns it by at most asin(n / r)."""
        long = {number: pair for number, pair in pairs.items() if len(pair[1]) > 1}
        self._learn([passage for reference, _ in long.values() for passage in reference])
        sure = set()
        for number, (reference, passages) in long.items():
            known = [passage for passage in passages if passage in self._vectors]
            total = self._sum(known)
            length, unknown = float(np.linalg.norm(total)), len(passages) - len(known)
            if unknown < length:
                angle = math.acos(_cosine(total, self._sum(reference))) + math.asin(
                    unknown / length
                )
                if angle < self.widest_angle:
                    sure.add(number)
        return sure

    def _learn(self, passages: list[str]) -> None:
        if missing := [p for p in dict.fromkeys(passages) if p not in self._vectors]:
            self._vectors.update(zip(missing, self.embed(missing), strict=True))

    def _sum(self, passages: list[str]) -> Floats:
        return np.sum([self._vectors[passage] for passage in passages], axis=0)

    def _similarity(self, reference: list[str], passages: list[str]) -> float:
        self._learn(reference + passages)
        return _cosine(self._sum(reference), self._sum(passages))


class _Deferred:
    """A similarity that the search needs only to choose among its successful last steps."""

    def __init__(self, compute: Callable[[], float]) -> None:
        self._compute = compute

    def __float__(self) -> float:
        return self._compute()

    def __gt__(self, other: "float | _Deferred") -> bool:
        return other == -math.inf or float(self) > float(other)

    def __lt__(self, other: "float | _Deferred") -> bool:
        return float(self) < float(other)


def _cosine(first: Floats, second: Floats) -> float:
    return min(max(first @ second / math.sqrt((first @ first) * (second @ second)), -1.0), 1.0)
