"""Texts to a Hugging Face model's inputs, by the same call as transformers' pipeline makes."""

import copy
import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Self

from tokenizers import Encoding, Tokenizer

from treated.classifiers.base import blank_before
from treated.errors import UserError
from treated.models.pieces import CHARACTERS_PER_PIECE, padding_and_unknown, tokenizable

Inputs = dict[str, list[int]]  # input_ids, and whatever else the tokenizer gives

_FIELDS = {"input_ids": "ids", "token_type_ids": "type_ids", "attention_mask": "attention_mask"}
_WORD = re.compile(r"\s*(\w+|\S)")


class Encoder(ABC):
    """Truncates on its tokenizer's own side. Threads can share it."""

    def __init__(self, max_length: int, padding_id: int, *, keeps_end: bool, is_fast: bool) -> None:
        self.max_length, self.padding_id = max_length, padding_id
        self.keeps_end, self.is_fast = keeps_end, is_fast
        self._no_text = self._rows([""])[0]["input_ids"]

    @abstractmethod
    def _rows(self, texts: list[str]) -> list[Inputs]:
        """Truncated, and without padding."""

    @abstractmethod
    def _encoding(self, text: str) -> Encoding:
        """With its offsets, which only a fast tokenizer gives."""

    def encode(self, texts: list[str]) -> list[Inputs]:
        rows = self._rows(list(map(self._window, texts)))
        return [row if row["input_ids"] else self._one_padding_token(row) for row in rows]

    def read_start(self, text: str) -> int:
        if not self.keeps_end or len(ids := self._ids(text)) < self.max_length:
            return 0

        def changes_tokens(cut: int) -> bool:
            return self._ids(blank_before(text, cut)) != ids

        start = len(text)
        if self.is_fast:
            start = min((first for first, end in self.spans(text) if end > first), default=0)
        if changes_tokens(start):  # as when the first token is the end of a word
            start = bisect_left(range(start), True, key=changes_tokens) - 1
        return start if self._ids(text[:start]) != self._no_text else 0

    def read_length(self, text: str) -> int:
        # No tokenizer makes more than two tokens of an ASCII character.
        surely_fits = text.isascii() and 2 * len(text) + len(self._no_text) < self.max_length
        if self.keeps_end or surely_fits:
            return len(text)
        window = self._window(text)
        if self.is_fast:
            encoding = self._encoding(window)
            if len(encoding) < self.max_length:
                return len(text)
            return max(end for _, end in encoding.offsets) if encoding.overflowing else len(window)
        if len(ids := self._ids(text)) < self.max_length:
            return len(text)
        length = bisect_left(range(len(window)), True, key=lambda cut: self._ids(text[:cut]) == ids)
        return length if self._ids(text[length:]) != self._no_text else len(text)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """One span a token; those of special tokens are empty."""
        window = self._window(text)
        shift = len(text) - len(window) if self.keeps_end else 0
        return [(start + shift, end + shift) for start, end in self._encoding(window).offsets]

    def _ids(self, text: str) -> list[int]:
        return self._rows([self._window(text)])[0]["input_ids"]

    def _window(self, text: str) -> str:
        """As much of a very long text as fills the model, so that the rest is never tokenized."""
        size = self.max_length * CHARACTERS_PER_PIECE
        if len(text) <= size:
            return text
        window = text[-size:] if self.keeps_end else text[:size]
        is_full = len(self._rows([window])[0]["input_ids"]) == self.max_length
        return window if is_full else text

    def _one_padding_token(self, empty: Inputs) -> Inputs:
        """GPT-2 makes no token of an empty text, and no model runs on none."""
        values = {"input_ids": self.padding_id, "attention_mask": 1}
        return {name: [values.get(name, 0)] for name in empty}


class InputEncoder(Encoder):
    """Any tokenizer of transformers, fast or slow."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        if max_length <= tokenizer.num_special_tokens_to_add():
            raise UserError(f"A maximum length of {max_length} tokens leaves no room for the text.")
        # A fast tokenizer changes its own settings when it is called with new ones. So take a copy,
        # always call it alike, and make the first call before threads can.
        self.tokenizer = copy.deepcopy(tokenizer)
        padding_id, self.unknown_token = padding_and_unknown(tokenizer)
        keeps_end = tokenizer.truncation_side == "left"
        super().__init__(max_length, padding_id, keeps_end=keeps_end, is_fast=tokenizer.is_fast)

    def spans(self, text: str) -> list[tuple[int, int]]:
        return super().spans(text) if self.is_fast else self._word_spans(text)

    def _tokenize(self, texts: list[str]) -> Any:
        return self.tokenizer(
            list(map(tokenizable, texts)), truncation=True, max_length=self.max_length
        )

    def _rows(self, texts: list[str]) -> list[Inputs]:
        batch = self._tokenize(texts).data
        return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]

    def _encoding(self, text: str) -> Encoding:
        return self._tokenize([text])[0]

    def _word_spans(self, text: str) -> list[tuple[int, int]]:
        """A slow tokenizer gives no offsets: match its tokens with those of each word alone."""
        read = blank_before(text[: self.read_length(text)], self.read_start(text)).rstrip()
        pieces = [
            (piece, word.span(1))
            for word in _WORD.finditer(read)
            for piece in self.tokenizer.encode(tokenizable(word[0]), add_special_tokens=False)
        ]
        ids = self._ids(text)
        spans = [(0, 0)] * len(ids)
        matcher = SequenceMatcher(None, ids, [piece for piece, _ in pieces], autojunk=False)
        for token, piece, count in matcher.get_matching_blocks():
            spans[token : token + count] = [span for _, span in pieces[piece : piece + count]]
        return spans


class ExportedEncoder(Encoder):
    """A fast tokenizer without transformers. `definition` is its JSON, with truncation set."""

    def __init__(self, definition: str, manifest: dict[str, Any]) -> None:
        self._tokenizer, self._manifest = Tokenizer.from_str(definition), manifest
        self._tokenizer.encode_special_tokens = manifest["split_special_tokens"]  # not in the JSON
        keeps_end = self._tokenizer.truncation["direction"] == "left"
        super().__init__(
            manifest["max_length"], manifest["padding_id"], keeps_end=keeps_end, is_fast=True
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._tokenizer.to_str(), self._manifest)

    def _rows(self, texts: list[str]) -> list[Inputs]:
        return [
            {name: getattr(encoding, _FIELDS[name]) for name in self._manifest["inputs"]}
            for encoding in map(self._encoding, texts)
        ]

    def _encoding(self, text: str) -> Encoding:
        return self._tokenizer.encode(tokenizable(text))

    def save(self, folder: Path) -> None:
        self._tokenizer.save(str(folder / "tokenizer.json"), pretty=False)

    @classmethod
    def load(cls, folder: Path, manifest: dict[str, Any]) -> Self:
        return cls((folder / "tokenizer.json").read_text(encoding="utf-8"), manifest)
