"""Fits the parts of `combined` from clean texts, within a budget of victim queries."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from treated.detectors.base import FitData
from treated.detectors.restoration.cases import (
    Case,
    Limit,
    attacked_cases,
    clean_cases,
    garbled_cases,
)
from treated.detectors.restoration.context import ContextModel
from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.finding import TEXT_PRIOR, Finding, SiteJudges, text_features
from treated.detectors.restoration.network import Network
from treated.detectors.restoration.opinions import Opinions
from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.rehearsal import Rehearsal
from treated.detectors.restoration.survey import TOTAL_ODDS, Surveyor, unit_vectors
from treated.errors import UserError
from treated.models.classifier import Classifier

if TYPE_CHECKING:
    from treated.detectors.restoration.proofreader import Proofreader

GARBLED_WEIGHT = 0.3


class Effort(NamedTuple):
    labelled: int  # tokens of the corpus that the victim labels, where it has no labels
    clean: Limit
    attacked: Limit
    garbled: Limit


FAST = Effort(3_000_000, Limit(1000, 200_000), Limit(1500, 150_000), Limit(800, 70_000))
SLOW = Effort(100_000, Limit(500, 20_000), Limit(300, 10_000), Limit(300, 10_000))


def learn(classifier: Classifier, data: FitData) -> tuple[Surveyor, SiteJudges, Network]:
    """The surveyor, the judges of sites and the judge of whole texts."""
    random = np.random.default_rng(data.seed)
    effort = FAST if classifier.cheap_queries else SLOW
    order = random.permutation(len(data.corpus))
    held_out = [data.validation[row] for row in random.permutation(len(data.validation))]
    if not held_out:  # the language model would find its own texts too likely to learn from
        spared, order = np.split(order, [min(len(order) // 5 + 1, effort.clean.texts)])
        held_out = [data.corpus[row] for row in spared]
    texts = [data.corpus[row] for row in order]
    if not texts:
        raise UserError("The combined detector needs a corpus of clean texts to learn from.")

    if data.proofreader is not None:  # refuse a bad one before the long work
        from treated.detectors.restoration.proofreader import open_masked_model

        open_masked_model(data.proofreader)

    corpus = labelled = Corpus.encode(texts)
    if data.corpus_labels is None:
        labelled = corpus.head(effort.labelled)
        labels = classifier(texts[: labelled.text_count]).argmax(1)
    else:
        labels = np.array(data.corpus_labels, dtype=np.int64)[order[: corpus.text_count]]
    originals, tables = Originals.fit(corpus, data.lexicons)
    vectors = unit_vectors(originals, data.lexicons)
    surveyor = Surveyor(
        originals,
        ContextModel.fit(corpus.novel_stream, vectors, originals.model.log_unigram, data.seed),
        Opinions.fit(labelled, labels, len(classifier.labels), vectors),
        _proofreader(data.proofreader, classifier, texts[: len(labels)], labels),
    )

    rehearsal = Rehearsal(classifier, surveyor, tables, random)
    clean = clean_cases(rehearsal, held_out, effort.clean)
    attacked = attacked_cases(rehearsal, clean, effort.attacked)
    garbled = garbled_cases(rehearsal, clean, effort.garbled)
    judges = SiteJudges(*(_site_judge(clean + kind, data.seed) for kind in (attacked, garbled)))
    return surveyor, judges, _text_judge(rehearsal, judges, clean, attacked, garbled, data.seed)


def _proofreader(
    source: str | None, classifier: Classifier, texts: Sequence[str], labels: Ints
) -> "Proofreader | None":
    if source is None:
        return None
    from treated.detectors.restoration.proofreader import Proofreader  # slow to import

    device = classifier.spare_device or classifier.device
    return Proofreader.fit(source, texts, labels, len(classifier.labels), device)


def _text_judge(
    rehearsal: Rehearsal,
    judges: SiteJudges,
    clean: list[Case],
    attacked: list[Case],
    garbled: list[Case],
    seed: int,
) -> Network:
    fooled = [case for case in attacked if case.made.fooled]
    findings = [Finding.of(case.survey, judges) for case in clean + fooled + garbled]
    weights = [*map(_chance_right, clean), *[1] * len(fooled), *[GARBLED_WEIGHT] * len(garbled)]
    return Network.fit(
        text_features(findings, rehearsal.classifier, rehearsal.surveyor.originals),
        np.arange(len(findings)) >= len(clean),
        np.array(weights),
        prior=TEXT_PRIOR,
        width=8,
        decay=1.5,
        rising=True,
        seed=seed,
    )


def _site_judge(cases: Sequence[Case], seed: int) -> Network:
    features = np.concatenate([case.survey.features for case in cases])
    changed = np.concatenate(
        [np.isin(survey.reading.sites.spans[:, 0], made.starts) for survey, made in cases]
    )
    prior = 0.5 * (np.arange(features.shape[1]) == TOTAL_ODDS)
    weights = np.ones(len(changed))
    return Network.fit(
        features, changed, weights, prior=prior, width=24, decay=5, rising=False, seed=seed
    )


def _chance_right(clean: Case) -> float:
    """A clean text's weight: flagging it costs little if the victim gets it wrong anyway."""
    return (1 + np.tanh((clean.survey.answer.margin + clean.survey.leads.mean()) / 3)) / 2
