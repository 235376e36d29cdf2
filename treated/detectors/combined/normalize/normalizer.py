"""Reads a text as a person would see it: the passes clean it, and the decoder then mends words."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import accumulate, compress, groupby
from operator import add
from pathlib import Path
from string import punctuation
from typing import NamedTuple, Self

from treated.detectors.combined.normalize.alphabet import (
    UNSPACED,
    Alphabet,
    is_latin,
    mixes_scripts,
)
from treated.detectors.combined.normalize.decoder import Decoder, Piece
from treated.detectors.combined.normalize.edits import (
    GUESSES,
    Rewritten,
    is_address,
    is_link,
    kind_of,
    outside_tags,
)
from treated.detectors.combined.normalize.lexicon import Lexicon
from treated.detectors.combined.normalize.passes import PASSES, Pass
from treated.detectors.combined.normalize.script import Script
from treated.detectors.combined.parameters import Parameters
from treated.detectors.storage import read_json, write_json
from treated.errors import UserError
from treated.lazy import Memo
from treated.text import Edit, cased_like

REMEMBERED_CHARACTERS = 200_000

_FILE = "plain-reading.json"
_EDGES = punctuation.translate(str.maketrans("", "", "@$*|+#")) + "‘’“”…¿¡"
_INNER_CAPITAL = re.compile("[A-Z](?<=[a-z].)")
_INNER_SIGN = re.compile(r"[@$|*+#^€£°](?<=[^\W\d].)[a-z]")
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


class Normalization(NamedTuple):
    typed: str
    cleaned: Rewritten  # by the passes alone
    normalized: Rewritten  # and with its words decoded: the likeliest reading
    corrections: Sequence[Edit] = ()  # of `cleaned`; they give `normalized`
    spared: Sequence[tuple[int, int]] = ()  # spans of `cleaned`: links, and other languages


class _Decoded(NamedTuple):
    edits: list[Edit]
    spared: bool


class Normalizer:
    def __init__(
        self, lexicon: Lexicon, passes: Mapping[str, Pass], parameters: Parameters
    ) -> None:
        self.lexicon, self.alphabet, self.parameters = lexicon, lexicon.alphabet, parameters
        self.passes = passes
        self.decoder = Decoder(lexicon, parameters.decoder)
        self._script = Script(lexicon, parameters.passes)
        longest = parameters.decoder.longest_stretch
        self._decoded = Memo(self._decode, longest, REMEMBERED_CHARACTERS)
        self._chunk = re.compile(rf"[^\s{UNSPACED}]{{1,{longest // 2}}}")

    @classmethod
    def fit(
        cls, texts: Sequence[str], fewest_texts: int, parameters: Parameters, wordnet: bool = False
    ) -> Self:
        alphabet = Alphabet.fit(texts, fewest_texts)
        lexicon = Lexicon.fit(alphabet, texts, fewest_texts, parameters.lexicon, wordnet)
        return cls(lexicon, dict(PASSES), parameters)

    def save(self, folder: Path) -> None:
        words = {"counts": self.lexicon.counts, "pairs": sorted(self.lexicon.pairs)}
        words |= {"languages": self.lexicon.languages, "digest": self.lexicon.ordinary.digest}
        words["in_dictionary"] = self.lexicon.in_dictionary
        write_json(folder / _FILE, {"alphabet": asdict(self.alphabet), **words})

    @classmethod
    def load(cls, folder: Path, passes: Mapping[str, Pass], parameters: Parameters) -> Self:
        stored = read_json(folder / _FILE)
        alphabet = Alphabet(**stored["alphabet"])
        codes, bits = stored.get("languages", []), stored.get("in_dictionary", "")
        lexicon = Lexicon(
            alphabet, stored["counts"], stored["pairs"], parameters.lexicon, codes, bits
        )
        if codes and lexicon.ordinary.digest != stored["digest"]:
            raise UserError(
                f"The guard in {folder} was fitted with other word lists than the installed "
                "wordfreq has. Install the version that this package requires."
            )
        return cls(lexicon, passes, parameters)

    def __call__(self, text: str) -> Normalization:
        return self.decode(text, self.clean(text))

    def clean(self, text: str, edits: Sequence[Edit] = ()) -> Rewritten:
        """`edits` have made `text` of what was typed. Rounds go on while they change something."""
        cleaned = Rewritten(text, edits)
        for _ in range(self.parameters.passes.depth):
            before = cleaned
            for edits_of in self.passes.values():
                if found := list(edits_of(cleaned.text, self._script)):
                    cleaned = cleaned.then(found)
            if cleaned is before:
                break
        return cleaned

    def invisible_count(self, text: str) -> int:
        """Without the two that honest emoji and scripts put singly between their parts."""
        runs = [] if text.isprintable() and text.isascii() else self._script.invisible.findall(text)
        return sum(
            len(run) for run in runs if run not in ("\ufe0f", "\u200c", "\u200d", "\ufe0f\u200d")
        )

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
        blatant = self.parameters.analysis.blatant_word
        signs = len(_INNER_CAPITAL.findall(text)) + blatant * len(_INNER_SIGN.findall(text))
        return (max(sums, default=0) + signs) / min(width, len(words) + 1)

    def _oddness(self, word: str) -> float:
        if word.isdigit() or word[:2].isdigit():  # such as `1940s`
            return 0
        p, is_own = self.parameters.analysis, self.alphabet.own.issuperset(word)
        return max(len(word) / p.letters_a_word, 1 if is_own else p.blatant_word)

    def decode(self, text: str, cleaned: Rewritten) -> Normalization:
        corrections, spared = [], []
        for offset, stretch in self._odd_stretches(cleaned.text):
            decoded = self._decoded[stretch]
            corrections += [Edit(offset + a, offset + b, new) for a, b, new in decoded.edits]
            if decoded.spared:
                spared.append((offset, offset + len(stretch)))
        if self.parameters.decoder.spares_tags:
            corrections = outside_tags(cleaned.text, corrections)
        if corrections and not text.isascii():
            corrections = self._sparing_foreign_words(cleaned.text, corrections)
        return Normalization(text, cleaned, cleaned.then(corrections), corrections, spared)

    def foreign_words(self, form: Normalization) -> list[tuple[int, int]]:
        """Where the words of other languages and of links were typed, if the corpus lacks them."""
        text, word = form.cleaned.text, self.alphabet.word
        found = (match for span in form.spared for match in word.finditer(text, *span))
        rare = [match.span() for match in found if match[0].lower() not in self.lexicon.common]
        spans = form.cleaned.typed_spans(rare) if rare else []
        if not form.normalized.text.isascii():
            runs = _NOT_ASCII.finditer(form.normalized.text)
            scripts = [run.span() for run in runs if self.alphabet.own.isdisjoint(run[0])]
            spans += form.normalized.typed_spans(scripts)
        return spans

    def _odd_stretches(self, text: str) -> Iterator[tuple[int, str]]:
        """Each chunk that is not plainly words, with its neighbours: it may be part of them."""
        chunks, longest = list(self._chunk.finditer(text)), self.parameters.decoder.longest_stretch
        odd = self._odd_chunks([chunk[0].lower() for chunk in chunks])
        start = end = 0
        for chunk, is_odd in zip(chunks, odd, strict=True):
            alone = is_odd and is_address(chunk[0])
            if start < end and (not is_odd or alone or chunk.end() - start > longest):
                yield start, text[start:end]
                start = end
            if alone:
                yield chunk.start(), chunk[0]
            elif is_odd:
                start, end = start if start < end else chunk.start(), chunk.end()
        if start < end:
            yield start, text[start:end]

    def _odd_chunks(self, chunks: Sequence[str]) -> list[bool]:
        counts, common, pairs = self.lexicon.counts, self.lexicon.common, self.lexicon.pairs
        odd = [False] * (len(chunks) + 2)  # with a spare place at each end
        previous = ""
        for place, chunk in enumerate(chunks, 1):
            core = chunk.strip(_EDGES)
            joins = previous and core and (previous + core in counts or len(previous + core) == 2)
            if core not in common and not _is_number(core):
                odd[place - 1 : place + 2] = True, True, True
            elif joins and f"{previous} {core}" not in pairs:
                odd[place - 1 : place + 1] = True, True
            elif core != chunk and (
                self.lexicon.without_leet(chunk) in counts or "\\" in chunk or "()" in chunk
            ):
                odd[place] = True  # such as `(all`, whose bracket may be a letter
            previous = core
        return odd[1:-1]

    def _decode(self, stretch: str) -> _Decoded:
        """One edit for each run of pieces with no gap between them, if its spelling changes."""
        is_word, p = self.alphabet.word.match, self.parameters.decoder
        edits = []
        pieces = self.decoder(stretch)
        link = is_link(stretch)
        foreign = self.decoder.is_foreign(stretch, pieces)
        for wordy, group in groupby(pieces, lambda a: bool(a.word or is_word(stretch[a.start]))):
            run = list(group)
            start, end = run[0].start, run[-1].end
            typed = stretch[start:end]
            if not wordy:
                continue
            plain = " ".join(self._spelt(piece, stretch, len(run) > 1) for piece in run)
            if plain.lower() == typed.lower():
                continue
            guess = (link or foreign) and kind_of(typed, plain, self.parameters) in GUESSES
            if link and (guess or not plain.replace(" ", "").isalpha()):
                continue
            cost = self.decoder.doubted_cost(run) + (p.clear_guess if guess else p.clear)
            if not foreign or cost < self.decoder.foreign_cost(typed):
                edits.append(Edit(start, end, plain))
        return _Decoded(edits, link or foreign)

    def _spelt(self, piece: Piece, stretch: str, joined: bool) -> str:
        typed = stretch[piece.start : piece.end]
        if piece.word:
            return cased_like(piece.word, typed)
        # The decoder corrects whole words only, and not one that it has just cut out of a run.
        p, longest = self.parameters.decoder, self.parameters.lexicon.longest_word
        if joined and p.shortest_cut <= len(typed) <= longest and typed.isalpha():
            for cost, word in self.lexicon.candidates[typed][:1]:
                if cost + p.cut_slip < piece.cost:
                    return cased_like(word, typed)
        # No honest word mixes two scripts, even one that the corpus lacks.
        mixed = any(each in self.alphabet.own for each in typed) and mixes_scripts(typed)
        return self.alphabet.by_shape(typed) if mixed else typed

    def _sparing_foreign_words(self, text: str, edits: list[Edit]) -> list[Edit]:
        """A few Russian words look like English ones. In a disguise, most foreign words do."""

        def foreign_letters(words: str) -> int:
            own = self.alphabet.own
            letters = filter(str.isalpha, words)
            foreign = own.isdisjoint(words) and not ("a" in own and any(map(is_latin, letters)))
            return sum(map(str.isalpha, words)) if foreign else 0

        read = [foreign_letters(text[start:end]) for start, end, _ in edits]
        same_length = [len(new) == end - start for start, end, new in edits]
        explained = sum(count for count, exact in zip(read, same_length, strict=True) if exact)
        most = self.parameters.decoder.foreign_letters_a_read_one * explained
        if most >= sum(map(foreign_letters, self.alphabet.word.findall(text))):
            return edits
        return [edit for edit, count in zip(edits, read, strict=True) if not count]


def _is_number(core: str) -> bool:
    """Whether a chunk is nothing, or the likes of `10:30`. Three signs may spell a word: `@$$`."""
    return core.isascii() and not any(map(str.isalpha, core)) and not re.search("[@$|]{2}", core)
