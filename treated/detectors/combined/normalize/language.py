"""The ordinary words of a corpus's languages, from wordfreq's lists (Speer 2022; CC BY-SA 4.0).

A small corpus lacks most words of its language, and they must not pass for misspellings. A bundle
names its lists and holds their digest, so it carries no data under that licence.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from treated.data import lexicons
from treated.detectors.combined.parameters import LexiconParameters
from treated.hashing import text_digest
from treated.privacy import FEWEST_TEXTS

COMMONEST = 300  # words of a language, by which a text is recognised
FEWEST_HITS, HIT_SHARE = 3, 0.25  # of the text's words
SAMPLE, SAMPLED_WORDS = 3_000, 60  # texts, and words of each
TEXT_SHARE, MOST_LANGUAGES = 0.01, 3
SHORTEST_LEMMA = 4  # shorter ones are mostly abbreviations
_IN_WORDNET: dict[str, str] = {}
_NATS_A_BAND = math.log(10) / 100  # a list has a band of words for each centibel of frequency


def languages_of(texts: Sequence[str], words_of: Callable[[str], list[str]]) -> list[str]:
    """The codes of the languages that some of the texts are in, the commonest first."""
    speakers, votes = _languages_by_word(), Counter[str]()
    for text in texts[:SAMPLE]:
        words = set(words_of(text.lower())[:SAMPLED_WORDS])
        hits = Counter(code for word in words for code in speakers.get(word, ()))
        # A neighbouring language shares many words, so the one with more texts wins a tie.
        best = max(sorted(hits), key=lambda code: (hits[code], votes[code]), default="")
        votes[best] += hits[best] >= max(FEWEST_HITS, HIT_SHARE * len(words))
    least = max(FEWEST_TEXTS, TEXT_SHARE * len(texts[:SAMPLE]))
    return [code for code, count in votes.most_common(MOST_LANGUAGES) if count >= least]


class OrdinaryWords(NamedTuple):
    costs: dict[str, float]  # -log P(word), the likeliest first
    common: frozenset[str]  # those that are never taken for misspellings
    digest: str


def ordinary_words(codes: Sequence[str], p: LexiconParameters) -> OrdinaryWords:
    limits = p.highest_ordinary, tuple(p.highest_common), p.short_word, p.further_language
    return _ordinary_words(tuple(codes), *limits)


@lru_cache(maxsize=4)
def _ordinary_words(
    codes: tuple[str, ...], highest: float, common_to: Sequence[float], short: int, further: float
) -> OrdinaryWords:
    bands = [
        (band * _NATS_A_BAND + further * bool(rank), words)
        for rank, code in enumerate(codes)
        for band, words in enumerate(_bands(code, "best"))
    ]
    costs, common = {}, set()
    for cost, words in sorted(bands):
        for word in words if cost <= highest else ():
            if word not in costs and word.replace("'", "").isalpha():
                if cost <= common_to[min(len(word), len(common_to)) - 1]:
                    common.add(word)
                if len(word) > short or word in common:
                    costs[word] = cost
    return OrdinaryWords(costs, frozenset(common), text_digest(" ".join(costs)))


def in_wordnet(ordinary: OrdinaryWords) -> str:
    """For each word, in order, a bit that says whether WordNet has it or its base form.

    By frequency alone, a rare word is like a common misspelling.
    """
    if ordinary.digest not in _IN_WORDNET:
        lemmas, endings = set(lexicons.wordnet().all_lemma_names()), lexicons.wordnet().endings()
        bits = [
            len(word) >= SHORTEST_LEMMA
            and (
                word in lemmas
                or any(
                    word.endswith(old) and word.removesuffix(old) + new in lemmas
                    for old, new in endings
                )
            )
            for word in ordinary.costs
        ]
        _IN_WORDNET[ordinary.digest] = np.packbits(bits).tobytes().hex()
    return _IN_WORDNET[ordinary.digest]


def marked(ordinary: OrdinaryWords, bits: str) -> Iterable[str]:
    return compress(
        ordinary.costs, np.unpackbits(np.frombuffer(bytes.fromhex(bits), np.uint8)).tolist()
    )


@cache
def _languages_by_word() -> dict[str, list[str]]:
    from wordfreq import available_languages

    codes = defaultdict(list)
    for code in sorted(available_languages("small")):
        for word in filter(str.isalpha, islice(chain(*_bands(code, "small")), COMMONEST)):
            codes[word].append(code)
    return dict(codes)


def _bands(code: str, size: str) -> list[list[str]]:
    from wordfreq import available_languages, read_cBpack

    return read_cBpack(available_languages(size)[code])  # its own reader would keep every list
