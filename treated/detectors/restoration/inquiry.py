"""Puts the most suspicious sites of a text to the victim, and sums up the answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.survey import Survey
from treated.detectors.restoration.victim import class_scores, lead
from treated.models.classifier import Classifier, Floats, Prediction, margins
from treated.text import Edit

MASK_ODDS = 1e-3  # of the original that no lexicon names, which the unknown token stands for


class Budget(NamedTuple):
    sites: int  # each costs one query, with its word masked
    candidates: int


@dataclass(frozen=True)
class Inquiry:
    survey: Survey
    answer: Prediction  # for the text as it is
    sites: Ints  # those that were asked about
    features: Floats  # [sites, features]
    edits: list[Edit]  # the likeliest way to put each right
    shifts: Floats  # in the victim's class scores, were each put right: [sites, classes]


def inquire(
    classifier: Classifier,
    originals: Originals,
    survey: Survey,
    answer: Prediction,
    suspicion: Floats,
    budget: Budget,
) -> Inquiry:
    reading, label = survey.reading, survey.label
    sites = np.argsort(-suspicion, kind="stable")[: budget.sites]
    places = np.full(len(suspicion), -1)
    places[sites] = np.arange(len(sites))
    totals = np.bincount(reading.sites, survey.odds, len(suspicion)) + MASK_ODDS
    shares = survey.odds / totals[reading.sites]
    open_ = np.flatnonzero((places[reading.sites] >= 0) & (shares > 0.02))
    worth = np.log(shares[open_]) + np.minimum(suspicion[reading.sites[open_]], 0)
    chosen = open_[np.argsort(-worth, kind="stable")[: budget.candidates]]

    edits = [Edit(*span, classifier.unknown_token) for span in reading.spans[sites].tolist()]
    edits += originals.edits(reading, chosen)
    owners = np.concatenate([np.arange(len(sites)), places[reading.sites[chosen]]])
    odds = np.concatenate([np.full(len(sites), MASK_ODDS), survey.odds[chosen]])
    before = class_scores(answer)
    after = class_scores(classifier.predict_edits(reading.text, edits)) if edits else before[:0]
    gains = lead(before, label) - lead(after, label)

    weights = odds * np.exp(gains)
    plain, weighted = (np.bincount(owners, values, len(sites)) for values in (odds, weights))
    shifts = np.zeros((len(sites), before.shape[1]))
    np.add.at(shifts, owners, (weights / weighted[owners])[:, None] * (after - before))
    order = np.lexsort((-weights, owners))
    best = order[np.searchsorted(owners[order], np.arange(len(sites)))]
    found = np.column_stack(
        [
            gains[: len(sites)],
            gains[best],
            np.log(weighted / plain),
            np.bincount(owners, odds * gains, len(sites)) / plain,
        ]
    )
    features = np.column_stack(
        [
            survey.features[sites],
            suspicion[sites],
            np.log(weighted),
            np.arcsinh(4 * found),
            np.arcsinh(4 * np.abs(found[:, :2])),
        ]
    )
    return Inquiry(survey, answer, sites, features, [edits[row] for row in best], shifts)


def restored_scores(inquiry: Inquiry, chances: Floats) -> Floats:
    """The victim's class scores and the opinions', expected with the sites put right."""
    survey = inquiry.survey
    victim = class_scores(inquiry.answer) + chances @ inquiry.shifts
    opinions = survey.opinions + np.tensordot(chances, survey.shifts[inquiry.sites], 1)
    return np.concatenate([victim, opinions])


def summarise(inquiry: Inquiry, log_odds: Floats) -> Floats:
    """The features of the whole text, given the log-odds that each site was edited."""
    survey, answer = inquiry.survey, inquiry.answer
    label = survey.label
    chances = 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))
    given = lead(np.concatenate([class_scores(answer), survey.opinions]), label)
    restored = lead(restored_scores(inquiry, chances), label)
    margin = margins(answer.probabilities, np.array([label]))[0]
    top = np.sort(np.append(log_odds, [-10, -10, -10]))[-3:]
    return np.concatenate(
        [
            np.arcsinh(given),
            np.arcsinh(restored),
            np.arcsinh(given - restored),
            top,
            [
                np.log(min(margin, 30) + 0.05),
                np.log(chances.sum() + 0.01),
                np.log(len(survey.reading.stream)),
            ],
        ]
    )
