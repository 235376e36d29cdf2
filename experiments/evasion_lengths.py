"""How the CPU time of a verdict grows from 100,000 to 1,000,000 characters made to be slow."""

import copy
import random
import time
from base64 import b64encode
from collections.abc import Callable
from string import ascii_lowercase

from numpy.random import default_rng

from experiments.evasion_victims import Cell
from treated.attacks.disguises import Encoding

SHORT, LONG = 100_000, 1_000_000


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def _hostile(spam: list[str], ham: list[str]) -> dict[str, Callable[[random.Random], str]]:
    """Each draws one piece of a text. Pieces are random, so that no cache helps."""
    return {
        "Honest messages": lambda rng: rng.choice(ham) + " ",
        "Made-up words": lambda rng: "".join(rng.choices("aeiostnrlé", k=5)) + " ",
        "Spaced letters": lambda rng: rng.choice(ascii_lowercase) + " ",
        "Combining marks on one letter": lambda rng: chr(rng.randrange(0x300, 0x370)),
        "Spam with zero-width spaces": lambda rng: "\u200b".join(rng.choice(spam)) + " ",
        "Nested bidi controls": lambda rng: rng.choice("\u202e\u202d\u2067\u202c\u2069ab"),
        "Nested elements and links": lambda rng: rng.choice(
            ["<b>", "<div hidden>", "[", "](", "*a"]
        ),
        "Words in every shift": lambda rng: (
            Encoding("caesar").apply(rng.choice(ham), default_rng(rng.randrange(99))) + " "
        ),
        "Base64, three times": lambda rng: _base64(_base64(_base64(rng.choice(ham)))) + " ",
        "Dots, at signs and slashes": lambda rng: rng.choice(["a.", "b@", "c/", "w-", "_", ":"]),
    }


def seconds_by_kind(cell: Cell) -> dict[str, list[float]]:
    spam = [each.text for each in cell.caught]
    ham = [each.text for each in cell.splits.test if each.label != cell.protected]
    seconds: dict[str, list[float]] = {}
    for kind, piece in _hostile(spam, ham).items():
        seconds[kind] = []
        for length in (SHORT, LONG):
            rng, text = random.Random(length), ""
            while len(text) < length:
                text += piece(rng)
            guard = copy.deepcopy(cell.guard)  # with empty caches
            guard(["a w4rm upp"])
            start = time.process_time()
            guard([f"ok {text}"[:length]])
            seconds[kind].append(time.process_time() - start)
        print(kind, seconds[kind], flush=True)
    return seconds
