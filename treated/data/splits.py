"""Seeded, stratified samples and splits.

The order of texts follows from a hash of the seed and the text, so it does not depend on the order
of a file's rows or on the version of any library.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from treated.data.examples import Example
from treated.hashing import text_digest


def sample(examples: Sequence[Example], size: int | None, seed: int | str) -> list[Example]:
    """`size` examples (all, if there are fewer or `size` is None) in their classes' proportions.

    A smaller sample is a prefix of a larger one.
    """
    shuffled = sorted(examples, key=lambda example: (_lot(example.text, seed), example.id))
    totals = Counter(example.label for example in shuffled)
    seen: Counter[int] = Counter()

    def place_in_class(example: Example) -> float:
        seen[example.label] += 1
        return (seen[example.label] - 0.5) / totals[example.label]

    return sorted(shuffled, key=place_in_class)[:size]


def distinct(examples: Iterable[Example]) -> list[Example]:
    """The first example of each text."""
    first: dict[str, Example] = {}
    for example in examples:
        first.setdefault(same_text_key(example), example)
    return list(first.values())


def repeats_in_sample(examples: Sequence[Example], size: int) -> tuple[Example, ...]:
    """The copies of much-repeated texts that would come with `size` distinct ones."""
    copies, texts = Counter(map(same_text_key, examples)), distinct(examples)
    return tuple(
        example
        for example in sorted(texts, key=same_text_key)
        for _ in range(round((copies[same_text_key(example)] - 1) * size / len(texts)))
    )


def without_texts_of(examples: Iterable[Example], others: Iterable[Example]) -> list[Example]:
    taken = set(map(same_text_key, others))
    return [example for example in examples if same_text_key(example) not in taken]


def one_of_each_class(examples: Iterable[Example]) -> list[Example]:
    return list({example.label: example for example in examples}.values())


def same_text_key(example: Example) -> str:
    """Texts count as the same if they differ only in letter case or in spaces at their ends."""
    return example.text.strip().lower()


def _lot(text: str, seed: int | str) -> str:
    return text_digest(f"{seed} {text}")
