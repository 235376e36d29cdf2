"""The corpus's words: how likely each is, and which of them a misspelling may stand for.

A cost is a negative log probability, in nats.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Self

from rapidfuzz.distance import OSA, LCSseq

from treated.detectors.plain.alphabet import Alphabet
from treated.detectors.plain.memo import Memo
from treated.lazy import cached_property
from treated.privacy import shared_counts

MOST_WORDS = 60_000
MOST_TARGETS = 15_000  # only the likeliest words are offered as readings
LONGEST_WORD = 24
MOST_CANDIDATES = 12
UNKNOWN_WORD, UNKNOWN_LETTER = 8.0, 2.7  # an unknown word costs the first, and the second a letter
DOUBLED, MISSPELT, FURTHER_EDIT, MASKED = 3.5, 5.0, 2.5, 1.0
SEEN_ONCE = 2.0  # such a word may itself be a slip, so it is a dearer reading

_REPEATS = re.compile(r"(.)(?=\1)")
_SOUND_ALIKE = {"ph": "f", "gh": "", "th": "t", "x": "ks", "c": "k", "q": "k", "z": "s", "d": "t"}
_SOUND = re.compile("|".join(_SOUND_ALIKE))
_SOFT_C = re.compile("c(?=[eiy])")
_VOWELS = re.compile("(?<=.)[aeiouyhwаеиоуыэюяαεηιουω]")


class Lexicon:
    def __init__(self, alphabet: Alphabet, counts: Mapping[str, int], pairs: Sequence[str]) -> None:
        """`counts` lists the likeliest word first. `pairs` are the likes of `a way`: honest
        neighbours that would also make one word."""
        self.alphabet, self.counts, self.pairs = alphabet, counts, frozenset(pairs)
        total = math.log(sum(counts.values()) + 1000)  # a small corpus makes no word very likely
        self.costs = {word: total - math.log(count) for word, count in counts.items()}
        self.costs |= {word: total + SEEN_ONCE for word, count in counts.items() if count == 1}
        self.candidates = Memo(self._candidates, longest=LONGEST_WORD, characters=60_000)

    @classmethod
    def fit(cls, alphabet: Alphabet, texts: Sequence[str], fewest_texts: int) -> Self:
        def split(text: str) -> Iterator[str]:
            yield from (w for w in alphabet.word.findall(text.lower()) if len(w) <= LONGEST_WORD)
            for word in alphabet.contraction.findall(text.lower()):
                yield from (word.replace("’", "'"), word.replace("'", "’"))

        counts = dict(islice(shared_counts(texts, split, fewest_texts).items(), MOST_WORDS))
        couples = pairwise(alphabet.word.findall("\n".join(texts).lower()))
        pairs = {f"{a} {b}" for a, b in couples if a + b in counts and a in counts and b in counts}
        return cls(alphabet, counts, sorted(pairs))

    def cost(self, text: str) -> float:
        """Of its words, as they are spelt."""
        words = self.alphabet.word.findall(text.lower())
        return sum(self.costs.get(w, UNKNOWN_WORD + UNKNOWN_LETTER * len(w)) for w in words)

    def known_letters(self, text: str) -> int:
        words = self.alphabet.word.findall(text.lower())
        return sum(len(word) - 1 for word in words if word in self.costs)

    @cached_property
    def common(self) -> frozenset[str]:
        """The words that were seen twice or more. One that was seen once may be a slip."""
        return frozenset(word for word, count in self.counts.items() if count > 1)

    @cached_property
    def targets(self) -> dict[str, str]:
        """The words that a disguise is read as, by their folded form."""
        targets: dict[str, str] = {}
        for word in list(self.counts)[:MOST_TARGETS]:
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
        spelt = alphabet.without_leet(folded)
        for form in dict.fromkeys([spelt, squeezed(spelt), alphabet.fold(typed)]):
            keys, sound = _keys(form) | {form[::-1]}, _sound(form)
            for target in {target for key in keys for target in self._index.get(key, ())}:
                found[target] = min(found.get(target, math.inf), _slip(form, sound, target))
        words = {self.targets[target]: cost for target, cost in found.items() if cost < math.inf}
        ranked = sorted((self.costs[word] + cost, word) for word, cost in words.items())
        return tuple(ranked[:MOST_CANDIDATES])

    def _unmasked(self, typed: str) -> Iterator[tuple[str, float]]:
        """Words that fit if any sign or foreign letter may hide any letter, as in `fr*e`."""
        shown = [(at, each) for at, each in enumerate(typed) if each in self.alphabet.own]
        masks = len(typed) - len(shown)
        if masks and ("*" in typed or masks <= len(shown)):
            first = self.alphabet.without_leet(typed[0])
            for target in self._index.get(f"{first}#{len(typed)}", ()):
                if all(target[at] == letter for at, letter in shown):
                    yield target, MASKED * masks + (0 if "*" in typed else MISSPELT)

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for target in self.targets:
            if len(target) >= 3 and not any(map(str.isdigit, target)):
                for key in [*_keys(target), f"{target[0]}#{len(target)}"]:
                    index[key].append(target)
        return dict(index)


def _keys(word: str) -> set[str]:
    """Two words share a key if they are one edit apart, sound alike, or have the same letters."""
    shortened = {word[:place] + word[place + 1 :] for place in range(len(word))}
    return {word, *shortened, "~" + _sound(word), "=" + "".join(sorted(word))}


def _sound(word: str) -> str:
    """Its consonants, with those that sound alike made one."""
    spelt = _SOUND.sub(lambda match: _SOUND_ALIKE[match[0]], _SOFT_C.sub("s", word))
    return squeezed(_VOWELS.sub("", spelt))


def squeezed(word: str) -> str:
    """With each run of one letter made single."""
    return _REPEATS.sub("", word)


def _slip(typed: str, sound: str, word: str) -> float:
    """The cost of writing `word` as `typed`, whose sound is given."""
    if typed[0] == word[0] and set(typed) == set(word) and squeezed(typed) == squeezed(word):
        return DOUBLED
    edits = OSA.distance(typed, word)
    if edits <= 1:
        return MISSPELT
    if sorted(typed) == sorted(word):
        scrambled = typed[0] == word[0] or typed == word[::-1]
        return MISSPELT + FURTHER_EDIT if scrambled else MISSPELT + FURTHER_EDIT * edits
    if sound != _sound(word):
        return MISSPELT + 2 * FURTHER_EDIT if len(word) > 5 and edits == 2 else math.inf
    only_dropped = LCSseq.similarity(typed, word) == len(typed)
    return MISSPELT + FURTHER_EDIT * (edits - 1) * (0.2 if only_dropped else 1)
