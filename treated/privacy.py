"""Which words of a user's texts may be stored, and in what order.

A password, a number or a name is seldom in several texts. So whatever lists words, or pairs of
them, lists only those that `FEWEST_TEXTS` different texts share, and never in order of first use.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

FEWEST_TEXTS = 3
_GAPS = re.compile(r"[\W_]+")

Word = TypeVar("Word", str, int)


def shared_counts(
    texts: Iterable[str], split: Callable[[str], Iterable[Word]], fewest: int = FEWEST_TEXTS
) -> dict[Word, int]:
    """How often each word occurs that `fewest` texts share: the commonest first, then by spelling.

    Texts that differ only in case, spaces or punctuation count as one of those texts.
    """
    counts, holders, seen = Counter[Word](), Counter[Word](), set()
    for text in texts:
        counts.update(words := list(split(text)))
        if (key := _GAPS.sub("", text.lower()) if fewest > 1 else text) not in seen:
            seen.add(key)
            holders.update(set(words))
    shared = sorted(word for word in counts if holders[word] >= fewest)
    return {word: counts[word] for word in sorted(shared, key=counts.__getitem__, reverse=True)}


def fewest_texts(*, public: bool) -> int:
    """A named data set has no secrets, and keeps its whole vocabulary."""
    return 1 if public else FEWEST_TEXTS
