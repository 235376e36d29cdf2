"""What a pass may know of the corpus: its letters, its words, and patterns made of them."""

import re
from collections.abc import Callable
from operator import itemgetter, methodcaller
from string import ascii_lowercase

from treated.detectors.combined.normalize.alphabet import UNSPACED
from treated.detectors.combined.normalize.lexicon import REMEMBERED_CHARACTERS, Lexicon
from treated.detectors.combined.parameters import PassParameters
from treated.lazy import Memo


def _substitution(letters: str) -> Callable[[str], str]:
    table = str.maketrans(ascii_lowercase + ascii_lowercase.upper(), letters + letters.upper())
    return methodcaller("translate", table)


CIPHERS: dict[str, Callable[[str], str]] = {
    "backwards": itemgetter(slice(None, None, -1)),
    "mirrored": _substitution(ascii_lowercase[::-1]),
    **{
        f"shift {n}": _substitution(ascii_lowercase[n:] + ascii_lowercase[:n]) for n in range(1, 26)
    },
}
CALL_NAMES = """alfa|alpha|bravo|charlie|delta|echo|foxtrot|golf|hotel|india|juliett?|kilo|lima|
mike|november|oscar|papa|quebec|romeo|sierra|tango|uniform|victor|whiske?y|x-?ray|yankee|zulu"""
_PLAIN_WORD = re.compile(
    rf"(?!(?i:{CALL_NAMES})\b)(?![a-f]{{2}}\b)[A-Za-z][a-z']*+[.,!?]?", re.VERBOSE
)
# Each letter under every key that works letter by letter.
_IMAGES = {
    letter: [key(letter) for name, key in CIPHERS.items() if name != "backwards"]
    for letter in map(chr, range(128))
}


class Script:
    def __init__(self, lexicon: Lexicon, parameters: PassParameters) -> None:
        self.lexicon, self.parameters = lexicon, parameters
        self.alphabet = alphabet = lexicon.alphabet
        self.styles = {ord(each): plain for each, plain in alphabet.decorated.items()}
        self.marks = frozenset(alphabet.marks)
        self.invisible = re.compile(f"[{_ranges(alphabet.invisibles)}]+")
        self.extras = re.compile(f"[{_ranges(alphabet.invisibles + alphabet.marks)}]+")
        letter = alphabet.letter
        single = rf"(?:{letter}|[{UNSPACED}$@£€!|])"
        self.spaced = re.compile(
            rf"(?<!{letter})(?<!{letter}'){single}([\W_]{{1,3}}?){single}(?:\1{single})+(?!{letter})"
        )
        self.strung = re.compile(
            rf"(?<!{letter}){letter}+(?:(_)(?:{letter}+_)*|([^\w\s])(?:{letter}+\2){{2,}}){letter}+"
        )
        # The decoder reads look-alikes too, but not those of a script that has no spaces.
        self.keys = CIPHERS | {"shapes": self._by_shape}
        self.is_plain_word = Memo(_is_plain_word, parameters.longest_word, REMEMBERED_CHARACTERS)
        self.keys_of = Memo(self._keys_of, parameters.longest_word, REMEMBERED_CHARACTERS)
        self.chunk_cost = Memo(self._chunk_cost, parameters.longest_word, REMEMBERED_CHARACTERS)

    def _by_shape(self, chunk: str) -> str:
        return chunk if chunk.isascii() else chunk.translate(self.alphabet.first_shapes)

    def _keys_of(self, chunk: str) -> list[str]:
        """The keys that make a common word of a chunk that is none."""
        common, p = self.lexicon.common, self.parameters
        if chunk in common:
            return []
        core = _EDGES.sub("", chunk)
        if not p.shortest_enciphered <= len(core) <= p.longest_word or core.lower() in common:
            return []
        if core.isascii():  # to rule all keys out at once is quicker
            images = map(
                "".join, zip(*map(_IMAGES.__getitem__, lower := core.lower()), strict=True)
            )
            if common.isdisjoint(images) and lower[::-1] not in common:
                return []
        names = self.keys if _UNSPACED.search(core) else CIPHERS
        return [name for name in names if self.keys[name](core).lower() in common]

    def _chunk_cost(self, chunk: str) -> float:
        foreign = sum(each not in self.alphabet.own for each in _UNSPACED.findall(chunk))
        spelling = self.lexicon.parameters
        unknown = spelling.unknown_word + spelling.unknown_letter * foreign
        return self.lexicon.cost(chunk) + unknown * bool(foreign)


_EDGES = re.compile(r"^[!-/:-@]{1,3}|[!-/:-@]{1,3}$")
_UNSPACED = re.compile(f"[{UNSPACED}]")


def _is_plain_word(chunk: str) -> bool:
    """No encoding is made of such."""
    return _PLAIN_WORD.fullmatch(chunk) is not None


def _ranges(characters: str) -> str:
    """The inside of a character class. `re` tries astral characters one by one, so use ranges."""
    codes = set(map(ord, characters))
    starts = sorted(code for code in codes if code - 1 not in codes)
    ends = sorted(code for code in codes if code + 1 not in codes)
    return "".join(rf"\U{a:08x}-\U{b:08x}" for a, b in zip(starts, ends, strict=True))
