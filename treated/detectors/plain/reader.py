"""Reads a text as a person would see it, in passes that each take time linear in its length."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate, compress, groupby
from operator import add
from pathlib import Path
from string import punctuation
from typing import NamedTuple, Self

from treated.detectors.plain.addresses import is_address, is_link
from treated.detectors.plain.alphabet import UNSPACED, Alphabet
from treated.detectors.plain.changes import GUESSES, kind_of
from treated.detectors.plain.characters import Characters
from treated.detectors.plain.decoder import Decoder, Piece
from treated.detectors.plain.direction import reorderings, turnings
from treated.detectors.plain.foreign import foreign_cost, is_foreign, is_other_script, mixes_scripts
from treated.detectors.plain.lexicon import LONGEST_WORD, Lexicon
from treated.detectors.plain.markup import renderings
from treated.detectors.plain.memo import Memo
from treated.detectors.plain.rewriting import Rewritten
from treated.detectors.storage import read_json, write_json
from treated.privacy import FEWEST_TEXTS
from treated.text import Edit, cased_like

LONGEST_STRETCH = 400  # characters that are decoded at once
BLATANT = 6  # odd words, that one with a digit, a sign or a foreign letter counts as
# In another language, a correction must cost this much less than the word as typed.
CLEAR, CLEAR_GUESS = 2.0, 6.5
SHORTEST_CUT, CUT_SLIP = 5, 4.0  # letters, and the price of correcting a word cut from a run
PLAUSIBLE = 6.0  # how much more than the likeliest reading of a word another may cost
SMALL_SLIP = 6.5  # a reading that needs more changes must be the likeliest

_CHUNK = re.compile(rf"[^\s{UNSPACED}]{{1,{LONGEST_STRETCH // 2}}}")
_EDGES = punctuation.translate(str.maketrans("", "", "@$*|+#")) + "‘’“”…¿¡"
_INNER_CAPITAL = re.compile("[A-Z](?<=[a-z].)")
_INNER_SIGN = re.compile(r"[@$|*+#^€£°](?<=[^\W\d].)[a-z]")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_LEET_WORD = re.compile(r"(?<![\w@$])(?=[\d@$]{0,3}[^\W\d])[\w@$]+(?:[!|+][\w@$]+)*")


@dataclass(frozen=True)
class Reading:
    typed: str
    plain: Rewritten  # the likeliest reading
    unveiled: Rewritten  # with only the disguises undone that need no known word
    corrections: Sequence[Edit]  # of `unveiled`; they give `plain`
    spared: Sequence[tuple[int, int]] = ()  # spans of `unveiled`: links, and other languages


class _Decoded(NamedTuple):
    edits: list[Edit]
    spared: bool


class PlainReader:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon, self.alphabet = lexicon, lexicon.alphabet
        self._characters = Characters(self.alphabet)
        self._decoder = Decoder(lexicon)
        self._decoded = Memo(self._decode, longest=LONGEST_STRETCH, characters=200_000)

    @classmethod
    def fit(cls, texts: Sequence[str], fewest_texts: int = FEWEST_TEXTS) -> Self:
        return cls(Lexicon.fit(Alphabet.fit(texts, fewest_texts), texts, fewest_texts))

    def save(self, path: Path) -> None:
        words = {"counts": self.lexicon.counts, "pairs": sorted(self.lexicon.pairs)}
        write_json(path, {"alphabet": asdict(self.alphabet), **words})

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        return cls(Lexicon(Alphabet(**stored["alphabet"]), stored["counts"], stored["pairs"]))

    def read(self, text: str) -> Reading:
        return self.decode(text, self.unveil(text))

    def unveil(self, text: str) -> Rewritten:
        unveiled = Rewritten(text).then(renderings(text))
        if not (is_ascii := unveiled.text.isascii()):
            unveiled = unveiled.then(reorderings(unveiled.text))
        unveiled = unveiled.then(self._characters.unveilings(unveiled.text))
        unveiled = unveiled.then(self._characters.closings(unveiled.text))
        unveiled = unveiled.then(self._characters.openings(unveiled.text))
        if not is_ascii:
            unveiled = unveiled.then(turnings(unveiled.text, self.lexicon))
        return unveiled

    def odd_share(self, text: str, width: int) -> float:
        """The highest share of odd words in any `width` of them. It is far quicker than decoding.

        A word counts as several if it is long, or holds digits, signs or foreign letters.
        """
        words, common = self.alphabet.words(text.lower()), self.lexicon.common
        odd = {at: self._oddness(word) for at, word in enumerate(words) if word not in common}
        joining = map(common.__contains__, map(add, words, words[1:]))
        for at in compress(range(len(words)), joining):
            if f"{words[at]} {words[at + 1]}" not in self.lexicon.pairs:
                odd[at] = odd.get(at, 0) + 1
        places = sorted(odd)
        totals = list(accumulate(map(odd.__getitem__, places), initial=0.0))
        sums = (totals[bisect_left(places, at + width)] - totals[n] for n, at in enumerate(places))
        signs = len(_INNER_CAPITAL.findall(text)) + BLATANT * len(_INNER_SIGN.findall(text))
        return (max(sums, default=0) + signs) / min(width, len(words) + 1)

    def _oddness(self, word: str) -> float:
        if word.isdigit() or word[:2].isdigit():  # such as `1940s`
            return 0
        return max(len(word) / 6, 1 if self.alphabet.own.issuperset(word) else BLATANT)

    def decode(self, text: str, unveiled: Rewritten) -> Reading:
        corrections, spared = [], []
        for offset, stretch in self._odd_stretches(unveiled.text):
            decoded = self._decoded[stretch]
            corrections += [Edit(offset + a, offset + b, new) for a, b, new in decoded.edits]
            if decoded.spared:
                spared.append((offset, offset + len(stretch)))
        if corrections and not text.isascii():
            corrections = self._sparing_foreign_words(unveiled.text, corrections)
        return Reading(text, unveiled.then(corrections), unveiled, corrections, spared)

    def foreign_words(self, reading: Reading) -> list[tuple[int, int]]:
        """Where the words of other languages and of links were typed, if the corpus lacks them."""
        text, word = reading.unveiled.text, self.alphabet.word
        found = (match for span in reading.spared for match in word.finditer(text, *span))
        rare = [match.span() for match in found if match[0].lower() not in self.lexicon.common]
        spans = reading.unveiled.typed_spans(rare) if rare else []
        if not reading.plain.text.isascii():
            runs = _NOT_ASCII.finditer(reading.plain.text)
            scripts = [run.span() for run in runs if self.alphabet.own.isdisjoint(run[0])]
            spans += reading.plain.typed_spans(scripts)
        return spans

    def literal(self, reading: Reading) -> Rewritten:
        """Letter by letter, for words that the classifier knows and the corpus lacks."""
        words = _LEET_WORD.finditer(reading.unveiled.text)
        return reading.unveiled.then(
            Edit(*match.span(), spelt)
            for match in words
            if (spelt := self._letter_by_letter(match[0])) != match[0]
        )

    def _letter_by_letter(self, word: str) -> str:
        if word[0] == "@" and word[1:].isascii() and word[1:2].isalpha():
            return word  # a handle
        if word.lower() in self.lexicon.counts:
            # Alternating capitals hide a word from a classifier that tells cases apart.
            return word if word[1:].islower() or word.isupper() else word.lower()
        spelt = self.alphabet.by_shape(word)
        if not re.search(r"\d{4}", word):
            spelt = self.alphabet.without_leet(spelt)
        letters = {each for each in spelt if each.isalpha()}
        return spelt if letters <= self.alphabet.own else word

    def worst(self, reading: Reading, weight: Callable[[str], float]) -> Rewritten:
        """With each misspelling read as the plausible word that has the most weight.

        A correction that loses weight is left out, since it may have spoilt a rare word.
        """
        text = reading.unveiled.text
        corrected = {(start, end): word for start, end, word in reading.corrections}
        taken = bytearray(len(text))
        spared = bytearray(len(text))
        for start, end in reading.spared:
            spared[start:end] = b"\1" * (end - start)
        edits = []
        for match in self._decoder.misspellings(text):
            if spared[match.start()] and match.span() not in corrected:
                continue
            candidates = self.lexicon.candidates[match[0]]
            limit, costs = candidates[0][0] + PLAUSIBLE, self.lexicon.costs
            words = [w for cost, w in candidates if cost < min(limit, costs[w] + SMALL_SLIP)]
            current = corrected.get(match.span(), match[0]).lower().split()
            if words and weight(word := max(words, key=weight)) > max(0, *map(weight, current)):
                edits.append(Edit(*match.span(), cased_like(word, match[0])))
                taken[match.start() : match.end()] = b"\1" * len(match[0])
        edits += [
            Edit(start, end, word)
            for start, end, word in reading.corrections
            if not any(taken[start:end]) and weight(word) >= weight(text[start:end])
        ]
        return reading.unveiled.then(sorted(edits))

    def _odd_stretches(self, text: str) -> Iterator[tuple[int, str]]:
        """Each chunk that is not plainly words, with its neighbours: it may be part of them."""
        chunks = list(_CHUNK.finditer(text))
        odd = self._odd_chunks([chunk[0].lower() for chunk in chunks])
        start = end = 0
        for chunk, is_odd in zip(chunks, odd, strict=True):
            alone = is_odd and is_address(chunk[0])
            if start < end and (not is_odd or alone or chunk.end() - start > LONGEST_STRETCH):
                yield start, text[start:end]
                start = end
            if alone:
                yield chunk.start(), chunk[0]
            elif is_odd:
                start, end = start if start < end else chunk.start(), chunk.end()
        if start < end:
            yield start, text[start:end]

    def _odd_chunks(self, chunks: Sequence[str]) -> list[bool]:
        counts, pairs = self.lexicon.counts, self.lexicon.pairs
        odd = [False] * (len(chunks) + 2)  # with a spare place at each end
        previous = ""
        for place, chunk in enumerate(chunks, 1):
            core = chunk.strip(_EDGES)
            joins = previous and core and (previous + core in counts or len(previous + core) == 2)
            if counts.get(core, 0) < 2 and not _is_number(core):
                odd[place - 1 : place + 2] = True, True, True
            elif joins and f"{previous} {core}" not in pairs:
                odd[place - 1 : place + 1] = True, True
            elif core != chunk and (
                self.alphabet.without_leet(chunk) in counts or "\\" in chunk or "()" in chunk
            ):
                odd[place] = True  # such as `(all`, whose bracket may be a letter
            previous = core
        return odd[1:-1]

    def _decode(self, stretch: str) -> _Decoded:
        """One edit for each run of pieces with no gap between them, if its spelling changes."""
        is_word = self.alphabet.word.match
        edits = []
        pieces = self._decoder(stretch)
        link = is_link(stretch)
        foreign = is_foreign(stretch, sum(piece.cost for piece in pieces), self.lexicon)
        for wordy, group in groupby(pieces, lambda p: bool(p.word or is_word(stretch[p.start]))):
            run = list(group)
            start, end = run[0].start, run[-1].end
            typed = stretch[start:end]
            if not wordy:
                continue
            plain = " ".join(self._spelt(piece, stretch, len(run) > 1) for piece in run)
            if plain.lower() == typed.lower():
                continue
            guess = (link or foreign) and kind_of(typed, plain) in GUESSES
            if link and (guess or not plain.replace(" ", "").isalpha()):
                continue
            cost = sum(piece.cost for piece in run) + (CLEAR_GUESS if guess else CLEAR)
            if not foreign or cost < foreign_cost(typed, self.lexicon):
                edits.append(Edit(start, end, plain))
        return _Decoded(edits, link or foreign)

    def _spelt(self, piece: Piece, stretch: str, joined: bool) -> str:
        typed = stretch[piece.start : piece.end]
        if piece.word:
            return cased_like(piece.word, typed)
        # The decoder corrects whole words only, and not one that it has just cut out of a run.
        if joined and SHORTEST_CUT <= len(typed) <= LONGEST_WORD and typed.isalpha():
            for cost, word in self.lexicon.candidates[typed][:1]:
                if cost + CUT_SLIP < piece.cost:
                    return cased_like(word, typed)
        # No honest word mixes two scripts, even one that the corpus lacks.
        mixed = any(each in self.alphabet.own for each in typed) and mixes_scripts(typed)
        return self.alphabet.by_shape(typed) if mixed else typed

    def _sparing_foreign_words(self, text: str, edits: list[Edit]) -> list[Edit]:
        """A few Russian words look like English ones. In a disguise, most foreign words do."""

        def foreign_letters(words: str) -> int:
            own = self.alphabet.own
            foreign = own.isdisjoint(words) and ("a" not in own or is_other_script(words))
            return sum(map(str.isalpha, words)) if foreign else 0

        read = [foreign_letters(text[start:end]) for start, end, _ in edits]
        same_length = [len(new) == end - start for start, end, new in edits]
        explained = sum(count for count, exact in zip(read, same_length, strict=True) if exact)
        if 1.5 * explained >= sum(map(foreign_letters, self.alphabet.word.findall(text))):
            return edits
        return [edit for edit, count in zip(edits, read, strict=True) if not count]


def _is_number(core: str) -> bool:
    """Whether a chunk is nothing, or the likes of `10:30`. Three signs may spell a word: `@$$`."""
    return core.isascii() and not any(map(str.isalpha, core)) and not re.search("[@$|]{2}", core)
