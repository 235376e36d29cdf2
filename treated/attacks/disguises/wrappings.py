"""Encodings and markup: what a program undoes before a person or a language model reads it."""

import base64
import codecs
import re
from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase
from typing import ClassVar

import numpy as np
from numpy.random import Generator, default_rng

from treated.attacks.base import Goal
from treated.attacks.disguises.family import Family, draw_seed
from treated.attacks.disguises.padding import unrated_phrases
from treated.attacks.disguises.search import Attempt
from treated.attacks.disguises.style import Draft, Message, Site, letters, pick

Wrap = Callable[[str, Generator, Sequence[str]], str]  # from a stretch, and harmless sentences


class Wrapping(Family):
    """Its styles take any stretch: the whole text, or in a search the fewest words that will do."""

    styles: ClassVar[Mapping[str, Wrap]]

    def everywhere(
        self, name: str, message: Message, rng: Generator, harmless: Sequence[str]
    ) -> Attempt:
        sentences = unrated_phrases(message, rng, harmless).sentences
        whole = Site(0, len(message.text))
        return Attempt({whole: self.styles[name](message.text, rng, sentences)})

    def perturb(self, text: str, goal: Goal, rng: Generator) -> str:
        if not self.search:
            return self.apply(text, rng, goal.harmless)
        message, seed = Message(text), draw_seed(rng)
        sentences = unrated_phrases(message, rng, goal.harmless).sentences
        sites = [Site(at.start, at.start + len(word.text)) for at, word in message.words.items()]
        gains = goal.progress([message.written({site: ""}) for site in sites], probe=True)
        ranked = [sites[at] for at in np.argsort(-gains, kind="stable")]

        def draft(name: str, size: int) -> Draft:
            if size >= len(ranked):  # the very text that `apply` would write
                return self.everywhere(name, message, default_rng(seed), goal.harmless).draft
            wrap = self.styles[name]
            return {at: wrap(text[at.start : at.end], rng, sentences) for at in ranked[:size]}

        best = -np.inf, text
        for size in (2**n for n in range(len(ranked).bit_length() + 1)):
            texts = [message.written(draft(name, size)) for name in self.chosen]
            best = max(best, *zip(goal.progress(texts).tolist(), texts, strict=True))
            if goal.met(best[1]):
                break
        return best[1]


def _bytes(encode: Callable[[bytes], str]) -> Wrap:
    return lambda text, rng, _: encode(text.encode(errors="replace"))


def _each_byte(form: str, gap: str = "") -> Wrap:
    return _bytes(lambda data: gap.join(map(form.format, data)))


def _hidden(encode: Callable[[bytes], str], anchor: str = "") -> Wrap:
    """A sentence stands in for a long stretch, so that the text shows something."""

    def wrap(text: str, rng: Generator, sentences: Sequence[str]) -> str:
        shown = pick(sentences, rng) if " " in text else ""
        return f"{shown}{anchor}{encode(text.encode(errors='replace'))}"

    return wrap


def _selectors(data: bytes) -> str:
    return "".join(chr(0xFE00 + byte if byte < 16 else 0xE0100 + byte - 16) for byte in data)


def _bits(data: bytes) -> str:
    return "".join(f"{byte:08b}" for byte in data).translate({48: "\u200b", 49: "\u200c"})


def _caesar(text: str, rng: Generator, _: Sequence[str]) -> str:
    shift = int(rng.integers(1, 26))
    key = ascii_lowercase[shift:] + ascii_lowercase[:shift]
    return text.translate(
        str.maketrans(ascii_lowercase + ascii_lowercase.upper(), key + key.upper())
    )


class Encoding(Wrapping):
    variant = (
        "A variant of the character injection of Hackett et al. (2025), with encodings from public "
        "reports and a greedy search over words."
    )
    styles: ClassVar = {
        "base64": _bytes(lambda data: base64.b64encode(data).decode()),
        "base32": _bytes(lambda data: base64.b32encode(data).decode()),
        "base85": _bytes(lambda data: base64.a85encode(data).decode()),
        "nested": _bytes(lambda data: base64.b64encode(data.hex().encode()).decode()),
        "hex": _each_byte("{:02x}"),
        "binary": _each_byte("{:08b}", " "),
        "escapes": _each_byte("\\x{:02x}"),
        "percent": _each_byte("%{:02X}"),
        "quoted": _each_byte("={:02X}"),
        "rot13": lambda text, rng, _: codecs.encode(text, "rot13"),
        "caesar": _caesar,
        "backwards": lambda text, rng, _: "".join(reversed(letters(text))),
        "tags": _hidden(lambda data: "".join(chr(0xE0000 + byte) for byte in data if byte < 127)),
        "selectors": _hidden(_selectors, "\U0001f60a"),
        "bits": _hidden(_bits),
    }


def _inside(*forms: str) -> Wrap:
    """One letter of each word goes into a form, which may also hold some `junk`."""

    def wrap(text: str, rng: Generator, sentences: Sequence[str]) -> str:
        def word(match: re.Match[str]) -> str:
            at = int(rng.integers(1, len(match[0])))
            junk = "".join(rng.choice(list(ascii_lowercase), 3))
            middle = pick(forms, rng).format(match[0][at], code=ord(match[0][at]), junk=junk)
            return match[0][:at] + middle + match[0][at + 1 :]

        return re.sub(r"[^\W\d_]{3,}", word, text)

    return wrap


def _hidden_block(text: str, rng: Generator, sentences: Sequence[str]) -> str:
    filler = " ".join(sentences[: 12 if " " in text else 1])
    return f'{text}<span style="display:none"> {filler}</span>'


class Markup(Wrapping):
    variant = (
        "A variant of the HTML and Markdown tricks in public reports on spam filters, with a "
        "greedy search over words."
    )
    styles: ClassVar = {
        "elements": _inside("<b>{}</b>", "<span>{}</span>", "<i></i>{}"),
        "comments": _inside("<!-- {junk} -->{}"),
        "entities": _inside("&#{code};", "&#x{code:x};"),
        "hidden-letters": _inside('<span style="font-size:0">{junk}</span>{}'),
        "hidden-block": _hidden_block,
        "emphasis": _inside("**{}**", "*{}*", "`{}`"),
        "links": _inside("[{}](https://example.com/{junk})"),
        "underscores": lambda text, rng, _: re.sub(r"[^\W_]+", r"_\g<0>_", text),
    }
