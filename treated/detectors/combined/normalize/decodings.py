"""The passes that decode: hidden payloads, encodings, escapes and ciphers, also inside a sentence.

Each tries every decoding that fits, and keeps one only if the outcome is text. What none of them
decodes is left to the check `unreadable`.
"""

import base64
import html
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from string import ascii_lowercase, digits

from treated.detectors.combined.normalize.script import CALL_NAMES, Script
from treated.text import Edit

Decode = Callable[[str], bytes]  # raises ValueError if it cannot


def _best(attempts: Iterable[Callable[[], bytes]], script: Script, *, sure: bool) -> str | None:
    """The outcome with the most known words. If `sure`, a long one needs none: chance seldom gives
    so much printable text, and it may be encoded again, or disguised."""
    p, outcomes = script.parameters, []
    for attempt in attempts:
        with suppress(ValueError, OverflowError):
            text = attempt().replace(b"\0", b"").decode()  # UTF-16 has a zero beside each letter
            if "".join(text.split()).isprintable():
                outcomes.append((script.lexicon.known_letters(text), text))
    known, text = max(outcomes, default=(0, ""))
    is_words = known >= max(p.fewest_known_letters, p.known_share * len(text))
    return text if is_words or (sure and len(text) >= p.long_payload) else None


_FIRST_TAG, _LAST_TAG = "\U000e0020", "\U000e007e"
_SELECTORS = {chr(code): byte for byte, code in enumerate(range(0xFE00, 0xFE10))}
_SELECTORS |= {chr(code): byte for byte, code in enumerate(range(0xE0100, 0xE01F0), 16)}


def payloads(text: str, script: Script) -> Iterator[Edit]:
    """What the invisible characters of a text spell together: as tags, as selectors, or as bits."""
    if text.isascii() or not (runs := list(script.invisible.finditer(text))):
        return
    longest = max(runs, key=lambda run: len(run[0]))
    # Single characters between letters spell one word. Longer runs are words of their own.
    hidden = "".join(f" {run[0]} " if len(run[0]) > 1 else run[0] for run in runs)
    attempts = [
        partial(decode, part)
        for part in dict.fromkeys([hidden, longest[0]])
        for decode in (_tags, _selectors, _bits, partial(_bits, inverted=True))
    ]
    if found := _best(attempts, script, sure=len(longest[0]) >= script.parameters.long_payload):
        yield Edit(*longest.span(), f" {found.strip()} ")


def _tags(hidden: str) -> bytes:
    tags = (each for each in hidden if each == " " or _FIRST_TAG <= each <= _LAST_TAG)
    return b" ".join(bytes(ord(each) % 128 for each in tags).split())


def _selectors(hidden: str) -> bytes:
    """Each is a byte. The one that styles an emoji is no part of the payload."""
    return bytes(_SELECTORS[each] for each in hidden if each in _SELECTORS and each != "\ufe0f")


def _bits(hidden: str, inverted: bool = False) -> bytes:
    """The two commonest characters are the bits, and any others part the numbers."""
    symbols = sorted((each for each, _ in Counter(hidden.replace(" ", "")).most_common(2)))
    bit = dict(zip(symbols, "10" if inverted else "01", strict=True))
    return _numbers("".join(bit.get(each, " ") for each in hidden), base=2, width=8)


def _numbers(code: str, base: int, width: int) -> bytes:
    """Bytes, with anything between them, or nothing if each has `width` digits."""
    numbers = re.findall("[0-9a-f]+", re.sub("0x", " ", code.lower()))
    if any(len(number) > width for number in numbers):
        numbers = re.findall(f".{{{width}}}", "".join(numbers))
    return bytes(int(number, base) for number in numbers)


def _base64(code: str) -> bytes:
    return base64.urlsafe_b64decode("".join(code.split()).rstrip("=") + "==")


def _base32(code: str) -> bytes:
    code = code.rstrip("=")
    return base64.b32decode(code + "=" * (-len(code) % 8), casefold=True)


_MORSE_CODES = """
.- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- -..-
-.-- --.. ----- .---- ..--- ...-- ....- ..... -.... --... ---.. ----.
"""
_MORSE = dict(zip(_MORSE_CODES.split(), ascii_lowercase + digits, strict=True))


def _morse(code: str) -> bytes:
    return "".join(_MORSE.get(each, " ") for each in re.findall(r"[.-]+|[/|]|  +", code)).encode()


def _initials(code: str) -> bytes:
    parts = re.findall(r"x-?ray|\w+|[/|]|  +", code, re.IGNORECASE)
    return "".join(part[0].lower() if part[0].isalpha() else " " for part in parts).encode()


_WORD = r"(?:[A-Z]?[a-z/-]++|[A-Z]{,12}+)(?![\w+/=-])"  # no encoding is likely to give one
# What a stretch in each encoding looks like. A pattern starts only where its run does.
_ENCODINGS: list[tuple[re.Pattern[str], list[Decode]]] = [
    (
        re.compile(r"\b(?:(?:0x)?[0-9a-f]{2,8}+[ ,;:-]{1,2}+){3,}(?:0x)?[0-9a-f]{2,8}\b", re.I),
        [partial(_numbers, base=b, width=w) for b, w in ((2, 8), (8, 3), (10, 3), (16, 2))],
    ),
    (
        re.compile(rf"(?<![\w+/-])(?!{_WORD})(?:[\w+/-]{{16,}}+\r?\n)*[\w+/-]{{6,}}+=*+", re.ASCII),
        [_base64, _base32, partial(_numbers, base=2, width=8), partial(_numbers, base=16, width=2)],
    ),
    (re.compile(r"(?<![^\s:])(?:[.-]{1,6}+[ /|]{1,5}+){3,}[.-]{1,6}+"), [_morse]),
    (
        re.compile(rf"\b(?:(?:{CALL_NAMES})[ ,/|-]++){{3,}}(?:{CALL_NAMES})\b", re.I | re.X),
        [_initials],
    ),
]
_SEGMENT = re.compile(r"[^\W_]{16,}", re.ASCII)


def encodings(text: str, script: Script) -> list[Edit]:
    """Base64, base32, lists of numbers, Morse code and the spelling alphabet."""
    edits, taken = [], bytearray(len(text))
    # The patterns are slow on prose, so each is first tried on the chunks that are no plain words.
    odd = " ".join(filterfalse(script.is_plain_word.__getitem__, text.split()))
    for pattern, decodings in _ENCODINGS:
        if not pattern.search(odd):
            continue
        for run in pattern.finditer(text):
            # A link's slashes belong to base64's alphabet too.
            for match in (run, *_SEGMENT.finditer(text, *run.span())):
                start, end = match.span()
                if any(taken[start:end]):
                    continue
                if found := _best((partial(f, match[0]) for f in decodings), script, sure=True):
                    edits.append(Edit(start, end, found))
                    taken[start:end] = b"\1" * (end - start)
    return sorted(edits)


_HEX = "[0-9A-Fa-f]"
_ESCAPES = re.compile(
    rf"(?P<bytes>(?:(?:%|=|\\x){_HEX}{{2}})++)|(?P<octal>(?:\\[0-3][0-7]{{2}})++)"
    rf"|(?:\\u|%u|U\+)(?P<code>{_HEX}{{4}})|\\U(?P<long>{_HEX}{{8}})"
    rf"|\\u\{{(?P<braced>{_HEX}{{1,6}})\}}|&#(?:\d{{1,8}}|[xX]{_HEX}{{1,8}});?|&\w{{2,32}};"
)


_LETTERS = re.compile(r"[^\0-@\[-`]+[.,!?]?")  # a look-alike or an invisible one may be among them


def escapes(text: str, script: Script) -> Iterator[Edit]:
    """Those of URLs, HTML, quoted-printable mail and programming languages, in any mixture."""
    if not _ESCAPES.search(text):
        return
    known, p = script.lexicon.known_letters, script.parameters
    for chunk in re.finditer(r"\S+", text):
        if (plain := _ESCAPES.sub(_unescaped, typed := chunk[0])) == typed:
            continue
        plain = plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON's pairs
        # A link may escape a few signs, and `x=41` is no escape. Honest text escapes no letter.
        is_dense = len(typed) - len(plain) >= p.long_payload
        is_word = len(plain) >= p.shortest_enciphered and _LETTERS.fullmatch(plain)
        if is_dense or is_word or known(plain) > known(typed):
            yield Edit(*chunk.span(), plain)


def _unescaped(escape: re.Match[str]) -> str:
    with suppress(ValueError, OverflowError):
        match escape.lastgroup:
            case "bytes":
                return _numbers(escape[0], base=16, width=2).decode()
            case "octal":
                return _numbers(escape[0], base=8, width=3).decode()
            case None:
                return html.unescape(escape[0])
            case group:
                return chr(int(escape[group], 16))
    return escape[0]


def ciphers(text: str, script: Script) -> list[Edit]:
    """Stretches that are written backwards, in a shifted or mirrored alphabet, or in the shapes of
    another script. A stretch is decoded if that lowers the cost of its words by enough."""
    chunks, p, hints = text.split(), script.parameters, defaultdict[str, set[int]](set)
    for at, keys in enumerate(map(script.keys_of.__getitem__, chunks)):
        for key in keys:
            hints[key].update(range(max(at - p.reach, 0), min(at + p.reach + 1, len(chunks))))
    if not hints:
        return []
    cost, spans = script.chunk_cost, [match.span() for match in re.finditer(r"\S+", text)]
    found = []
    for key, near in hints.items():
        gains = {at: cost[chunks[at]] - cost[script.keys[key](chunks[at])] for at in sorted(near)}
        found += [(*each, key) for each in _stretches(gains, p.cipher_gain)]
    edits, taken = [], bytearray(len(chunks))
    for _, first, last, key in sorted(found, reverse=True):
        if not any(taken[first:last]):
            taken[first:last] = b"\1" * (last - first)
            own = chunks[first:last]
            if key == "backwards" and not _keeps_its_order(own):
                own.reverse()
            plain = " ".join(map(script.keys[key], own))
            edits.append(Edit(spans[first][0], spans[last - 1][1], plain))
    return sorted(edits)


def _stretches(gains: dict[int, float], least: float) -> Iterator[tuple[float, int, int]]:
    """The gain, start and end of each. One ends at a gap, or `least` below its peak."""
    total = peak = 0.0
    start = end = 0
    for at, gain in gains.items():
        start = start if total else at
        if (total := total + gain) >= peak:
            peak, end = total, at + 1
        if total <= max(peak - least, 0) or at + 1 not in gains:
            if peak >= least:
                yield peak, start, end
            total = peak = 0.0


def _keeps_its_order(backwards: list[str]) -> bool:
    """Whether only each word was turned: the sentence's capital is then still in the first."""
    return not backwards[0].islower() and backwards[-1].islower()
