"""A TextAttack text that is its parent plus one edit, and works out the rest only when asked."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from textattack.shared import AttackedText
from textattack.shared.utils import words_from_text

from treated.attacks.search import NO_EDIT
from treated.lazy import cached_property
from treated.text import Edit

# TextAttack segments Chinese by context, and looks for words in the lower-cased text, where
# U+0130 grows and sigma depends on its neighbours. Such texts are left to its own class.
_NOT_SPLICEABLE = re.compile("[\u4e00-\u9fff\u0130\u03a3]")


def attacked_text(text: str) -> AttackedText:
    return AttackedText(text) if _NOT_SPLICEABLE.search(text) else LazyText(text)


@lru_cache(maxsize=2**16)
def words_in(replacement: str) -> tuple[str, ...] | None:
    if replacement.isascii() and replacement.isalpha():
        return (replacement,)
    return None if _NOT_SPLICEABLE.search(replacement) else tuple(words_from_text(replacement))


class LazyText(AttackedText):
    """`edit` applied to `base`. If the edit replaces a word, that is word `index` of `parent`."""

    _words_per_input = _pos_tags = _ner_tags = None

    def __init__(
        self,
        base: str,
        edit: Edit = NO_EDIT,
        parent: "LazyText | None" = None,
        index: int = 0,
        new_words: tuple[str, ...] = (),
    ) -> None:
        self.base = base
        self.edit = edit
        self.parent = parent
        self.index = index
        self.new_words = new_words

    @cached_property
    def text(self) -> str:
        return self.edit.apply(self.base)

    @property
    def _text_input(self) -> OrderedDict[str, str]:
        return OrderedDict(text=self.text)

    @cached_property
    def words(self) -> list[str]:
        if self.parent is None:
            return words_from_text(self.text)
        words = self.parent.words.copy()
        words[self.index : self.index + 1] = self.new_words
        return words

    @cached_property
    def starts(self) -> list[int]:
        """Where each word begins in the text."""
        if self.parent is None:
            return _find(self.words, self.text, 0)
        start, end, replacement = self.edit
        shift = len(replacement) - (end - start)
        starts = self.parent.starts
        later = [position + shift for position in starts[self.index + 1 :]]
        return starts[: self.index] + _find(self.new_words, replacement, start) + later

    @cached_property
    def attack_attrs(self) -> dict[str, Any]:
        if self.parent is None:
            return {"original_index_map": np.arange(self.num_words), "modified_indices": set()}
        inherited, index, count = self.parent.attack_attrs, self.index, len(self.new_words)
        modified, positions = inherited["modified_indices"], inherited["original_index_map"]
        if count != 1:
            modified = {i if i < index else i + count - 1 for i in modified if i != index}
            here = positions == index
            positions = positions + (positions > index) * (count - 1)
            if count == 0:
                positions[here] = -1
            elif self.new_words[0] != self.parent.words[index]:
                positions[here] += count - 1
        return self.parent._attributes_of_child(
            set(range(index, index + count)), modified, positions
        )

    def _attributes_of_child(
        self, newly_modified: set[int], modified: set[int], positions: np.ndarray
    ) -> dict[str, Any]:
        return {
            "newly_modified_indices": newly_modified,
            "previous_attacked_text": self,
            "modified_indices": modified | newly_modified,
            "original_index_map": positions,
        }

    def replace_word_at_index(self, index: int, new_word: str) -> AttackedText:
        index, words, new_words = int(index), self.words, words_in(new_word)
        if new_words is None or index < 0 or new_word == words[index]:
            return super().replace_words_at_indices([index], [new_word])
        text, start = self.text, self.starts[index]
        end = start + len(words[index])
        if not new_words and end < len(text):  # a deleted word takes one space with it
            if index == 0:
                end += text[end] == " "
            else:
                start -= text[start - 1] == " "
        return LazyText(text, Edit(start, end, new_word), self, index, new_words)

    def replace_words_at_indices(
        self, indices: Sequence[int], new_words: Sequence[str]
    ) -> AttackedText:
        words, starts = self.words, self.starts
        changes = {
            int(index): word
            for index, word in dict(zip(indices, new_words, strict=True)).items()
            if index < 0 or word != words[index]
        }
        if any(index < 0 or words_in(word) != (word,) for index, word in changes.items()):
            return super().replace_words_at_indices(indices, new_words)
        text, words = self.text, words.copy()
        for index in sorted(changes, reverse=True):
            start = starts[index]
            text = Edit(start, start + len(words[index]), changes[index]).apply(text)
            words[index] = changes[index]
        child, inherited = LazyText(text), self.attack_attrs
        child.words = words
        child.attack_attrs = self._attributes_of_child(
            set(changes), inherited["modified_indices"], inherited["original_index_map"]
        )
        return child

    def _text_index_of_word_index(self, i: int) -> int:
        return self.starts[i]

    def all_words_diff(self, other: AttackedText) -> set[int]:
        parent = self.parent
        if parent is None or len(self.new_words) != 1 or self.index >= other.num_words:
            return super().all_words_diff(other)
        changed = parent._differences_from(other) - {self.index}
        if self.new_words[0] != other.words[self.index]:
            changed.add(self.index)
        return changed

    _compared_with: AttackedText | None = None

    def _differences_from(self, other: AttackedText) -> set[int]:
        if self._compared_with is not other:
            self._compared_with, self._differences = other, super().all_words_diff(other)
        return self._differences

    def free_memory(self) -> None:
        """Nothing outlives the attack on one text, and the inherited method recurses deeply."""


def _find(words: Sequence[str], text: str, offset: int) -> list[int]:
    starts, position = [], 0
    for word in words:
        position = text.index(word, position)
        starts.append(offset + position)
        position += len(word)
    return starts
