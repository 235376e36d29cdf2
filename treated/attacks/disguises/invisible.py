"""Characters that draw nothing, inside words. The message shows the same letters in order."""

import unicodedata
from typing import ClassVar

from numpy.random import Generator

from treated.attacks.disguises.family import WordFamily
from treated.attacks.disguises.style import (
    WordStyle,
    between_letters,
    characters,
    letters,
    once_inside,
)

ZERO_WIDTH = "\u200b\u200c\u200d\u2060\ufeff"
SOFT_HYPHEN = "\u00ad"
# Each embedding, override or isolate is closed at once, so it reorders nothing.
BIDI = ("\u202a\u202c", "\u202d\u202c", "\u2066\u2069", "\u2067\u2069", "\u2068\u2069")
TAGS = characters(0xE0061, 0xE007A)
SELECTORS = characters(0xFE00, 0xFE0D) + characters(0xE0100, 0xE010F)
# Invisible operators, the grapheme joiner, and Hangul, Khmer, Mongolian and musical fillers.
# Unicode files several of them as letters or marks, and not as format characters.
FILLERS = "\u2061\u2062\u2063\u2064\u034f\u115f\u1160\u17b4\u17b5\u180b\u180e\U0001d173"
ALL = (*ZERO_WIDTH, SOFT_HYPHEN, *BIDI, *TAGS[:4], *SELECTORS[::8], *FILLERS)


def _reversed(word: str, rng: Generator) -> str:
    """Store the word backwards, under an override that shows it forwards."""
    spelt = letters(word)
    if len(spelt) < 2 or any(unicodedata.bidirectional(character) != "L" for character in word):
        return word
    if len(spelt) < len(word):  # an override would part vowel signs from their letters
        return word
    return f"\u202e{word[::-1]}\u202c"


class Invisible(WordFamily):
    variant = (
        "A variant of the invisible characters and reorderings of Boucher et al. (2022), with a "
        "greedy search over words and no deletion characters."
    )
    styles: ClassVar = {
        "zero-width": between_letters(ZERO_WIDTH),
        "soft-hyphen": between_letters(SOFT_HYPHEN),
        "bidi": between_letters(BIDI),
        "reversed": WordStyle(_reversed),
        "tags": between_letters(TAGS),
        "selectors": between_letters(SELECTORS),
        "fillers": between_letters(FILLERS),
        "single": once_inside(ALL),
    }
