"""The words of the corpus and its language: how likely each is, and what a misspelling may be."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Self

from rapidfuzz.distance import OSA, LCSseq

from treated.detectors.combined.normalize.alphabet import Alphabet
from treated.detectors.combined.normalize.language import (
    in_wordnet,
    languages_of,
    marked,
    ordinary_words,
)
from treated.detectors.combined.parameters import LexiconParameters
from treated.lazy import Memo, cached_property
from treated.privacy import shared_counts

MOST_WORDS = 60_000
REMEMBERED_CHARACTERS = 60_000

_REPEATS = re.compile(r"(.)(?=\1)")
_SOFT_C = re.compile("c(?=[eiy])")
_VOWELS = re.compile("(?<=.)[aeiouyhwаеиоуыэюяαεηιουω]")


class Lexicon:
    def __init__(
        self,
        alphabet: Alphabet,
        counts: Mapping[str, int],
        pairs: Sequence[str],
        parameters: LexiconParameters,
        languages: Sequence[str] = (),
        in_dictionary: str = "",
    ) -> None:
        """`counts` lists the likeliest word first. `pairs` are the likes of `a way`: honest
        neighbours that would also make one word."""
        self.alphabet, self.counts, self.pairs = alphabet, counts, frozenset(pairs)
        self.parameters = p = parameters
        total = math.log(sum(counts.values()) + p.prior_words)
        own = {word: total - math.log(count) for word, count in counts.items()}
        own |= {word: total + p.seen_once for word, count in counts.items() if count == 1}
        self.languages, self.in_dictionary = list(languages), in_dictionary
        self.ordinary = ordinary = ordinary_words(languages, p)
        self.costs = ordinary.costs | {
            word: min(cost, ordinary.costs.get(word, cost)) for word, cost in own.items()
        }
        self.candidates = Memo(self._candidates, p.longest_word, REMEMBERED_CHARACTERS)
        self._sounds = re.compile("|".join(p.sound_alike))
        shapes = alphabet.shapes
        self._leet = {ord(sign): shapes[sign][0] for sign in p.leet_signs if sign in shapes}

    @classmethod
    def fit(
        cls,
        alphabet: Alphabet,
        texts: Sequence[str],
        fewest_texts: int,
        parameters: LexiconParameters,
        wordnet: bool,
    ) -> Self:
        longest = parameters.longest_word

        def split(text: str) -> Iterator[str]:
            yield from (w for w in alphabet.word.findall(text.lower()) if len(w) <= longest)
            for word in alphabet.contraction.findall(text.lower()):
                yield from (word.replace("’", "'"), word.replace("'", "’"))

        counts = dict(islice(shared_counts(texts, split, fewest_texts).items(), MOST_WORDS))
        couples = pairwise(alphabet.word.findall("\n".join(texts).lower()))
        pairs = {f"{a} {b}" for a, b in couples if a + b in counts and a in counts and b in counts}
        codes = languages_of(texts, alphabet.words)
        bits = in_wordnet(ordinary_words(codes, parameters)) if wordnet and "en" in codes else ""
        return cls(alphabet, counts, sorted(pairs), parameters, codes, bits)

    def cost(self, text: str) -> float:
        """Of its words, as they are spelt."""
        words, p = self.alphabet.word.findall(text.lower()), self.parameters
        return sum(self.costs.get(w, p.unknown_word + p.unknown_letter * len(w)) for w in words)

    def without_leet(self, word: str) -> str:
        return word.translate(self._leet)

    def known_letters(self, text: str) -> int:
        words = self.alphabet.word.findall(text.lower())
        return sum(len(word) - 1 for word in words if word in self.costs)

    @cached_property
    def common(self) -> frozenset[str]:
        least = self.parameters.least_common_count
        own = (word for word, count in self.counts.items() if count >= least)
        return self.ordinary.common.union(own, marked(self.ordinary, self.in_dictionary))

    @cached_property
    def targets(self) -> dict[str, str]:
        """The words that a disguise is read as, by their folded form."""
        targets: dict[str, str] = {}
        most = self.parameters.most_targets
        offered = dict.fromkeys([*self.counts, *islice(self.ordinary.costs, most)])
        for word in sorted(offered, key=self.costs.__getitem__)[:most]:
            if not word.isdigit() and self.alphabet.word.fullmatch(word):
                targets.setdefault(self.alphabet.fold(word), word)
        return targets

    @cached_property
    def prefixes(self) -> dict[str, float]:
        """Each beginning of a target, and the cost of the likeliest word that begins so."""
        prefixes: dict[str, float] = {}
        for folded, word in self.targets.items():
            for length in range(1, len(folded) + 1):
                prefixes.setdefault(folded[:length], self.costs[word])
        return prefixes

    def _candidates(self, typed: str) -> tuple[tuple[float, str], ...]:
        """The words that `typed` may be a misspelling of, with their costs, the cheapest first."""
        alphabet = self.alphabet
        folded = alphabet.fold(alphabet.by_shape(typed))
        found = dict(self._unmasked(folded))
        spelt = self.without_leet(folded)
        for form in dict.fromkeys([spelt, squeezed(spelt), alphabet.fold(typed)]):
            keys = self._keys(form, sound := self._sound(form)) | {form[::-1]}
            for target in {target for key in keys for target in self._index.get(key, "").split()}:
                found[target] = min(found.get(target, math.inf), self._slip(form, sound, target))
        words = {self.targets[target]: cost for target, cost in found.items() if cost < math.inf}
        ranked = sorted((self.costs[word] + cost, word) for word, cost in words.items())
        return tuple(ranked[: self.parameters.most_candidates])

    def _unmasked(self, typed: str) -> Iterator[tuple[str, float]]:
        """Words that fit if any sign or foreign letter may hide any letter, as in `fr*e`."""
        shown = [(at, each) for at, each in enumerate(typed) if each in self.alphabet.own]
        masks, p = len(typed) - len(shown), self.parameters
        if masks and ("*" in typed or masks <= len(shown)):
            first = self.without_leet(typed[0])
            targets = self._index.get(f"{first}#{len(typed)}", "").split()
            for at, letter in reversed(shown):
                targets = [target for target in targets if target[at] == letter]
            for target in targets:
                yield target, p.masked * masks + (0 if "*" in typed else p.misspelt)

    @cached_property
    def _target_sounds(self) -> dict[str, str]:
        return {target: self._sound(target) for target in self.targets}

    @cached_property
    def _index(self) -> dict[str, str]:
        """The targets are in one string: so many lists would slow every garbage collection."""
        index: dict[str, str] = {}
        for target, sound in self._target_sounds.items():
            if len(target) >= self.parameters.shortest_target and not any(map(str.isdigit, target)):
                for key in [*self._keys(target, sound), f"{target[0]}#{len(target)}"]:
                    index[key] = f"{index[key]} {target}" if key in index else target
        return index

    def _keys(self, word: str, sound: str) -> set[str]:
        """Words share a key if they are one edit apart, sound alike, or have the same letters."""
        shortened = {word[:place] + word[place + 1 :] for place in range(len(word))}
        return {word, *shortened, "~" + sound, "=" + "".join(sorted(word))}

    def _sound(self, word: str) -> str:
        """Its consonants, with those that sound alike made one."""
        alike = self.parameters.sound_alike
        spelt = self._sounds.sub(lambda match: alike[match[0]], _SOFT_C.sub("s", word))
        return squeezed(_VOWELS.sub("", spelt))

    def _slip(self, typed: str, sound: str, word: str) -> float:
        """The price of writing `word` as `typed`, whose sound is given."""
        p = self.parameters
        if typed[0] == word[0] and set(typed) == set(word) and squeezed(typed) == squeezed(word):
            return p.doubled
        edits = OSA.distance(typed, word)
        if edits <= 1:
            return p.misspelt
        if sorted(typed) == sorted(word):
            scrambled = typed[0] == word[0] or typed == word[::-1]
            return p.misspelt + p.further_edit * (1 if scrambled else edits)
        if sound != self._target_sounds[word]:
            legible = edits == 2 and len(word) >= p.shortest_twice_misspelt
            return p.misspelt + edits * p.further_edit if legible else math.inf
        share = p.dropped_letter_share if LCSseq.similarity(typed, word) == len(typed) else 1
        return p.misspelt + p.further_edit * (edits - 1) * share


def squeezed(word: str) -> str:
    """With each run of one letter made single."""
    return _REPEATS.sub("", word)
