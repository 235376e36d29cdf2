"""Known words within one keystroke of a word."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from rapidfuzz.distance import OSA

LONGEST_WORD = 30


def _shortened(word: str) -> set[str]:
    return {word} | {word[:place] + word[place + 1 :] for place in range(len(word))}


class Spelling:
    """Two words that are one edit apart share a form with at most one letter left out."""

    def __init__(self, numbers: Mapping[str, int]) -> None:
        self._numbers = numbers
        self._by_form: dict[str, list[str]] = defaultdict(list)
        for word in numbers:
            for form in _shortened(word):
                self._by_form[form].append(word)
        self.near = lru_cache(maxsize=50_000)(self._near)

    def _near(self, word: str) -> tuple[int, ...]:
        """The words that a deletion, insertion, substitution or transposition turns into `word`."""
        if len(word) > LONGEST_WORD:
            return ()
        others = {other for form in _shortened(word) for other in self._by_form.get(form, ())}
        return tuple(
            sorted(self._numbers[other] for other in others if OSA.distance(word, other) == 1)
        )
