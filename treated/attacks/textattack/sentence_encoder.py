"""The sentence similarity constraint, with MiniLM in place of the Universal Sentence Encoder."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from textattack.constraints.semantics.sentence_encoders import SentenceEncoder
from textattack.shared import AttackedText
from torch import Tensor
from torch.nn.functional import gelu, scaled_dot_product_attention
from transformers import AutoModel

from treated.attacks import recipe_parts
from treated.attacks.textattack.pretrained import HalfLinear, has_half_weights, open_model
from treated.classifiers.base import Floats
from treated.models import batches
from treated.models.pieces import tokenizable
from treated.models.precision import has_fast_bfloat16

_MOST_PIECES = 256  # as many as MiniLM's authors let it read


class MiniLM:
    def __init__(
        self, device: str, dtype: torch.dtype = torch.float32, *, half_weights: bool = False
    ) -> None:
        self.model, self.tokenizer = open_model(
            AutoModel, recipe_parts.SENTENCE_ENCODER, device, dtype
        )
        self._half_layers = _half_layers(self.model) if half_weights else None
        self.device = device

    @torch.inference_mode()
    def __call__(self, passages: Sequence[str]) -> Floats:
        """A vector for each passage, whose length is the passage's `weight`."""
        readable = [tokenizable(passage) for passage in passages]
        rows = self.tokenizer(readable, truncation=True, max_length=_MOST_PIECES)["input_ids"]
        vectors = np.empty((len(rows), self.model.config.hidden_size))
        for batch in batches.by_length(rows, batches.token_budget(self.device) // 16):
            ids, lengths = batches.pad([rows[i] for i in batch], self.tokenizer.pad_token_id)
            mask = (torch.arange(ids.shape[1]) < lengths[:, None]).to(self.device)
            states = self._states(ids.to(self.device), mask)
            vectors[batch] = (states.float() * mask[..., None]).sum(1).cpu().numpy()
        weights = np.array([weight(passage) for passage in passages])
        return vectors * (weights / np.linalg.norm(vectors, axis=1))[:, None]

    def _states(self, ids: Tensor, mask: Tensor) -> Tensor:
        if self._half_layers is None:
            return self.model(ids, attention_mask=mask.long()).last_hidden_state
        states = self.model.embeddings(ids)
        for layer in self._half_layers:
            states = layer(states, mask[:, None, None])
        return states


class _HalfLayer:
    """A BERT layer in few calls: on two short windows, Transformers' own calls take much time."""

    def __init__(self, layer: Any) -> None:
        attention, mixer = layer.attention.self, layer.attention.output
        self._heads = attention.num_attention_heads
        self._project = HalfLinear(attention.query, attention.key, attention.value)
        self._mix, self._widen, self._narrow = (
            HalfLinear(part.dense) for part in (mixer, layer.intermediate, layer.output)
        )
        self._first_norm, self._second_norm = mixer.LayerNorm, layer.output.LayerNorm

    def __call__(self, states: Tensor, mask: Tensor) -> Tensor:
        projected = self._project(states).unflatten(2, (3, self._heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        gathered = scaled_dot_product_attention(queries, keys, values, mask)
        states = self._first_norm(self._mix(gathered.transpose(1, 2).flatten(2)).add_(states))
        return self._second_norm(self._narrow(gelu(self._widen(states))).add_(states))


@cache
def _half_layers(model: Any) -> list[_HalfLayer]:
    return [_HalfLayer(layer) for layer in model.encoder.layer]


def weight(passage: str) -> int:
    """Its share in a longer text."""
    return max(len(passage), 1)


class PassageVectors:
    """Encodes each passage once."""

    def __init__(self, encode: MiniLM) -> None:
        self._encode = encode
        self.known: dict[str, Floats] = {}

    def learn(self, passages: Iterable[str]) -> None:
        if missing := [p for p in dict.fromkeys(passages) if p not in self.known]:
            self.known.update(zip(missing, self._encode(missing), strict=True))

    def sum(self, passages: Sequence[str]) -> Floats:
        self.learn(passages)
        return np.add.reduce([self.known[passage] for passage in passages])


# The published limits on the angle between two texts are widened by this factor, at which
# TextFooler keeps 95% of true synonyms (experiments/bench_attacks.py --mode encoder).
ANGLE_SCALE = 1.1
BFLOAT16_ERROR = 0.01  # radians; a test holds it well above the errors that occur
HALF_WEIGHTS_ERROR = 0.002  # likewise

_SENTENCE_END = re.compile(r"(?<=[.!?])(?:\s+|(?=<))")
_PASSAGE = re.compile(r"\S+(?:\s+\S+){0,39}")


class SimilarMeaning(SentenceEncoder):
    """Takes the arguments of TextAttack's `UniversalSentenceEncoder`.

    MiniLM reads only short passages, so a whole text is the weighted sum of its sentences'
    vectors, and a sentence is cut every 40 words.
    """

    def __init__(
        self,
        device: str,
        threshold: float = 0.8,
        large: bool = False,
        metric: str = "angular",
        **options: Any,
    ) -> None:
        if metric == "angular":
            angle = (1 - threshold) * math.pi
        else:
            angle = math.acos(threshold if metric == "cosine" else 1 - threshold / 2)
        self.widest_angle = min(angle * ANGLE_SCALE, math.pi)
        super().__init__(threshold=math.cos(self.widest_angle), metric="cosine", **options)
        self.embed = MiniLM(device)

    def _passages(self, window: str) -> list[str]:
        if self.window_size < math.inf:
            return [window]
        sentences = _SENTENCE_END.split(window)
        return [passage for sentence in sentences for passage in _PASSAGE.findall(sentence)]

    def encode(self, windows: Sequence[str]) -> Floats:
        passages = [self._passages(window) for window in windows]
        vectors = self.embed([passage for group in passages for passage in group])
        return np.add.reduceat(vectors, np.cumsum([0, *map(len, passages[:-1])]))


class _Pair(NamedTuple):
    """The passages of two windows that are compared."""

    reference: list[str]
    candidate: list[str]

    def angle(self, vectors: PassageVectors) -> float:
        first, second = vectors.sum(self.reference), vectors.sum(self.candidate)
        cosine = float(first @ second) / math.sqrt((first @ first) * (second @ second))
        return math.acos(min(max(cosine, -1.0), 1.0))


class FastSimilarMeaning(SimilarMeaning):
    """The same verdicts from the cheapest test that settles each: a bound, 16 bits, 32 bits."""

    def __init__(self, device: str, *arguments: Any, **options: Any) -> None:
        super().__init__(device, *arguments, **options)
        self._exact = self._rough = PassageVectors(self.embed)
        self._error = BFLOAT16_ERROR
        if has_fast_bfloat16(device):
            self._rough = PassageVectors(MiniLM(device, torch.bfloat16))
        elif has_half_weights(device):
            self._rough = PassageVectors(MiniLM(device, half_weights=True))
            self._error = HALF_WEIGHTS_ERROR

    def clear_cache(self) -> None:
        self._exact.known.clear()
        self._rough.known.clear()

    def _check_constraint_many(
        self, texts: list[AttackedText], reference: AttackedText
    ) -> list[AttackedText]:
        pairs = {}
        for number, text in enumerate(texts):
            if self.skip_text_shorter_than_window and text.num_words < self.window_size:
                text.attack_attrs["similarity_score"] = 1.0
            else:
                index = next(iter(text.attack_attrs["newly_modified_indices"]))
                pair = pairs[number] = _Pair(*(self._window(t, index) for t in (reference, text)))
                text.attack_attrs["similarity_score"] = _Deferred(self, pair)
        refused = self._too_far(pairs)
        return [text for number, text in enumerate(texts) if number not in refused]

    def _window(self, text: AttackedText, index: int) -> list[str]:
        return self._passages(text.text_window_around_index(index, self.window_size))

    def _cosine(self, pair: _Pair) -> float:
        self._exact.learn(pair.reference + pair.candidate)
        return math.cos(pair.angle(self._exact))

    def _nearer(self, first: _Pair, second: _Pair) -> bool:
        if self._rough.known.keys() >= {p for window in (*first, *second) for p in window}:
            lead = second.angle(self._rough) - first.angle(self._rough)
            if abs(lead) > 2 * self._error:
                return lead > 0
        return self._cosine(first) > self._cosine(second)

    def _too_far(self, pairs: dict[int, _Pair]) -> set[int]:
        pairs = {number: pair for number, pair in pairs.items() if not self._surely_near(pair)}
        # What candidates share comes from earlier edits; knowing it tightens the bound.
        uses = Counter(passage for pair in pairs.values() for passage in set(pair.candidate))
        self._rough.learn(sorted(passage for passage, count in uses.items() if count > 1))
        pairs = {number: pair for number, pair in pairs.items() if not self._surely_near(pair)}

        angles: dict[int, float] = {}
        for vectors in (self._rough, self._exact):
            vectors.learn(p for pair in pairs.values() for p in pair.reference + pair.candidate)
            angles |= {number: pair.angle(vectors) for number, pair in pairs.items()}
            close = [n for n in pairs if abs(angles[n] - self.widest_angle) < self._error]
            pairs = {number: pairs[number] for number in close}
        return {number for number, angle in angles.items() if angle > self.widest_angle}

    def _surely_near(self, pair: _Pair) -> bool:
        """Adding vectors of total length n to one of length r turns it by at most asin(n / r)."""
        if len(pair.candidate) < 2:
            return False
        self._rough.learn(pair.reference)
        known = [passage for passage in pair.candidate if passage in self._rough.known]
        unknown = sum(map(weight, pair.candidate)) - sum(map(weight, known))
        length = float(np.linalg.norm(self._rough.sum(known)))
        if unknown >= length:
            return False
        most = _Pair(pair.reference, known).angle(self._rough) + math.asin(unknown / length)
        return most < self.widest_angle - self._error


class _Deferred:
    """A similarity that the search needs only to choose among its successful last steps."""

    def __init__(self, constraint: FastSimilarMeaning, pair: _Pair) -> None:
        self._constraint = constraint
        self._pair = pair

    def __float__(self) -> float:
        return self._constraint._cosine(self._pair)

    def __gt__(self, other: "float | _Deferred") -> bool:
        if isinstance(other, _Deferred):
            return self._constraint._nearer(self._pair, other._pair)
        return other == -math.inf or float(self) > other

    def __lt__(self, other: "float | _Deferred") -> bool:
        return other > self if isinstance(other, _Deferred) else float(self) < other
