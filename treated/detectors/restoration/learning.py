"""Fits the parts of `combined` from clean texts, within a budget of victim queries."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from treated.detectors.base import FitData
from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.finding import TEXT_PRIOR, Finding, text_features
from treated.detectors.restoration.network import Network
from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.rehearsal import Rehearsal, Rehearsed
from treated.detectors.restoration.survey import TOTAL_ODDS, Survey, Surveyor
from treated.detectors.restoration.victim import has_fast_edits
from treated.models.classifier import Classifier
from treated.text import words

MAX_CHARACTERS = 5000  # a longer text is cut, for rehearsals
MAX_CLEAN_TEXTS = 1000
HIDDEN_SHARE = 1 / 3
QUIET_TOLERANCE = 2, 7


class Effort(NamedTuple):
    """Limits, in tokens of text."""

    labelled: int  # corpus texts that the victim labels, where they have no labels
    clean: int  # texts that show the judges what no attack looks like
    attacked: int
    attacks: int  # a limit in number as well


FAST = Effort(labelled=3_000_000, clean=200_000, attacked=150_000, attacks=1500)
SLOW = Effort(labelled=100_000, clean=20_000, attacked=10_000, attacks=300)


class Case(NamedTuple):
    survey: Survey
    rehearsed: Rehearsed


def learn(classifier: Classifier, data: FitData) -> tuple[Surveyor, Network, Network]:
    """The surveyor, the judge of sites and the judge of whole texts."""
    random = np.random.default_rng(data.seed)
    effort = FAST if has_fast_edits(classifier) else SLOW
    order = random.permutation(len(data.corpus))
    held_out = [data.validation[row] for row in random.permutation(len(data.validation))]
    if not held_out:  # the language model would find its own texts too likely to learn from
        spared, order = np.split(order, [min(len(order) // 5, 1000)])
        held_out = [data.corpus[row] for row in spared]
    texts = [data.corpus[row] for row in order]

    corpus = labelled = Corpus.encode(texts)
    if data.corpus_labels is None:
        labelled = corpus.head(effort.labelled)
        labels = classifier(texts[: labelled.text_count]).argmax(1)
    else:
        labels = np.array(data.corpus_labels, dtype=np.int64)[order[: corpus.text_count]]
    originals, tables = Originals.fit(corpus, data.lexicons)
    surveyor = Surveyor.fit(
        originals, corpus, labelled, labels, len(classifier.labels), "glove" in tables, data.seed
    )

    read = [text[: classifier.read_length(text)][:MAX_CHARACTERS] for text in held_out]
    read = list(_within(read, effort.clean))
    clean = surveyor.survey_all(read, classifier.predict(read))
    cases = [
        Case(survey, Rehearsed(survey.reading.text, [], survey.answer, False)) for survey in clean
    ]
    cases += _rehearse(Rehearsal(classifier, surveyor, tables, random), clean, effort)
    site_judge = _fit_site_judge(cases, data.seed)
    return surveyor, site_judge, _fit_text_judge(cases, classifier, surveyor, site_judge, data.seed)


def _within(texts: Sequence[str], tokens: int) -> Iterator[str]:
    for text in texts[:MAX_CLEAN_TEXTS]:
        if tokens <= 0:
            return
        tokens -= len(words(text))
        yield text


def _rehearse(rehearsal: Rehearsal, clean: Sequence[Survey], effort: Effort) -> Iterator[Case]:
    """Attack the texts in turn, with each source of swaps, both freely and quietly."""
    synonyms = [name for name in rehearsal.tables if name != "glove"]
    plans = [(source, False) for source in (*rehearsal.tables, "typo")]
    plans += [(source, True) for source in synonyms]
    rounds = (
        (survey, plans[(place + turn) % len(plans)])
        for turn in range(len(plans))
        for place, survey in enumerate(clean)
    )
    random, surveyor, tokens = rehearsal.random, rehearsal.surveyor, effort.attacked
    for survey, (source, quiet) in islice(rounds, effort.attacks):
        if tokens <= 0:
            return
        tokens -= len(survey.reading.stream)
        tolerance = random.uniform(*QUIET_TOLERANCE) if quiet else np.inf
        # Some attacks are seen without the table that they came from, as a stranger's would be.
        hidden = source in synonyms and random.random() < HIDDEN_SHARE
        for rehearsed in rehearsal.attack(survey, source, tolerance):
            reading = surveyor.originals.read(rehearsed.text)
            if hidden:
                reading = replace(reading, candidates=reading.candidates.without(source))
            yield Case(surveyor.survey(reading, rehearsed.answer), rehearsed)


def _fit_site_judge(cases: Sequence[Case], seed: int) -> Network:
    features = np.concatenate([case.survey.features for case in cases])
    changed = np.concatenate(
        [np.isin(survey.reading.sites.spans[:, 0], made.starts) for survey, made in cases]
    )
    prior = 0.5 * (np.arange(features.shape[1]) == TOTAL_ODDS)
    return Network.fit(
        features, changed, np.ones(len(changed)), prior=prior, width=24, rising=False, seed=seed
    )


def _fit_text_judge(
    cases: Sequence[Case],
    classifier: Classifier,
    surveyor: Surveyor,
    site_judge: Network,
    seed: int,
) -> Network:
    cases = [case for case in cases if case.rehearsed.fooled or not case.rehearsed.starts]
    findings = [Finding.of(case.survey, site_judge) for case in cases]
    features = text_features(findings, classifier, surveyor.originals)
    fooled = np.array([case.rehearsed.fooled for case in cases])
    # Flagging a clean text costs little if the victim gets it wrong anyway, so each counts by
    # the chance that the victim is right.
    right = [(1 + np.tanh((s.answer.margin + s.leads.mean()) / 3)) / 2 for s, _ in cases]
    weights = np.where(fooled, 1, right)
    return Network.fit(features, fooled, weights, prior=TEXT_PRIOR, width=8, rising=True, seed=seed)
