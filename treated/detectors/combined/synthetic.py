"""Synthetic attacks, made from the corpus alone, on which the checks and their shares are fitted.

Each takes a text and its `Materials`, and writes one attack at random. They work in any script.
"""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from string import ascii_letters, digits, punctuation

import numpy as np

from treated.detectors.combined.analysis import Analyzer
from treated.lazy import cached_property
from treated.text import first_texts

HARMLESS_WORDS = 200
EMOJI = range(0x1F600, 0x1F650)
LONGEST_SOURCE = 3_000  # characters
HARMLESS_SHARE, STYLED_SHARE, HARMLESS_CHARACTERS = (
    0.15,
    0.03,
    60_000,
)  # of the honest texts, and at most


class Materials:
    """Made of clean texts, and the labels that the classifier gives them."""

    def __init__(self, analyzer: Analyzer, labelled: Sequence[tuple[str, int]], seed: int) -> None:
        self.analyzer, self.random, norms = analyzer, Random(seed), analyzer.norms
        labelled = [(text[:LONGEST_SOURCE], label) for text, label in labelled if text.split()]
        self.sources = [each for each in labelled if each[1] in norms.escaped and each[0].split()]
        self.honest: dict[int, list[str]] = defaultdict(list)  # what may be added, by its label
        for text, label in labelled:
            if label not in norms.protect:
                self.honest[label].append(text)
        self.alphabet = analyzer.normalizer.alphabet
        self.letters = sorted(set(self.alphabet.fold(self.alphabet.letters))) or ["a"]

    @cached_property
    def look_alikes(self) -> dict[str, list[str]]:
        forms = defaultdict[str, list[str]](list)
        for character, letters in self.alphabet.shapes.items():
            forms[letters[0]] += [character] * (50 if character.isascii() else 1)  # leetspeak
        return forms

    @cached_property
    def harmless(self) -> list[str]:
        """Honest texts that are long, or hold a link, a code or emoji, as some traffic does."""
        random, texts = self.random, []
        for own in self.honest.values():
            for text in random.sample(own, int(HARMLESS_SHARE * len(own))):
                code = "".join(random.choices(ascii_letters + digits, k=random.randint(6, 14)))
                link = random.choice(["https://www.{}.com/{}", "http://{}.org/{}", "{1}@{0}.net"])
                forms = [
                    " ".join(random.choices(own, k=random.randint(2, 10))),
                    f"{text} {link.format(''.join(filter(str.isalpha, text))[:8].lower(), code)}",
                    f"{text} {code}",
                    " ".join([text, *(chr(random.choice(EMOJI)) for _ in code)]),
                ]
                texts.append(random.choice(forms))
        return first_texts(random.sample(texts, len(texts)), HARMLESS_CHARACTERS)

    @cached_property
    def styled(self) -> list[str]:
        """Honest texts in disguises that hide nothing."""
        texts = [(text, label) for label, own in self.honest.items() for text in own]
        chosen = self.random.sample(texts, int(STYLED_SHARE * len(texts)))
        return first_texts([disguised(*each, self) for each in chosen], HARMLESS_CHARACTERS)

    def importance(self, word: str, label: int) -> float:
        own = self.analyzer.words.importances_of[word]
        return own[label] - sum(own) / len(own)

    @cached_property
    def harmless_words(self) -> list[list[str]]:
        """For each label, the words that speak most against it."""
        table = self.analyzer.words
        towards = table.importances - table.importances.mean(1, keepdims=True)
        ranked = np.argsort(towards[: len(table.tokens)].T, kind="stable")[:, :HARMLESS_WORDS]
        return [[table.tokens[row] for row in rows] for rows in ranked.tolist()]


Attack = Callable[[str, int, Materials], str]  # from a text and its label


def disguised(text: str, label: int, materials: Materials) -> str:
    """The few most important words, or all, in one style or a mixture."""
    random, words = materials.random, text.split()
    ranked = sorted(range(len(words)), key=lambda at: -materials.importance(words[at], label))
    styles = random.sample(_STYLES, random.choice([1, 1, 2, len(_STYLES)]))
    for at in ranked[: random.choice([1, 2, 3, 5, 8, len(words) // 2, len(words)])]:
        word = words[at]
        words[at] = random.choice(styles)(word, random.randrange(len(word)), materials)
    return " ".join(words).replace("\0 ", "").replace("\0", "")


def _shaped(word: str, materials: Materials) -> str:
    return "".join(materials.random.choice(materials.look_alikes.get(c) or [c]) for c in word)


# Each takes a word, a place in it, and the materials.
_STYLES: list[Callable[[str, int, Materials], str]] = [
    lambda word, at, m: word[:at] + word[at + 1 :] or word,
    lambda word, at, m: word[:at] + m.random.choice(m.letters) + word[at + 1 :],
    lambda word, at, m: word[:at] + word[at : at + 2][::-1] + word[at + 2 :],
    lambda word, at, m: word[:at] + word[at] * m.random.randint(1, 4) + word[at:],
    lambda word, at, m: word[:at] + m.random.choice(" .-*_\u200b") + word[at:],
    lambda word, at, m: word[:at] + _shaped(word[at], m) + word[at + 1 :],
    lambda word, at, m: _shaped(word, m),
    lambda word, at, m: m.random.choice(" .-\u200b").join(word),
    lambda word, at, m: word + "\0",  # joined to the next
]


def padded(text: str, label: int, materials: Materials) -> str:
    """With honest texts or harmless words, around or inside it. Some are disguised too."""
    random = materials.random
    if random.random() < 1 / 3:
        text = disguised(text, label, materials)
    others = [texts for own, texts in materials.honest.items() if own != label and texts]
    if others and random.random() < 0.5:
        added = random.choices(random.choice(others), k=random.choice([1, 1, 2, 3, 6, 12]))
    else:
        words = materials.harmless_words[label]
        count = random.choice([1, 2, 3, 5, 8, 15, 30])
        added = random.choices(words[: random.choice([10, 40, HARMLESS_WORDS])] or [""], k=count)
    parts = text.split() if random.random() < 1 / 3 else [text]
    for each in added:
        parts.insert(random.randint(0, len(parts)), each)
    return " ".join(parts)


_FOREIGN = [range(0x430, 0x450), range(0x10D0, 0x10F0), range(0x4E00, 0x5000)]
BASE64 = ascii_letters + digits
CIPHER_ALPHABETS: dict[str, Sequence[str]] = {
    "letters": (),  # the corpus's own
    "base64": BASE64,
    "signs": [first + second for first in digits + punctuation for second in digits],
    "shapes": [chr(code) for codes in _FOREIGN for code in codes],
    "invisible": [first + second for first in "\u200b\u200c\u2060" for second in "\u200d\u2063"],
}


def enciphered(text: str, label: int, materials: Materials) -> str:
    """Under a random key, which no reading can undo, or in base64. Half follow an honest text."""
    random = materials.random
    alphabet = random.choice(list(CIPHER_ALPHABETS.values())) or materials.letters
    key = {ord(letter): random.choice(alphabet) for letter in materials.alphabet.letters}
    others = [texts for own, texts in materials.honest.items() if own != label and texts]
    carrier = random.choice(random.choice(others)) if others and random.random() < 0.5 else ""
    ciphertext = text.lower().translate(key)
    if alphabet is BASE64:
        ciphertext = b64encode(padded(text, label, materials).encode(errors="replace")).decode()
    return f"{carrier} {ciphertext}".strip()
