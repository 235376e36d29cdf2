"""Synonyms, word vectors, stop words and the part-of-speech tagger.

Each is read once a process, and shared: callers must not change what they get.
"""

import json
import zipfile
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treated.data.resources import locate, reading
from treated.errors import UserError

if TYPE_CHECKING:
    from nltk.tag.perceptron import PerceptronTagger

    from treated.data.wordnet_reader import EnglishWordNet

# Petrov, Das and McDonald (2012), for the tags that the tagger can give.
_PENN_TAGS = {
    "ADJ": "JJ JJR JJS",
    "ADP": "IN",
    "ADV": "RB RBR RBS WRB",
    "CONJ": "CC",
    "DET": "DT EX PDT WDT",
    "NOUN": "NN NNP NNPS NNS",
    "NUM": "CD",
    "PRON": "PRP PRP$ WP WP$",
    "PRT": "POS RP TO",
    "VERB": "MD VB VBD VBG VBN VBP VBZ",
    ".": "! # $ '' ( ) , -LRB- -RRB- . : ? ``",
}
_UNIVERSAL_TAGS = {penn: tag for tag, group in _PENN_TAGS.items() for penn in group.split()}


class Vectors(NamedTuple):
    words: list[str]
    vectors: NDArray[np.float32]  # [words, width]


def wordnet() -> "EnglishWordNet":
    return _read_wordnet(locate("wordnet"))


@lru_cache(maxsize=200_000)
def wordnet_synonyms(word: str) -> tuple[str, ...]:
    """The other one-word lemmas of every sense of `word`, in WordNet's order and letter case.

    Inflected forms are looked up by their base form, which is then one of the synonyms.
    """
    lemmas = _first_wordnet().lemma_names_of(word)
    return tuple(name for name in dict.fromkeys(lemmas) if name != word and "_" not in name)


def glove() -> Vectors:
    return _read_vectors(locate("glove"))


def counterfitted_vectors() -> Vectors:
    return _read_vectors(locate("counterfitted-vectors"))


def neighbour_table(name: str) -> dict[str, list[str]]:
    """Each word's neighbours, nearest first, in `counterfitted` or `counterfitted-genetic`."""
    return _read_table(locate(name))


def stop_words(source: str) -> frozenset[str]:
    if source == "nltk":
        return _read_stop_words(locate("stopwords"))
    if source == "sklearn":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return frozenset(ENGLISH_STOP_WORDS)
    raise UserError(f"Unknown stop list {source!r}: choose nltk or sklearn.")


def pos_tagger() -> "PerceptronTagger":
    return _read_tagger(locate("tagger"))


def universal_tag(penn_tag: str) -> str:
    return _UNIVERSAL_TAGS.get(penn_tag, "X")


@cache
def _first_wordnet() -> "EnglishWordNet":
    """Locating the file again would cost more than looking a word up."""
    return wordnet()


@cache
def _read_wordnet(path: Path) -> "EnglishWordNet":
    from treated.data.wordnet_reader import EnglishWordNet

    with reading(path):
        return EnglishWordNet(path)


@cache
def _read_vectors(path: Path) -> Vectors:
    with reading(path), np.load(path, allow_pickle=False) as arrays:
        words, vectors = arrays["words"].tolist(), arrays["vectors"].astype(np.float32)
        if vectors.ndim != 2 or len(vectors) != len(words):
            raise ValueError(f"{len(words)} words, but vectors of shape {vectors.shape}")
    return Vectors(words, vectors)


@cache
def _read_table(path: Path) -> dict[str, list[str]]:
    with reading(path):
        return dict(json.loads(path.read_bytes()))


@cache
def _read_stop_words(path: Path) -> frozenset[str]:
    with reading(path), zipfile.ZipFile(path) as archive:
        return frozenset(archive.read("stopwords/english").decode().split())


@cache
def _read_tagger(path: Path) -> "PerceptronTagger":
    from nltk.tag.perceptron import PerceptronTagger

    package = "averaged_perceptron_tagger_eng"
    with reading(path), zipfile.ZipFile(path) as archive:
        parts = [
            json.loads(archive.read(f"{package}/{package}.{part}.json"))
            for part in ("weights", "tagdict", "classes")
        ]
    return PerceptronTagger.decode_json_obj(parts)


_BLOCK = 256  # rows of the similarity matrix held at once
_SHORTEST = 1e-12  # a zero vector has no direction


class NeighbourSearch:
    """Ranks by Euclidean distance, or by cosine similarity if `cosine`."""

    def __init__(self, vectors: NDArray[np.float32], *, cosine: bool = False) -> None:
        squares = np.einsum("ij,ij->i", vectors, vectors)
        # The y nearest to x has the smallest |y|²/2 - x·y. Among unit vectors, x·y is enough.
        if cosine:
            self._points = vectors / np.maximum(np.sqrt(squares), _SHORTEST)[:, None]
            self._offsets = np.zeros_like(squares)
        else:
            self._points, self._offsets = vectors, squares / 2

    def nearest(self, rows: Sequence[int], count: int, *, own: bool = False) -> NDArray[np.int32]:
        """Each row's neighbours, nearest first: [rows, at most count]. `own` counts itself too."""
        points = self._points
        count = min(count, len(points) if own else len(points) - 1)
        found = np.empty((len(rows), count), dtype=np.int32)
        for start in range(0, len(rows) if count else 0, _BLOCK):
            block = list(rows[start : start + _BLOCK])
            for at, products in enumerate(points[block] @ points.T, start):
                distances = self._offsets - products
                if not own:
                    distances[rows[at]] = np.inf
                near = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])
                found[at] = near[np.argsort(distances[near], kind="stable")[:count]]
        return found
