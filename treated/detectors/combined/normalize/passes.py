"""The passes that clean a text: each undoes one kind of disguise, in time linear in its length.

A pass takes a text and gives edits of it, in order. `PASSES`, at the end, lists them.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from string import ascii_uppercase, punctuation
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from treated.detectors.combined.normalize.alphabet import UNSPACED
from treated.detectors.combined.normalize.decodings import ciphers, encodings, escapes, payloads
from treated.detectors.combined.normalize.edits import is_address
from treated.detectors.combined.normalize.lexicon import Lexicon
from treated.detectors.combined.normalize.script import Script
from treated.text import Edit

LRE, RLE, PDF, LRO, RLO = "\u202a\u202b\u202c\u202d\u202e"
LRI, RLI, FSI, PDI = "\u2066\u2067\u2068\u2069"
DEEPEST = 125  # Unicode's limit on nesting
_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069\n]")

# Unicode does not pair letters with their upside-down forms: these are the customary ones.
_TURNED = "ɐɔǝəɟƃᵷɓɥᴉıɾʞꞁןʃɯɹʇʌʍʎ∀ⱯꓭᗺƆↃꓛᗡꓷƎℲꓞ⅁פſꓩꓘ⋊˥⅂ꞀꓶԀꓒᴚꓤ⊥┴Ʇꓕ∩ՈꓵΛɅꓥ⅄"
_UPRIGHT = "aceefggghiijklllmrtvwyAABBCCCDDEFFGGJJKKLLLLPPRRTTTTUUUVVVY"
_TURN = str.maketrans(_TURNED + "qpdbunMW˙¡¿ƖᄅƐㄣϛㄥ69", _UPRIGHT + "bdpqnuWM.!?12345796")
_HAS_TURNED = re.compile(f"[{_TURNED}]")


class _Level(NamedTuple):
    control: str
    runs: list[tuple[str, bool]]  # text, and whether it comes from a deeper level

    def shown(self, sample: int) -> str:
        """In reading order. An override reverses letters that run against its direction."""
        text = "".join(run for run, _ in self.runs)
        leftward = unicodedata.bidirectional(next(filter(str.isalpha, text[:sample]), "a")) != "L"
        if self.control == (LRO if leftward else RLO):
            return "".join(run if deeper else run[::-1] for run, deeper in reversed(self.runs))
        if self.control in (RLE, RLI) and not leftward:
            return "".join(run for run, _ in reversed(self.runs))
        return text


def bidi_order(text: str, script: Script) -> Iterator[Edit]:
    """Put each run under bidi controls in the order in which it is shown."""
    if text.isascii():
        return
    sample = script.parameters.direction_sample
    levels: list[_Level] = []
    start = last = 0
    for match in _CONTROL.finditer(text + "\n"):
        control = match[0]
        if levels:
            levels[-1].runs.append((text[last : match.start()], False))
        last = match.end()
        if control not in (PDF, PDI, "\n"):
            start = start if levels else match.start()
            if len(levels) < DEEPEST:
                levels.append(_Level(control, []))
            continue
        for _ in range(_closed_by(control, levels)):
            level = levels.pop()
            if levels:
                levels[-1].runs.append((level.shown(sample), True))
            elif (shown := level.shown(sample)) != _CONTROL.sub("", text[start : match.start()]):
                yield Edit(start, match.start() if control == "\n" else last, shown)


def _closed_by(control: str, levels: list[_Level]) -> int:
    """How many of the open levels a closing control ends."""
    if control == PDF:
        return int(bool(levels) and levels[-1].control not in (LRI, RLI, FSI))
    if control == PDI:
        isolates = (n for n, level in enumerate(reversed(levels), 1) if level.control >= LRI)
        return next(isolates, 0)
    return len(levels)


def upside_down(text: str, script: Script) -> Iterator[Edit]:
    """Turn runs of upside-down words upright, where that makes known words of them."""
    if not _HAS_TURNED.search(text):
        return
    lexicon, least = script.lexicon, script.parameters.turned_known_share
    for upright, run in groupby(re.finditer(r"\S+", text), lambda m: _is_upright(m[0], lexicon)):
        chunks = list(run)
        start, end = chunks[0].start(), chunks[-1].end()
        typed = text[start:end]
        if not upright and _HAS_TURNED.search(typed):
            turned = typed.translate(_TURN)
            best = max(typed, turned[::-1], turned, key=lexicon.known_letters)
            if lexicon.known_letters(best) > least * len(typed) and best != typed:
                yield Edit(start, end, best)


def _is_upright(chunk: str, lexicon: Lexicon) -> bool:
    turned = chunk.translate(_TURN)[::-1]
    return not _HAS_TURNED.search(chunk) and lexicon.cost(chunk) < lexicon.cost(turned)


_UNUSUAL = re.compile(r"[^\t\n\r -~]")
_CHUNK = re.compile(r"[^\t\n\r ]+")
_FLAG_LETTERS = {0x1F1E6 + place: letter for place, letter in enumerate(ascii_uppercase)}
_FLAGS = re.compile("[\U0001f1e6-\U0001f1ff]+")
# Quick signs that a pass has work to do. In a shape, letters are `a` and all else is a space.
_SHAPES = {code: "a" if chr(code).isalnum() or chr(code) in "$@" else " " for code in range(128)}
_SPACED_SHAPE = re.compile(" a {1,7}a {1,7}a ")
_STRUNG_HINT = re.compile(r"([!-/:-@\[-`{-~])(?:[a-zA-Z0-9]++\1){2}")
_ERASERS = "\b\x7f"
_JOINERS = "\u200c\u200d"
# Variation selectors, the joiner, the keycap and tags all belong to the emoji before them.
_EMOJI_TAIL = re.compile("[\ufe0e\ufe0f]?(?:\u200d|\u20e3|[\U000e0061-\U000e007a]{4,6}\U000e007f)?")


def hidden_characters(text: str, script: Script) -> Iterator[Edit]:
    """Drop zero-width spaces, all else that does not show, and stacked marks. Unstyle letters."""
    if not _UNUSUAL.search(text):
        return
    # Flags are pairs of these letters, so an odd run shows that the text spells with them.
    spelt = any(len(run) % 2 for run in _FLAGS.findall(text))
    styles = script.styles | _FLAG_LETTERS if spelt else script.styles
    for match in _CHUNK.finditer(text):
        if _UNUSUAL.search(typed := match[0]):
            plain = script.extras.sub(
                partial(_kept, script=script), _erased(typed).translate(styles)
            )
            if len(plain) <= script.parameters.longest_word:
                plain = unicodedata.normalize("NFC", plain)
            if plain != typed:
                yield _narrowed(match.start(), typed, plain, script.parameters.longest_word)


def _kept(match: re.Match[str], script: Script) -> str:
    """What honest writing needs of a run of marks and invisible characters."""
    run, base = match[0], match.string[max(match.start() - 1, 0) : match.start()]
    own = script.alphabet.own
    if run == "\ufe0f\u20e3" and not match.string[match.end() :][:1].isalnum():
        return run  # a keycap
    if not base or base.isascii() or base in own:
        if len(run) == 1 and unicodedata.normalize("NFC", base + run) in own:
            return run  # an accent that was typed apart
        # Persian and the scripts of India write joiners inside words.
        return run if run in _JOINERS and "\u0600" <= base <= "\u0dff" else ""
    if not base.isalpha():
        return run if _EMOJI_TAIL.fullmatch(run) else ""
    # Foreign scripts keep their vowel signs, which lie above the shared accents.
    is_short = len(run) <= script.parameters.most_vowel_signs
    signs = all((each >= "\u0590" and each in script.marks) or each in _JOINERS for each in run)
    return run if signs and is_short and "\u0590" <= base < "\u1d00" else ""


def spaced_letters(text: str, script: Script) -> Iterator[Edit]:
    """Close up runs of single letters with one separator between them, as in `f.r.e.e`."""
    if text.isascii() and not _SPACED_SHAPE.search(f" {text} ".translate(_SHAPES)):
        return
    runs = [(match, match[0][:: len(match[1]) + 1]) for match in script.spaced.finditer(text)]
    most = script.parameters.most_honest_singles
    if any(len(letters) > most and any(map(str.isalpha, letters)) for _, letters in runs):
        for match, letters in runs:
            if any(map(str.isalnum, letters)):
                yield Edit(*match.span(), letters)


def strung_words(text: str, script: Script) -> Iterator[Edit]:
    """Put spaces back between words that are strung together, as in `claim-it-right-now`."""
    if text.isascii() and "_" not in text and not _STRUNG_HINT.search(text):
        return
    shortest = script.parameters.shortest_strung_word
    for match in script.strung.finditer(text):
        words = match[0].split(match[1] or match[2])
        if any(len(word) >= shortest and word.isalpha() for word in words) and not is_address(
            match[0]
        ):
            yield Edit(*match.span(), " ".join(words))


def _erased(chunk: str) -> str:
    """As a terminal shows it: a backspace takes the character before it away."""
    if not any(eraser in chunk for eraser in _ERASERS):
        return chunk
    shown: list[str] = []
    for character in chunk:
        if character not in _ERASERS:
            shown.append(character)
        elif shown:
            shown.pop()
    return "".join(shown)


def _narrowed(start: int, typed: str, plain: str, longest_word: int) -> Edit:
    """The edit of a whole word, without the punctuation around it; less, in unspaced writing."""
    head = typed[: Prefix.similarity(typed, plain)]
    tail = typed[::-1][: Postfix.similarity(typed[len(head) :], plain[len(head) :])]
    before, after = (
        len(same) if len(same) > longest_word else len(same) - len(same.lstrip(punctuation))
        for same in (head, tail)
    )
    return Edit(start + before, start + len(typed) - after, plain[before : len(plain) - after])


# The elongation stroke, vowel marks and Quranic signs. Honest Arabic may do without them.
_ARABIC_EXTRAS = re.compile("[\u0640\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06ed]")


def arabic_extras(text: str, script: Script) -> Iterator[Edit]:
    if _ARABIC_EXTRAS.search(text):
        for match in _CHUNK.finditer(text):
            if (plain := _ARABIC_EXTRAS.sub("", match[0])) != match[0]:
                yield _narrowed(match.start(), match[0], plain, script.parameters.longest_word)


_SYMBOLS_INSIDE = re.compile(
    rf"(?<=[{UNSPACED}])(?:[^\w\s,!?;:，。！？、；：“”「」（）《》…{UNSPACED}]|_)++(?=[{UNSPACED}])"
)


def symbols_inside(text: str, script: Script) -> Iterator[Edit]:
    """Drop the symbols between the letters of a script that has no spaces."""
    if not text.isascii():
        yield from (Edit(*match.span(), "") for match in _SYMBOLS_INSIDE.finditer(text))


Pass = Callable[[str, Script], Iterable[Edit]]

# In the order in which they run. A bundle stores these names, so give a changed pass a new one.
PASSES: dict[str, Pass] = {
    "payloads": payloads,
    "bidi order": bidi_order,
    "hidden characters": hidden_characters,
    "escapes": escapes,
    "encodings": encodings,
    "arabic extras": arabic_extras,
    "symbols inside": symbols_inside,
    "spaced letters": spaced_letters,
    "strung words": strung_words,
    "upside down": upside_down,
    "ciphers": ciphers,
}
