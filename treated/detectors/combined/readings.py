"""Readings: the other texts that a text may stand for, and the repairs that they give.

The disguise check asks the classifier about each reading in `READINGS` that differs from the text.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from treated.classifiers.base import Floats
from treated.detectors.base import Repair, Suspect
from treated.detectors.combined.analysis import AnalyzedText
from treated.detectors.combined.normalize.edits import (
    GUESSES,
    Rewritten,
    kind_of,
    outside_addresses,
)
from treated.detectors.combined.parameters import Parameters
from treated.text import Edit, apply_edits, cased_like

_LEET_WORD = re.compile(r"(?<![\w@$])(?=[\d@$]{0,3}[^\W\d])[\w@$]+(?:[!|+][\w@$]+)*")


class Reading(NamedTuple):
    rewritten: Rewritten  # such as `text.cleaned.then(edits)`, which keeps the spans as typed
    is_chosen: bool = False  # as the most harmful of many, so that a new label says less


def normalized(text: AnalyzedText) -> Reading | None:
    return Reading(text.normalized)


def cleaned(text: AnalyzedText) -> Reading | None:
    """Without decoding, which may have spoilt a word that the corpus lacks."""
    return Reading(text.cleaned)


def letter_by_letter(text: AnalyzedText) -> Reading | None:
    """For words that the classifier knows and the corpus lacks."""
    if not text.is_decoded:
        return None
    words = _LEET_WORD.finditer(text.cleaned.text)
    edits = (Edit(*m.span(), new) for m in words if (new := _spelt_out(m[0], text)) != m[0])
    return Reading(text.cleaned.then(edits))


def _spelt_out(word: str, text: AnalyzedText) -> str:
    lexicon = text.analyzer.normalizer.lexicon
    if word[0] == "@" and word[1:].isascii() and word[1:2].isalpha():
        return word  # a handle
    if word.lower() in lexicon.counts:
        # Alternating capitals hide a word from a classifier that tells cases apart.
        return word if word[1:].islower() or word.isupper() else word.lower()
    spelt = lexicon.alphabet.by_shape(word)
    if not re.search(rf"\d{{{text.parameters.readings.shortest_number}}}", word):
        spelt = lexicon.without_leet(spelt)
    return spelt if {each for each in spelt if each.isalpha()} <= lexicon.alphabet.own else word


def worst(text: AnalyzedText) -> Reading | None:
    """With each misspelling read as the plausible word that is the most important.

    A correction that loses importance is left out, since it may have spoilt a rare word.
    """
    if not text.is_decoded:
        return None
    normalizer, form, p = text.analyzer.normalizer, text.normalization, text.parameters.readings
    clean, weight, costs = form.cleaned.text, text.importance, normalizer.lexicon.costs
    corrected = {(start, end): word for start, end, word in form.corrections}
    taken, spared = bytearray(len(clean)), bytearray(len(clean))
    for start, end in form.spared:
        spared[start:end] = b"\1" * (end - start)
    edits = []
    for match in normalizer.decoder.misspellings(clean):
        if spared[match.start()] and match.span() not in corrected:
            continue
        candidates = normalizer.lexicon.candidates[match[0]]
        limit = candidates[0][0] + p.plausible
        words = [w for cost, w in candidates if cost < min(limit, costs[w] + p.small_slip)]
        current = corrected.get(match.span(), match[0]).lower().split()
        if words and weight(word := max(words, key=weight)) > max(0, *map(weight, current)):
            edits.append(Edit(*match.span(), cased_like(word, match[0])))
            taken[match.start() : match.end()] = b"\1" * len(match[0])
    edits += [
        Edit(start, end, word)
        for start, end, word in form.corrections
        if not any(taken[start:end]) and weight(word) >= weight(clean[start:end])
    ]
    return Reading(form.cleaned.then(sorted(edits)), is_chosen=True)


# The likeliest first. A bundle stores these names, so give a changed reading a new one.
READINGS: dict[str, Callable[[AnalyzedText], Reading | None]] = {
    "normalized": normalized,
    "cleaned": cleaned,
    "letter by letter": letter_by_letter,
    "worst": worst,
}


def repair_of(text: AnalyzedText, reading: Rewritten, answer: Floats) -> Repair:
    """Without the guesses that do not help the target: most of those only mend a rare word."""
    typed, p = text.typed, text.parameters.readings

    def matters(edit: Edit) -> bool:
        old, new = typed[edit.start : edit.end], edit.replacement
        is_guess = kind_of(old, new, text.parameters) in GUESSES
        return not is_guess or text.gain(old, new) > p.least_repair_gain

    edits: Iterable[Edit] = reading.edits
    if sum(end - start for start, end, _ in edits) <= p.disguised_throughout * len(typed):
        edits = filter(matters, edits)
    edits = Rewritten(typed).then(outside_addresses(typed, edits)).edits
    suspects = tuple(Suspect(typed[start:end], start, end, new) for start, end, new in edits)
    return Repair(
        text.analyzer.classifier.labels[answer.argmax()], apply_edits(typed, edits), suspects
    )


def displaces(read: Repair, other: Repair, parameters: Parameters) -> bool:
    """Whether a reading that changes the label is a better repair than another check's.

    Near the boundary any guess at a rare word can change the label. So a reading that is mostly
    guesses must also cover every word that the other check restores.
    """
    kinds = [kind_of(each.word, each.original or "", parameters) for each in read.suspects]
    if sum(kind in GUESSES for kind in kinds) < parameters.readings.mostly_guesses * len(kinds):
        return True
    changed = {at for each in read.suspects for at in range(each.start, each.end)}
    restored = (range(each.start, each.end) for each in other.suspects if each.original)
    return not any(map(changed.isdisjoint, restored))
