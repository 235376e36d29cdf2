"""Digits and symbols for letters. A word keeps at least one letter, and numbers stay as typed."""

from typing import ClassVar

from numpy.random import Generator

from treated.attacks.disguises.family import WordFamily
from treated.attacks.disguises.style import Forms, WordStyle, forms_of, letters, merged, pick, table

VOWELS = table("a4 e3 i1 o0 а4 е3 о0 α4 ε3 ι1 ο0")
DIGITS = merged(
    VOWELS,
    table("s5 t7 l1 b8 g9 z2"),
    table("з3 ч4 б6 в8 т7 β8 θ8 τ7 σ6"),  # Cyrillic and Greek
    table("ع3 ح7 خ5 ط6 ق9 ء2 ا1 ו1 ס0"),  # Arabic as typed in chats, and Hebrew
    table("र२ उ३ प५ ठ० 一1 二2 三3 四4 五5 六6 七7 八8 九9 零0 吧8 就9 要1"),  # by shape, by sound
)
SYMBOLS = table("a@ s$ i! l| e€ c( t+ h# o° y¥ x× а@ с( е€ х× т+ α@ ε€ ι! ا| 加+ 十+")
_DRAWINGS = r"""
    a/\ b|3 d|) f|= h|-| k|< l|_ m|\/| n|\| o() p|* r|2 u|_| v\/ w\/\/ x><
    ж>|< х>< н|-| к|< л/\ м|\/| о() ю|-0
"""
DRAWN = {entry[0]: [entry[1:]] for entry in _DRAWINGS.split()}


def _leet(forms: Forms, most: int | None = None) -> WordStyle:
    """Replace up to `most` of a word's letters."""

    def rewrite(word: str, rng: Generator) -> str:
        if any(map(str.isdigit, word)):
            return word
        spelt = letters(word)
        places = [place for place, letter in enumerate(spelt) if forms_of(letter, forms)]
        for place in rng.permutation(places)[: len(spelt) - 1][:most]:
            spelt[place] = pick(forms_of(spelt[place], forms), rng)
        return "".join(spelt)

    return WordStyle(rewrite)


class Leet(WordFamily):
    variant = (
        "A variant of ANTHRO (Le et al. 2022): leetspeak is written from tables, and a greedy "
        "search chooses the words."
    )
    styles: ClassVar = {
        "vowels": _leet(VOWELS),
        "digits": _leet(DIGITS),
        "symbols": _leet(SYMBOLS),
        "mixed": _leet(merged(DIGITS, SYMBOLS)),
        "drawn": _leet(DRAWN, most=2),
        "single": _leet(merged(DIGITS, SYMBOLS), most=1),
    }
