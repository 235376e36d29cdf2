"""The words that a masked language model would put in a gap."""

from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

from treated.detectors.storage import read_json, write_json
from treated.errors import UserError, needing
from treated.host import fork_safe
from treated.models import batches

with needing("The detector mlmd", "Install the full package, treated, in its place."):
    import torch
    from tokenizers import Tokenizer
    from torch import Tensor, nn
    from transformers import AutoModelForMaskedLM

    from treated.models.hub import open_masked_lm, open_model, pieces_of
    from treated.models.pieces import CHARACTERS_PER_PIECE, tokenizable
    from treated.models.precision import bfloat16_where_fast

MOST_PIECES = 256  # read at once, half on each side of the gap
_BERT_LAYERS = {"bert", "roberta", "xlm-roberta", "camembert"}
_TOKENIZER, _SETTINGS = "tokenizer.json", "unmasker.json"

_mask_places: ContextVar[Tensor] = ContextVar("mask_places")  # of this thread's batch


class Unmasker:
    def __init__(
        self, model: Any, tokenizer: Tokenizer, mask: str, length: int, device: str
    ) -> None:
        self._model = model.float().to(device).eval().requires_grad_(False)
        self._tokenizer, self._mask, self._length, self._device = tokenizer, mask, length, device
        self._frame = tokenizer.encode(mask).ids  # the mask, between the start and end tokens
        self._mask_at = self._frame.index(tokenizer.token_to_id(mask))
        # After the last attention no token affects another, so only the mask's state goes on.
        if model.config.model_type in _BERT_LAYERS:
            narrowed = model.base_model.encoder.layer[-1].attention.output
        else:
            narrowed = model.get_output_embeddings()
        if narrowed is not None:
            narrowed.register_forward_pre_hook(_at_masks)

    @classmethod
    @fork_safe
    def open(cls, source: str, device: str) -> Self:
        if opened := open_masked_lm(source):
            model, tokenizer = opened
            if tokenizer.mask_token:
                pieces = pieces_of(tokenizer, model.config, MOST_PIECES)
                plain = Tokenizer.from_str(pieces.to_json())
                plain.no_truncation()
                return cls(model, plain, tokenizer.mask_token, pieces.max_length, device)
        raise UserError(
            f"TREATED cannot unmask words with '{source}': it needs the head and the mask token of "
            "a masked language model, as FacebookAI/roberta-base has."
        )

    def __call__(self, gaps: Sequence[tuple[str, str]], count: int) -> list[list[str]]:
        """The likeliest words, in order, between each gap's text before and text after."""
        rows = [self._encode(before, after) for before, after in gaps]
        sequences = [ids for ids, _ in rows]
        found: dict[int, list[int]] = {}
        for batch in batches.unpadded(sequences, batches.token_budget(self._device) // 4):
            ids, places = zip(*(rows[row] for row in batch), strict=True)
            found.update(zip(batch, self._likeliest(ids, places, count), strict=True))
        return [[self._word(piece) for piece in found[row]] for row in range(len(rows))]

    @fork_safe
    def in_low_precision(self, gaps: Sequence[tuple[str, str]], count: int) -> list[list[str]]:
        """Faster on some CPUs, but words of nearly equal probability may change places."""
        with bfloat16_where_fast(self._device):
            return self(gaps, count)

    def _encode(self, before: str, after: str) -> tuple[list[int], int]:
        """The ids, and the mask's place: a text may spell a mask token of its own."""
        side = (self._length - len(self._frame)) // 2
        reach = side * CHARACTERS_PER_PIECE
        left, right = (
            self._tokenizer.encode(tokenizable(text), add_special_tokens=False).ids
            for text in (before.rstrip()[-reach:], after[:reach])  # the mask stands for its space
        )
        start, (mask, *end) = self._frame[: self._mask_at], self._frame[self._mask_at :]
        start += left[-side:]
        return [*start, mask, *right[:side], *end], len(start)

    @fork_safe
    @torch.inference_mode()
    def _likeliest(
        self, ids: Sequence[list[int]], places: Sequence[int], count: int
    ) -> list[list[int]]:
        _mask_places.set(torch.tensor(places, device=self._device))
        logits = self._model(torch.tensor(ids, device=self._device)).logits
        if logits.shape[1] > 1:  # some heads use the output layer's weights without calling it
            (logits,) = _at_masks(self._model, (logits,))
        return logits[:, 0].topk(count).indices.tolist()

    def _word(self, piece: int) -> str:
        """Empty for a special token and for BERT's inner pieces, which the authors drop too."""
        word = self._tokenizer.decode([piece], skip_special_tokens=True).strip()
        return "" if word.startswith("##") else word

    def save(self, folder: Path) -> None:
        self._model.save_pretrained(folder)
        self._tokenizer.save(str(folder / _TOKENIZER), pretty=False)
        write_json(folder / _SETTINGS, {"mask": self._mask, "length": self._length})

    @classmethod
    @fork_safe
    def load(cls, folder: Path, device: str) -> Self:
        model = open_model(AutoModelForMaskedLM, str(folder), stored=True)
        tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        return cls(model, tokenizer, device=device, **read_json(folder / _SETTINGS))


def _at_masks(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """[texts, pieces, width] to [texts, 1, width]."""
    places = _mask_places.get()[:, None, None]
    return tuple(states.take_along_dim(places, dim=1) for states in inputs)
