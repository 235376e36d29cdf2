"""The texts that `combined` learns from: clean, attacked and garbled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from treated.detectors.restoration.originals import Reading
from treated.detectors.restoration.rehearsal import Rehearsal, Rehearsed
from treated.detectors.restoration.survey import Survey
from treated.detectors.restoration.victim import answers
from treated.text import words

Plan = TypeVar("Plan")
_Draft = tuple[Reading, Rehearsed]

MAX_CHARACTERS = 5000  # a longer text is cut
HIDDEN_SHARE = 1 / 3
QUIET_TOLERANCE = 2, 7  # the range of the log probability that a quiet swap may cost
GARBLING_TOLERANCE = 4, 12


class Limit(NamedTuple):
    texts: int
    tokens: int


class Case(NamedTuple):
    survey: Survey
    made: Rehearsed


def clean_cases(rehearsal: Rehearsal, texts: Sequence[str], limit: Limit) -> list[Case]:
    classifier, surveyor = rehearsal.classifier, rehearsal.surveyor
    read, tokens = [], 0
    for text in texts[: limit.texts]:
        read.append(text[: min(classifier.read_length(text), MAX_CHARACTERS)])
        tokens += len(words(read[-1]))
        if tokens >= limit.tokens:
            break
    given = answers(classifier.predict(read))
    made = (Rehearsed(text, [], answer, False) for text, answer in zip(read, given, strict=True))
    return _surveyed(rehearsal, [(surveyor.originals.read(each.text), each) for each in made])


def attacked_cases(rehearsal: Rehearsal, clean: Sequence[Case], limit: Limit) -> list[Case]:
    """Attacks with each source of swaps, and quiet ones with synonyms and random words."""
    plans = [(source, False) for source in (*rehearsal.tables, "typo", "random")]
    plans += [(source, True) for source in (*rehearsal.tables, "random") if source != "glove"]
    drafts: list[_Draft] = []
    for survey, (source, quiet) in _in_turn(clean, plans, limit):
        tolerance = rehearsal.random.uniform(*QUIET_TOLERANCE) if quiet else np.inf
        drafts += _read(rehearsal, rehearsal.attack(survey, source, tolerance), source)
    return _surveyed(rehearsal, drafts)


def garbled_cases(rehearsal: Rehearsal, clean: Sequence[Case], limit: Limit) -> list[Case]:
    drafts: list[_Draft] = []
    for survey, source in _in_turn(clean, [*rehearsal.tables, "typo"], limit):
        made = rehearsal.garble(survey, source, rehearsal.random.uniform(*GARBLING_TOLERANCE))
        if made.starts:
            drafts += _read(rehearsal, [made], source)
    return _surveyed(rehearsal, drafts)


def _in_turn(
    clean: Sequence[Case], plans: Sequence[Plan], limit: Limit
) -> Iterator[tuple[Survey, Plan]]:
    """Every text meets one plan before any meets a second."""
    pairs = (
        (case.survey, plans[(place + turn) % len(plans)])
        for turn in range(len(plans))
        for place, case in enumerate(clean)
    )
    tokens = 0
    for survey, plan in islice(pairs, limit.texts):
        yield survey, plan
        tokens += len(survey.reading.stream)
        if tokens >= limit.tokens:
            return


def _read(rehearsal: Rehearsal, stages: Iterable[Rehearsed], source: str) -> Iterator[_Draft]:
    """Some swaps are seen without the table that they came from, as a stranger's would be."""
    hidden = source in ("wordnet", "counterfitted") and rehearsal.random.random() < HIDDEN_SHARE
    for made in stages:
        reading = rehearsal.surveyor.originals.read(made.text)
        if hidden:
            reading = replace(reading, candidates=reading.candidates.without(source))
        yield reading, made


def _surveyed(rehearsal: Rehearsal, drafts: Sequence[_Draft]) -> list[Case]:
    readings, made = [reading for reading, _ in drafts], [made for _, made in drafts]
    return list(map(Case, rehearsal.surveyor(readings, [each.answer for each in made]), made))
