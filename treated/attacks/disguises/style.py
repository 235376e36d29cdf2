"""A message as the words that a disguise may change, and the parts that styles are made of."""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import regex
from numpy.random import Generator

_DOMAINS = "com|net|org|info|biz|edu|gov|co|io|ly|me|tv|app|xyz|mobi|uk|de|fr|es|ru|cn|in|br|eu|us"
_NAME = r"\p{Latin}\p{Cyrillic}\p{Greek}\d_\-"
# A branch that can fail late starts only where its run of characters does, to keep time linear.
_KEPT = regex.compile(
    rf"""
      (?<![a-z]) [a-z]++ :// [^\s，。、！？]++ | www\. [^\s，。、！？]++            # URL
    | (?<![{_NAME}.+]) [{_NAME}.+]++ @ [{_NAME}]++ (?:\.[{_NAME}]++)++            # e-mail address
    | (?<![a-z0-9.-]) \.*+ (?:[a-z0-9-]++\.)+ (?:(?:{_DOMAINS})(?![a-z]) | [a-z]{{2,6}}(?=/))
      (?:[/?:][!-~]*+)?                                                           # bare domain
    | (?<![a-z]) [a-z]*+ \d (?:[ ().-]{{0,2}}\d){{4,}}+ [a-z]*+                   # phone number
    | @[a-z0-9_]++ | </?[a-z][^<>]{{0,200}}+> | &\#?[a-z0-9]++;                   # handle, HTML
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# Scripts that put no spaces between words are cut into pieces of two letters.
_WORD = regex.compile(
    rf"(?:(?=[[{_UNSPACED}]&&\p{{L}}])\X){{1,2}}"
    rf"|(?:(?=[[\p{{L}}\p{{Nd}}]--[{_UNSPACED}]])(?!.\ufe0f|.\u20e3)\X)++",
    regex.VERSION1,
)
_LETTER = regex.compile(r"\X")
_UNSPACED_LETTER = regex.compile(f"[{_UNSPACED}]")


class Site(NamedTuple):
    """`text[start:end]`. Insertions at one place are empty sites, told apart by their `turn`."""

    start: int
    end: int
    turn: int = 0


Draft = dict[Site, str]  # what is written at each changed site


class Word(NamedTuple):
    """`gap` leads to the next word: a space, or nothing. It is None if anything else follows."""

    text: str
    gap: str | None


class Message:
    def __init__(self, text: str) -> None:
        self.text = text
        kept = [match.span() for match in _KEPT.finditer(text)]
        spans = list(_word_spans(text, kept))
        self.words: dict[Site, Word] = {}  # a word's site takes in its gap
        for (start, end), (following, _) in pairwise([*spans, (-1, -1)]):
            gap = _gap(text, end, following)
            self.words[Site(start, end + len(gap or ""))] = Word(text[start:end], gap)
        # The places inside the text where something can be inserted without cutting a word.
        self.breaks = [
            start
            for start, _ in sorted([*spans, *kept])[1:]
            if text[start - 1].isspace() or is_unspaced(text[start])
        ]

    def written(self, draft: Draft) -> str:
        parts, position = [], 0
        for site in sorted(draft):
            parts += [self.text[position : site.start], draft[site]]
            position = site.end
        return "".join(parts) + self.text[position:]


def letters(word: str) -> list[str]:
    """What a reader takes for letters: each with its accents or vowel signs."""
    return list(word) if word.isascii() else _LETTER.findall(word)


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED_LETTER.match(word))


def _word_spans(text: str, kept: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    for (_, start), (end, _) in pairwise([(0, 0), *kept, (len(text), len(text))]):
        yield from (match.span() for match in _WORD.finditer(text, start, end))


def _gap(text: str, end: int, following: int) -> str | None:
    if following == end:
        return ""
    if following == end + 1 and text[end] == " ":
        two_numbers = text[end - 1].isdigit() and text[following].isdigit()
        return None if two_numbers else " "
    return None


T = TypeVar("T")
Rewrite = Callable[[str, Generator], str]
Forms = Mapping[str, Sequence[str]]  # the ways to write each character


class Style(Protocol):
    def at(self, message: Message, site: Site, rng: Generator) -> str:
        """One way to write one of its sites."""


@dataclass(frozen=True)
class WordStyle:
    rewrite: Rewrite
    spaces: Sequence[str] = (" ",)  # one of these replaces the space before the next word
    seams: Sequence[str] = ("",)  # and one of these goes between words that had no space

    def everywhere(self, message: Message, rng: Generator) -> Draft:
        return {
            site: written
            for site in message.words
            if (written := self.at(message, site, rng)) != message.text[site.start : site.end]
        }

    def at(self, message: Message, site: Site, rng: Generator) -> str:
        word, gap = message.words[site]
        after = "" if gap is None else pick(self.spaces if gap else self.seams, rng)
        return self.rewrite(word, rng) + after


def pick(options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.random() * len(options))]


def unchanged(word: str, rng: Generator) -> str:
    return word


def table(entries: str) -> dict[str, list[str]]:
    """Read "a4@ e3" as: `a` can be written `4` or `@`, and `e` can be written `3`."""
    return {entry[0]: list(entry[1:]) for entry in entries.split()}


def merged(*tables: Forms) -> dict[str, list[str]]:
    forms: dict[str, list[str]] = {}
    for one in tables:
        for character, others in one.items():
            forms.setdefault(character, []).extend(others)
    return forms


def forms_of(letter: str, forms: Forms) -> list[str]:
    """A letter with no forms takes those of its bare letter, or of that letter in lower case."""
    if letter in forms:
        return list(forms[letter])
    decomposed = unicodedata.normalize("NFD", letter)
    bare, marks = decomposed[0], decomposed[1:]
    found = forms.get(bare) or forms.get(bare.lower(), ())
    return [form + marks for form in found]


def every_letter(forms: Forms) -> WordStyle:
    def rewrite(word: str, rng: Generator) -> str:
        return "".join(pick(forms_of(letter, forms) or [letter], rng) for letter in letters(word))

    return WordStyle(rewrite)


def one_letter(forms: Forms) -> WordStyle:
    def rewrite(word: str, rng: Generator) -> str:
        spelt = letters(word)
        if places := [place for place, letter in enumerate(spelt) if forms_of(letter, forms)]:
            place = pick(places, rng)
            spelt[place] = pick(forms_of(spelt[place], forms), rng)
        return "".join(spelt)

    return WordStyle(rewrite)


def between_letters(fillers: Sequence[str], cut: Callable[[str], list[str]] = letters) -> WordStyle:
    def rewrite(word: str, rng: Generator) -> str:
        first, *others = cut(word)
        return first + "".join(pick(fillers, rng) + letter for letter in others)

    return WordStyle(rewrite, seams=fillers)


def once_inside(fillers: Sequence[str], cut: Callable[[str], list[str]] = letters) -> WordStyle:
    def rewrite(word: str, rng: Generator) -> str:
        spelt = cut(word)
        if len(spelt) > 1:
            spelt.insert(pick(range(1, len(spelt)), rng), pick(fillers, rng))
        return "".join(spelt)

    return WordStyle(rewrite)


def after_letters(marks: Sequence[str], count: int = 1) -> WordStyle:
    def rewrite(word: str, rng: Generator) -> str:
        return "".join(
            letter + "".join(pick(marks, rng) for _ in range(count)) for letter in letters(word)
        )

    return WordStyle(rewrite)


def characters(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


def compatibility_forms(candidates: str, tag: str) -> dict[str, list[str]]:
    """For each character, the candidates that Unicode calls a form of it, with this tag."""
    forms: dict[str, list[str]] = {}
    for candidate in candidates:
        match unicodedata.decomposition(candidate).split():
            case [found, code] if found == tag:
                forms.setdefault(chr(int(code, 16)), []).append(candidate)
    return forms
