"""What the checks learn from clean texts, within a budget of classifier queries."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treated.detectors.base import FitData
from treated.detectors.checks.cases import SCREENS, USUAL_MARGIN, Case
from treated.detectors.checks.disguise import honest_rates
from treated.detectors.checks.knowledge import Knowledge, Norms
from treated.detectors.checks.parts import split_words
from treated.detectors.checks.words import WordTable, log_probabilities
from treated.detectors.plain.reader import PlainReader
from treated.models.classifier import Classifier

# Budgets, in characters.
MOST_READ = 5_000_000
MOST_LABELLED_CHEAPLY, MOST_LABELLED = MOST_READ, 500_000
MOST_SCORED_CHEAPLY, MOST_SCORED = 1_000_000, 150_000

MOST_SPARED, SPARE_ONE_IN = 1000, 5  # corpus texts, where there are no validation texts
NARROWEST, WIDEST = 8, 128  # words in a window
PASSING, FEWEST_SCREENED = 0.025, 50  # the share of honest texts that pass a screen, given so many
HIGHEST_ODDNESS_FLOOR = 0.15  # two thirds of a window's words exceed it at any margin
FEWEST_PROTECTED = 10  # corpus texts

_log = logging.getLogger(__name__)


def learn(classifier: Classifier, data: FitData) -> tuple[Knowledge, list[str]]:
    """The checks' knowledge, and honest texts that its tables have not seen."""
    corpus, labels = labelled_corpus(classifier, data)
    if data.protect and (count := sum(map(labels.count, data.protect))) < FEWEST_PROTECTED:
        _log.warning(
            "Warning: the detector has few texts of the protected labels to learn from (%d), so it "
            "will stop less padding and prove little. Give a corpus with texts of every label.",
            count,
        )
    reader = PlainReader.fit(corpus, data.fewest_texts)
    words = WordTable.fit(classifier, corpus, labels, data.fewest_texts)
    texts, given, margin_unit = validation_texts(classifier, data)
    honest = [text for text, label in zip(texts, given, strict=True) if label not in data.protect]
    honest = honest or texts
    flaggable = set(honest)
    width = window_width(classifier, corpus, labels, data.protect)
    rates = honest_rates(
        map(reader.read, _head(own, MOST_SCORED // 2))
        for own in (honest, [text for text in texts if text not in flaggable])
        if own
    )
    norms = Norms(list(map(int, data.protect)), margin_unit, width, rates)
    knowledge = Knowledge(classifier, reader, words, norms)
    return replace(knowledge, norms=replace(norms, floors=_floors(knowledge, honest))), honest


def _floors(knowledge: Knowledge, honest: Sequence[str]) -> dict[str, float]:
    """Without `protect` these checks have small shares, and can only flag extreme texts anyway."""
    if knowledge.norms.protect or len(honest) < FEWEST_SCREENED:
        return {}
    answers = knowledge.classifier(honest)
    floors: dict[str, float] = {}
    for screen in SCREENS:  # oddness comes first, since it settles which reading the others see
        screening = replace(knowledge, norms=replace(knowledge.norms, floors=floors))
        cases = (Case(screening, *case) for case in zip(honest, answers, strict=True))
        floors[screen] = float(np.quantile([getattr(case, screen) for case in cases], 1 - PASSING))
        floors["oddness"] = min(floors["oddness"], HIGHEST_ODDNESS_FLOOR)
    return floors


def with_validation(data: FitData) -> FitData:
    """A reader finds nothing odd in its own corpus, so some texts must be new to it."""
    if data.validation or len(data.corpus) < 2:
        return data
    rows = np.random.default_rng(data.seed).permutation(len(data.corpus))
    spared, kept = np.split(rows, [min(len(rows) // SPARE_ONE_IN + 1, MOST_SPARED)])
    labels = data.corpus_labels
    return replace(
        data,
        validation=[data.corpus[row] for row in spared],
        corpus=[data.corpus[row] for row in kept],
        corpus_labels=None if labels is None else [labels[row] for row in kept],
    )


def labelled_corpus(classifier: Classifier, data: FitData) -> tuple[list[str], list[int]]:
    """Shuffled texts, and the labels of the first ones: the classifier's, if none are given."""
    rows = np.random.default_rng(data.seed).permutation(len(data.corpus))
    texts = _head([data.corpus[row] for row in rows], MOST_READ)
    if data.corpus_labels is not None:
        return texts, [int(data.corpus_labels[row]) for row in rows[: len(texts)]]
    asked = _head(texts, MOST_LABELLED_CHEAPLY if classifier.cheap_queries else MOST_LABELLED)
    return texts, classifier(asked).argmax(1).tolist()


def validation_texts(classifier: Classifier, data: FitData) -> tuple[list[str], list[int], float]:
    """Some validation texts, the classifier's labels for them, and the unit of its margins."""
    rows = np.random.default_rng(data.seed).permutation(len(data.validation))
    budget = MOST_SCORED_CHEAPLY if classifier.cheap_queries else MOST_SCORED
    texts = _head([data.validation[row] for row in rows], budget)
    probabilities = classifier(texts)
    ranked = np.sort(log_probabilities(probabilities), axis=1)
    unit = max(float(np.median(ranked[:, -1] - ranked[:, -2])) / USUAL_MARGIN, 1e-3)
    return texts, probabilities.argmax(1).tolist(), unit


def window_width(
    classifier: Classifier, corpus: Sequence[str], labels: Sequence[int], protect: Sequence[int]
) -> int:
    """The words of a usual protected text, but no more than the classifier reads."""
    protected = [text for text, label in zip(corpus, labels, strict=False) if label in protect]
    texts = (protected or corpus)[:MOST_SPARED]
    width = int(np.clip(np.median([len(split_words(text)) for text in texts]), NARROWEST, WIDEST))
    sample = " ".join(split_words(" ".join(texts[:WIDEST]))[: 2 * WIDEST])
    if classifier.truncates(sample):
        width = min(width, max(len(split_words(classifier.read_part(sample))) * 3 // 4, 1))
    return width


def _head(texts: Sequence[str], characters: int) -> list[str]:
    """The first texts, up to the one that reaches this many characters."""
    totals = np.cumsum([len(text) for text in texts])
    return [text[:characters] for text in texts[: int(np.searchsorted(totals, characters)) + 1]]
