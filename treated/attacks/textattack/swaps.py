"""TextAttack's word swaps, fed from this project's lexicons rather than from downloads."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from textattack.shared import AttackedText, WordEmbedding
from textattack.shared.utils import check_if_punctuations, is_one_word
from textattack.transformations import (
    WordSwap,
    WordSwapHomoglyphSwap,
    WordSwapMaskedLM,
    WordSwapWordNet,
)
from textattack.transformations.word_swaps.word_swap_embedding import recover_word_case
from transformers import AutoModelForMaskedLM

from treated.attacks import recipe_parts
from treated.attacks.recipe_parts import VECTORS
from treated.attacks.textattack.bert import MaskReader, WindowReader
from treated.attacks.textattack.lazy_text import words_in
from treated.attacks.textattack.pretrained import has_half_weights, open_model, with_half_weights
from treated.data import lexicons, resources
from treated.data.lexicons import NeighbourSearch
from treated.errors import UserError
from treated.models.pieces import tokenizable


class WordNetSwap(WordSwapWordNet):
    def __init__(self, language: str = "eng") -> None:
        if language != "eng":
            raise UserError(f"Only the English WordNet is available to recipes, not {language!r}.")
        self.language = language
        lexicons.wordnet()  # if it is missing, say so now rather than on every text

    def _get_replacement_words(self, word: str) -> list[str]:
        return _one_word_synonyms(word)


@lru_cache(maxsize=2**16)
def _one_word_synonyms(word: str) -> list[str]:
    return [other for other in lexicons.wordnet_synonyms(word) if len(words_in(other) or ()) == 1]


class NeighbourSwap(WordSwap):
    """TextAttack's `WordSwapEmbedding`, over the counter-fitted vectors or a table made of them."""

    def __init__(self, source: str, max_candidates: int = 15) -> None:
        super().__init__()
        self.max_candidates = max_candidates
        self.vectors = counterfitted() if source == VECTORS else None
        self.table = {} if source == VECTORS else lexicons.neighbour_table(source)

    def _get_replacement_words(self, word: str) -> list[str]:
        if self.vectors is None:
            neighbours = self.table.get(word.lower(), [])[: self.max_candidates]
        else:
            neighbours = _nearest(self.vectors, word.lower(), self.max_candidates)
        cased = dict.fromkeys(recover_word_case(other, word) for other in neighbours)
        # An entry such as "u.s" would change the number of words, which these recipes rely on.
        return [other for other in cased if words_in(other) == (other,)]


class Vectors(WordEmbedding):
    """TextAttack's table of vectors, without its unbounded caches and its trips to the GPU."""

    def __init__(self, words: list[str], vectors: np.ndarray) -> None:
        super().__init__(vectors, {word: index for index, word in enumerate(words)}, words)
        self._squares = np.einsum("ij,ij->i", vectors, vectors)
        self._neighbours = NeighbourSearch(vectors)

    def get_cos_sim(self, a: int, b: int) -> float:
        return float(self[a] @ self[b] / np.sqrt(self._squares[a] * self._squares[b]))

    def get_mse_dist(self, a: int, b: int) -> float:
        return float(np.square(self[a] - self[b]).sum())

    def nearest_neighbours(self, index: int, topn: int) -> list[int]:
        return self._neighbours.nearest([index], topn)[0].tolist()


def counterfitted() -> Vectors:
    return _shared_vectors(resources.locate(VECTORS))


@cache
def _shared_vectors(path: Path) -> Vectors:
    """`path` makes the memo miss if the data folder changes."""
    return Vectors(*lexicons.counterfitted_vectors())


@lru_cache(maxsize=2**16)
def _nearest(vectors: Vectors, word: str, count: int) -> list[str]:
    try:
        index = vectors.word2index(word)
    except KeyError:
        return []
    return [vectors.index2word(other) for other in vectors.nearest_neighbours(index, count)]


class HomoglyphSwap(WordSwapHomoglyphSwap):
    def __init__(self, **options: Any) -> None:
        # TextAttack's wheel lacks a file that is read last, and that word swaps do not use.
        with suppress(FileNotFoundError):
            super().__init__(**options)


class MaskedLMSwap(WordSwapMaskedLM):
    padding = "max_length"  # as TextAttack pads

    def __init__(self, device: str, **options: Any) -> None:
        if "masked_language_model" not in options:
            model, tokenizer = open_model(
                AutoModelForMaskedLM, recipe_parts.MASKED_LANGUAGE_MODEL, device
            )
            options |= {"masked_language_model": model, "tokenizer": tokenizer}
        super().__init__(**options)

    def _encode_text(self, text: str | list[str]) -> dict[str, torch.Tensor]:
        encoding = self._lm_tokenizer(
            [tokenizable(each) for each in ([text] if isinstance(text, str) else text)],
            max_length=self.max_length,
            truncation=True,
            padding=self.padding,
            return_tensors="pt",
        )
        return encoding.to(self._language_model.device)


class FastMaskedLMSwap(MaskedLMSwap):
    """With a `window`, in pieces, BERT reads only that much again for each word."""

    padding = "longest"

    def __init__(self, device: str, window: int | None = None, **options: Any) -> None:
        super().__init__(device, **options)
        model = self._language_model
        self._reader = None  # a recipe's own model may have other layers
        if window and has_half_weights(device):
            model = with_half_weights(model)
        if "masked_language_model" not in options:
            self._reader = WindowReader(model, window) if window else MaskReader(model)

    def clear_cache(self) -> None:
        if isinstance(self._reader, WindowReader):
            self._reader.forget()

    def _bae_replacement_words(self, text: AttackedText, indices: list[int]) -> list[list[str]]:
        if self._reader is None:
            return super()._bae_replacement_words(text, indices)
        tokenizer, guesses = self._lm_tokenizer, []
        for index in indices:
            masked = text.replace_word_at_index(index, tokenizer.mask_token)
            (ids,) = self._encode_text(masked.text)["input_ids"].tolist()
            if tokenizer.mask_token_id in ids:
                logits = self._reader.logits(ids, ids.index(tokenizer.mask_token_id))
                guesses.append(list(islice(self._likeliest_words(logits), self.max_candidates)))
            else:  # it lies beyond what BERT reads
                guesses.append([])
        return guesses

    def _likeliest_words(self, logits: torch.Tensor) -> Iterator[str]:
        probabilities, pieces = logits.softmax(0).cpu().sort(descending=True)
        for piece in pieces[probabilities >= self.min_confidence].tolist():
            word = self._lm_tokenizer.convert_ids_to_tokens(piece).replace("##", "")
            if is_one_word(word) and not check_if_punctuations(word):
                yield word
