"""The corpus's own letters, and the characters that can stand for them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import digits, whitespace
from typing import Self

from treated.detectors.combined.parameters import DRAWN_AS, LEET
from treated.lazy import cached_property
from treated.privacy import shared_counts

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
OWN_SHARE = 1e-4  # a character with a smaller share of the corpus is foreign to it
MOST_SHAPES = 3
_ASCII_GAPS = {code: code if chr(code).isalnum() else " " for code in range(128)}


@dataclass(frozen=True)
class Alphabet:
    letters: str  # in lower case, with the marks that the corpus writes
    invisibles: str
    marks: str  # those that the corpus does not write
    decorated: Mapping[str, str]  # a styled character, and the plain one
    bare: Mapping[str, str]  # a letter of the corpus that has an accent, and the one without
    shapes: Mapping[str, str]  # a character, and the bare letters that it looks like
    sounds: Mapping[str, str]  # a foreign letter, and the one that it is transliterated to

    @classmethod
    def fit(cls, texts: Sequence[str], fewest_texts: int) -> Self:
        from treated.detectors.combined.normalize import unicode_data as data  # slow to import

        counts = Counter(shared_counts(texts, str.lower, fewest_texts))  # a letter can be a word
        least = max(2, OWN_SHARE * counts.total())
        own = {each for each, count in counts.items() if count >= least}
        own -= set(data.invisibles())
        # A small corpus may lack a rare letter of the Latin alphabet.
        if len(own & (latin := set("abcdefghijklmnopqrstuvwxyz"))) > len(latin) / 2:
            own |= latin
        marks = set(data.marks()) - set(data.invisibles())
        letters = {each for each in own if each.isalpha() or each in marks}
        bare = {each: data.without_marks(each) or each for each in sorted(letters)}
        targets = {each for each in bare.values() if not re.match(f"[{UNSPACED}]", each)}
        return cls(
            letters="".join(sorted(letters)),
            invisibles=data.invisibles(),
            marks="".join(sorted(marks - own)),
            decorated={
                each: plain
                for each, plain in data.decorated().items()
                if each not in own or plain.isalnum()
            },
            bare={each: plain for each, plain in bare.items() if each != plain},
            shapes=_towards(targets, data.shapes(), data.decorated()),
            sounds={
                each: letter
                for each, letter in data.sounds().items()
                if letter in targets
                and each.lower() not in letters
                and each not in data.decorated()
            },
        )

    @cached_property
    def letter(self) -> str:
        """A pattern for a letter or digit of a word. `\\w` alone lacks the vowel signs of Hindi."""
        signs = "".join(each for each in self.letters if not each.isalpha())
        return rf"(?:[^\W_{UNSPACED}]|[{signs}])" if signs else rf"[^\W_{UNSPACED}]"

    @cached_property
    def word(self) -> re.Pattern[str]:
        return re.compile(f"{self.letter}+")

    @cached_property
    def contraction(self) -> re.Pattern[str]:
        return re.compile(f"(?<!{self.letter}){self.letter}+['’]{self.letter}+")

    @cached_property
    def own(self) -> frozenset[str]:
        return frozenset(self.letters + self.letters.upper())

    def words(self, text: str) -> list[str]:
        return text.translate(_ASCII_GAPS).split() if text.isascii() else self.word.findall(text)

    def sign_count(self, text: str) -> int:
        """Characters other than the corpus's letters, digits, spaces and a sentence's marks."""
        return len(text.translate(self._plain))

    @cached_property
    def _plain(self) -> dict[int, None]:
        return dict.fromkeys(map(ord, {*self.own, *digits, *whitespace, *".,?!'"}))

    def fold(self, word: str) -> str:
        """In lower case and without accents: the form that words are looked up by."""
        return word.lower().translate(self._accents)

    def by_shape(self, word: str) -> str:
        """With each foreign character replaced by the letter that it looks most like."""
        return word.translate(self._foreign)

    @cached_property
    def first_shapes(self) -> dict[int, str]:
        """The same as a table, with signs too."""
        foreign = (each for each in self.shapes if not each.isascii() and each not in self.own)
        return {ord(each): self.shapes[each][0] for each in foreign}

    @cached_property
    def _accents(self) -> dict[int, str]:
        return {ord(each): plain for each, plain in self.bare.items()}

    @cached_property
    def _foreign(self) -> dict[int, str]:
        return {
            ord(each): letters[0].upper() if each.isupper() else letters[0]
            for each, letters in self.shapes.items()
            if each.isalpha() and each not in self.own
        }


def _towards(
    targets: set[str], shapes: Mapping[str, Sequence[str]], decorated: Mapping[str, str]
) -> dict[str, str]:
    """Keep the look-alikes that lead to the corpus's letters, whatever their script."""
    twins = defaultdict(list)  # a Latin letter, and the letters of another script that look like it
    for target in sorted(targets):
        if not target.isascii():
            for shape in [each for each in shapes.get(target, ()) if each.isascii()][:2]:
                twins[shape].append(target)
    table = {}
    for character in sorted({*shapes, *LEET, *DRAWN_AS} - decorated.keys() | {"µ"}):
        drawn = DRAWN_AS.get(character, "")
        alike = [*LEET.get(character, ""), *drawn, *shapes.get(character, ())]
        alike += [twin for each in [character.lower(), *alike] for twin in twins.get(each, ())]
        letters = dict.fromkeys(each for each in alike if each in targets)
        letters.pop(character.lower(), None)
        if letters:
            table[character] = "".join(letters)[: max(MOST_SHAPES, len(drawn))]
    return table


def is_latin(letter: str) -> bool:
    return letter < "\u0370" or "\u1d00" <= letter < "\u1f00"


def mixes_scripts(word: str) -> bool:
    """Whether it has both Latin letters and others, as no honest word does."""
    return len({is_latin(each) for each in word if each.isalpha()}) > 1
