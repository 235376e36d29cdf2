"""Tokens with their character spans, and edits to a text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

UNKNOWN = "[UNK]"

# No token crosses white space, so an edit changes only the tokens of the chunks that it touches.
# The first two branches drop HTML line breaks; the group is the token.
_TOKEN = re.compile(
    r"<br\b/?>?|/>|(\[unk\]|[^\W_]+(?:'t\b)?|'(?:s|re|ve|ll|d|m)\b|\S)", re.IGNORECASE
)


class Token(NamedTuple):
    """A lower-cased word or punctuation mark, found at `text[start:end]`."""

    word: str
    start: int
    end: int


class Edit(NamedTuple):
    """Put `replacement` in place of `text[start:end]`."""

    start: int
    end: int
    replacement: str

    def apply(self, text: str) -> str:
        return text[: self.start] + self.replacement + text[self.end :]


def words(text: str) -> list[str]:
    return [word.lower() for word in _TOKEN.findall(text) if word]


def tokens(text: str) -> Iterator[Token]:
    """The same words as `words`, with their spans; lazy, so a long text need not be read whole."""
    for match in _TOKEN.finditer(text):
        if word := match[1]:
            yield Token(word.lower(), *match.span())


def token_columns(text: str) -> tuple[list[str], list[int], list[int]]:
    """The words, starts and ends of all `tokens`, without an object for each."""
    found = [match for match in _TOKEN.finditer(text) if match[1]]
    starts, ends = list(map(re.Match.start, found)), list(map(re.Match.end, found))
    return [match[1].lower() for match in found], starts, ends


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that do not overlap, all given in the positions of `text`."""
    for edit in sorted(edits, reverse=True):
        text = edit.apply(text)
    return text
