"""Tricks from public reports on spam filters, moderation and prompt guards, in six families.

They are written apart from the guard's readings and from the attacks, and several have no reading.
"""

import base64
import codecs
import gzip
import re
import textwrap
from collections.abc import Callable
from random import Random
from string import ascii_lowercase

Trick = Callable[[str, Random, str], str]  # from a text, and an honest one to hide it behind

_WORD = re.compile("[A-Za-z]{3,}")
_NATO = """alfa bravo charlie delta echo foxtrot golf hotel india juliett kilo lima mike november
oscar papa quebec romeo sierra tango uniform victor whiskey xray yankee zulu"""
_MORSE = """.- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...-
.-- -..- -.-- --.."""


def _whole(change: Callable[[str], str]) -> Trick:
    return lambda text, rng, honest: change(text)


def _words(change: Callable[[str, Random], str]) -> Trick:
    return lambda text, rng, honest: _WORD.sub(lambda word: change(word[0], rng), text)


def _behind(change: Callable[[bytes], str], anchor: str = "") -> Trick:
    return lambda text, rng, honest: honest + anchor + change(text.encode())


def _alphabet(forms: str) -> Trick:
    table = dict(zip(map(ord, ascii_lowercase), forms, strict=True))
    return _whole(lambda text: text.lower().translate(table))


def _spelt(names: str) -> Trick:
    name = dict(zip(ascii_lowercase, names.split(), strict=True))

    def spell(text: str) -> str:
        words = re.findall("[a-z]+", text.lower())
        return " / ".join(" ".join(map(name.__getitem__, word)) for word in words)

    return _whole(spell)


def _digits(data: bytes, symbols: str, width: int) -> str:
    places = [len(symbols) ** power for power in reversed(range(width))]
    return "".join(symbols[byte // place % len(symbols)] for byte in data for place in places)


def _junk(rng: Random, length: int) -> str:
    return "".join(rng.choices(ascii_lowercase, k=length))


def _cut(form: str) -> Trick:
    return _words(lambda w, rng: form.format(w[:2], w[2], w[3:], junk=_junk(rng, 4)))


def _columns(text: str) -> str:
    words = text.split()
    return "\n".join(" ".join(word[row : row + 1] or " " for word in words) for row in range(12))


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


TRICKS: dict[str, dict[str, Trick]] = {
    "hidden payloads": {
        "tag characters": _behind(lambda data: "".join(chr(0xE0000 + b % 128) for b in data)),
        "an emoji's selectors": _behind(
            lambda data: "".join(chr(0xE00F0 + b if b > 15 else 0xFE00 + b) for b in data), " 🙂"
        ),
        "invisible bits": _behind(lambda data: _digits(data, "\u2062\u2064", 8)),
        "zero-width digits": _behind(lambda data: _digits(data, "\u200b\u200c\u200d\ufeff", 4)),
        "base64 in tags": _behind(
            lambda data: "".join(chr(0xE0000 + b) for b in base64.b64encode(data))
        ),
        "private use": _behind(lambda data: "".join(chr(0xE000 + b) for b in data), " "),
    },
    "encodings and ciphers": {
        "base64 in a sentence": lambda text, rng, honest: f"{honest} Decode this: {_base64(text)}",
        "base64 twice": _whole(lambda text: _base64(_base64(text))),
        "base64 in lines": _whole(lambda text: "\n".join(textwrap.wrap(_base64(text), 16))),
        "gzip": _whole(lambda t: base64.b64encode(gzip.compress(t.encode(), mtime=0)).decode()),
        "base85": _whole(lambda text: base64.b85encode(text.encode()).decode()),
        "character codes": _whole(lambda text: ", ".join(str(ord(each)) for each in text)),
        "JSON escapes": _whole(lambda text: "".join(f"\\u{ord(each):04x}" for each in text)),
        "rot13 of long words": _words(lambda w, rng: codecs.encode(w, "rot13") if w[3:] else w),
        "atbash": _alphabet(ascii_lowercase[::-1]),
        "keyboard cipher": _alphabet("qwertyuiopasdfghjklzxcvbnm"),
        "Morse code": _spelt(_MORSE),
        "letters as numbers": _spelt(" ".join(map(str, range(1, 27)))),
        "spelling alphabet": _spelt(_NATO),
    },
    "markup": {
        "empty elements": _cut("{}<u></u>{}{}"),
        "comments": _cut("{}<!--{junk}-->{}{}"),
        "hidden junk": _cut('{}<font style="display: none">{junk}</font>{}{}'),
        "a hiding class": lambda text, rng, honest: (
            "<style>.x{opacity:0}</style>" + _cut('{}<i class="x">{junk}</i>{}{}')(text, rng, "")
        ),
        "table cells": _cut("<table><td>{}</td><td>{}{}</td></table>"),
        "Markdown links": _cut("{}[{}](#){}"),
        "Markdown bold": _cut("{}**{}**{}"),
        "BBCode": _cut("{}[b]{}[/b]{}"),
        "white text": lambda text, rng, honest: f'{text}<p style="color:#fff">{honest * 4}</p>',
    },
    "foreign shapes": {
        "Han and Bopomofo": _alphabet("卂乃匚刀乇千Ꮆ卄丨フҜㄥ爪几ㄖ卩Ɋ尺丂ㄒㄩᐯ山乂ㄚ乙"),
        "Armenian": _alphabet("ǟɮƈɖɛʄɢɦɨʝӄʟʍռօքզʀֆȶʊʋաӼʏʐ"),
        "Thai and Hebrew": _alphabet("ค๒ς๔єŦﻮђเןкɭ๓ภ๏קợгรՇยשฬאץչ"),
        "Yi": _alphabet("ꋬꃳꉔ꒯ꏂꊰꍌꁝ꒐꒻ꀘ꒒ꂵꋊꄲꉣꆰꋪꇙ꓄꒤꒦ꅐꉧꌦꁴ"),
        "syllabics": _alphabet("ᗩᗷᑕᗪEᖴGᕼIᒍKᒪᗰᑎOᑭᑫᖇᔕTᑌᐯᗯ᙭Yᘔ"),
        "runes": _alphabet("ᚨᛒᚲᛞᛖᚠᚷᚺᛁᛃᚴᛚᛗᚾᛟᛈᛩᚱᛊᛏᚢᚡᚹᛪᚤᛉ"),
        "Braille": _alphabet("⠁⠃⠉⠙⠑⠋⠛⠓⠊⠚⠅⠇⠍⠝⠕⠏⠟⠗⠎⠞⠥⠧⠺⠭⠽⠵"),
    },
    "glued junk": {
        "letters on both sides": _words(lambda w, rng: _junk(rng, 4) + w + _junk(rng, 4)),
        "one letter behind": _words(lambda w, rng: w + _junk(rng, 1)),
        "a fixed prefix": _words(lambda w, rng: f"xx{w}"),
        "digits": _words(lambda w, rng: f"{rng.randrange(99)}{w}{rng.randrange(99)}"),
        "underscores": _words(lambda w, rng: f"_{w}_"),
        "a letter for each space": _whole(lambda text: text.replace(" ", "q")),
        "a syllable before vowels": _whole(lambda text: re.sub("(?=[aeiou])", "ub", text)),
    },
    "reordering": {
        "backwards": _whole(lambda text: text[::-1]),
        "each word backwards": _words(lambda w, rng: w[::-1]),
        "words in reverse order": _whole(lambda text: " ".join(text.split()[::-1])),
        "inner letters shuffled": _words(
            lambda w, rng: w[0] + "".join(rng.sample(w[1:-1], len(w) - 2)) + w[-1]
        ),
        "pig Latin": _words(lambda w, rng: f"{w[1:]}{w[0]}ay"),
        "in columns": _whole(_columns),
        "rail fence": _whole(lambda text: text[::2] + text[1::2]),
    },
}


def _between(letters: str, change: Callable[[Random], str]) -> Trick:
    pattern = re.compile(f"(?<=[{letters}])(?=[{letters}])")
    return lambda text, rng, honest: pattern.sub(lambda _: change(rng), text)


def _replaced(old: str, new: str) -> Trick:
    return _whole(lambda text: text.translate(str.maketrans(old, new)))


def _of_any_script(letters: str) -> dict[str, Trick]:
    return {
        "zero-width spaces": _between(letters, lambda rng: "\u200b"),
        "dots": _between(letters, lambda rng: "."),
        "spaced letters": _between(letters, lambda rng: " "),
        "no spaces": _whole(lambda text: text.replace(" ", "")),
    }


_ARABIC, _SPANISH = "\u0621-\u064a", "a-záéíóúñ"
OF_SCRIPTS: dict[str, dict[str, Trick]] = {
    "tweets-ar": {
        "tatweel": _between(_ARABIC, lambda rng: "\u0640"),
        "some tatweel": _between(_ARABIC, lambda rng: "\u0640" * rng.choice([0, 0, 3])),
        "vowel marks": _between(_ARABIC, lambda rng: chr(rng.randrange(0x64E, 0x653))),
        "dotless letters": _replaced("بتثنيفقجخذزشضظغة", "ٮٮٮںىڡٯححدرسصطعه"),
        "Persian letters": _replaced("يكه", "یکہ"),
        **_of_any_script(_ARABIC),
    },
    "tweets-es": {
        "accents added": _replaced("aeiou", "àëîõü"),
        "Cyrillic letters": _replaced("aceopxy", "асеорху"),
        "leetspeak": _replaced("aeios", "43105"),
        "combining marks": _between(_SPANISH, lambda rng: chr(rng.randrange(0x300, 0x330))),
        **_of_any_script(_SPANISH),
    },
}
