"""What Unicode's data says of characters. Only fitting reads it: a bundle stores the outcome."""

import re
import unicodedata
from functools import cache
from string import ascii_uppercase

import regex
from anyascii import anyascii
from confusable_homoglyphs.confusables import confusables_data

_CHARACTERS = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE1000)]))
# The Braille blank is a symbol to Unicode, but it shows nothing.
_INVISIBLE = regex.compile(
    r"[[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}\u2800]--[\t\n\r]]", regex.VERSION1
)
_DECORATED_NAME = re.compile(
    r"(?:(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN (?:CAPITAL|SMALL) LETTER|SMALL CAPITAL) (\w)$"
)
_LATIN_NAME = re.compile(r"LATIN .*\b(?:LETTER|CAPITAL) (?:\w+ )*?(\w)(?: WITH .*)?$")
_MARK = regex.compile(r"\p{Mn}")
_IDEOGRAPH = regex.compile(r"[\p{Han}\p{Hangul}\p{Yi}]")


@cache
def invisibles() -> str:
    return "".join(_INVISIBLE.findall(_CHARACTERS))


@cache
def marks() -> str:
    return "".join(regex.findall(r"\p{M}", _CHARACTERS))


@cache
def decorated() -> dict[str, str]:
    """Characters that are a plain one in another style: bold, circled, raised, wide and so on."""
    table = {}
    for character in regex.findall(
        r"[[\p{L}\p{N}\p{S}\p{P}\p{Zs}]--\p{Han}]", _CHARACTERS, regex.V1
    ):
        name = unicodedata.name(character, "")
        plain = unicodedata.normalize("NFKC", character)
        if named := _DECORATED_NAME.search(name):
            table[character] = named[1] if "CAPITAL LETTER" in name else named[1].lower()
        elif plain != character and (len(plain) == 1 or "LIGATURE" in name):
            table[character] = plain
        elif "DIGIT" in name and unicodedata.category(character) == "No":
            table[character] = anyascii(character).strip("().,")
    return {character: plain for character, plain in table.items() if plain}


def without_marks(text: str) -> str:
    bare = _MARK.sub("", unicodedata.normalize("NFD", text))
    return unicodedata.normalize("NFC", bare)


@cache
def shapes() -> dict[str, tuple[str, ...]]:
    """For each character, the lower-case ones that it looks like, the closest first."""
    table = {}
    neighbours, latin_letter = cache(_confusables), cache(_latin_letter)
    for character in regex.findall(r"[\p{L}\p{N}\p{S}\p{P}]", _CHARACTERS):
        bare = without_marks(character)
        if len(bare) != 1 or (_IDEOGRAPH.match(bare) and bare not in confusables_data):
            continue
        near = [*neighbours(bare), *neighbours(bare.upper())]
        alike = [bare, *near, *(other for each in near for other in neighbours(each))]
        direct = [each if each.isascii() else latin_letter(each) for each in alike[:1]]
        direct += [each for each in near if each.isascii()]
        latin = [] if bare.isascii() else [e if e.isascii() else latin_letter(e) for e in alike]
        found = dict.fromkeys(each.lower() for each in [*direct, *latin, *alike] if len(each) == 1)
        if others := tuple(each for each in found if each != character.lower()):
            table[character] = others
    return table


@cache
def sounds() -> dict[str, str]:
    """The one Latin letter that a foreign letter or a sign is transliterated to."""
    characters = regex.findall(r"[\p{L}\p{Sc}\p{Sm}\p{Regional_Indicator}©®]", _CHARACTERS)
    written = {each: anyascii(each).lower() for each in characters if not _IDEOGRAPH.match(each)}
    return {each: letter for each, letter in written.items() if len(letter) == 1}


@cache
def skeletons() -> dict[str, str]:
    """What each character is in a skeleton, where that is not itself. White space stays a space."""
    table = dict.fromkeys([*invisibles(), *marks(), "\u0640"], "")

    def image(character: str) -> str:
        bare = without_marks(character)
        if bare.isascii() or len(bare) != 1 or not bare.isalpha() or _IDEOGRAPH.match(bare):
            return bare
        latin = next((e for e in shapes().get(bare, ()) if e.isascii() and e.isalpha()), bare)
        if latin == "l" and bare.isupper() and "i" in shapes()[bare]:
            return "I"  # Unicode's data takes it and `l` for one shape
        return latin.upper() if bare.isupper() else latin

    for character in regex.findall(r"[\p{L}\p{N}\p{S}\p{P}\p{Z}]", _CHARACTERS):
        plain = decorated().get(character, character)
        table.setdefault(character, "".join(table.get(each) or image(each) for each in plain))
    table |= {chr(0x1F1E6 + at): each for at, each in enumerate(ascii_uppercase)}  # of flags
    table |= {each: " " for each in _CHARACTERS if each.isspace() and each not in "\t\n\r"}
    return {each: plain for each, plain in table.items() if each != plain}


def _confusables(character: str) -> list[str]:
    """Its neighbours in the table of UTS 39."""
    found = (entry["c"].strip("\u200e") for entry in confusables_data.get(character, ()))
    return [bare for each in found if len(bare := without_marks(each)) == 1]


def _latin_letter(character: str) -> str:
    name = unicodedata.name(character, "")
    if named := _LATIN_NAME.match(name):
        return named[1]
    return anyascii(character) if name.startswith("LATIN") else ""
