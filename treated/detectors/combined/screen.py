"""The cascade's first stage: which texts may leave before they are decoded, and which are too odd.

    doubt = the strength of the keywords + a price for each odd word, sign and cleaned stretch

A disguise that takes a keyword out of sight leaves something odd in its place, and no added word
lowers either term. So the way past this stage is to say nothing that the other checks could find.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Self

import numpy as np

from treated.detectors.combined.analysis import AnalyzedText
from treated.detectors.combined.check import FEWEST_SCREENED, CheckData

DOUBTED, DOUBTED_A_FLAG = 0.03, 3  # of honest texts: at least this share, and this multiple of fpr
MOST_DOUBTED = 0.15  # with more, the stage saves too little for what it risks
FEWEST_ATTACKS, WEAKEST, SAFETY = 100, 0.05, 0.75  # the floor is so far below the weakest attacks
ODD_HEADROOM = 2  # times the share of odd letters in honest texts


@dataclass(frozen=True)
class Screen:
    floor: float | None = None  # a text with no more doubt leaves; with None, all go on
    odd_word: float = 0.5
    odd_letter: float = 0.1
    fragment: float = 0.3  # a number, or a short word that only the corpus uses
    sign: float = 0.2
    edit: float = 1.0
    silent_score: float = -20.0  # of a text that leaves, in a guard with no proof
    # The budget: decoding is dear, so a text with more letters in odd words is flagged unread.
    free_odd_letters: int = 5_000
    most_odd_share: float = 0.5  # of its length, beyond those

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        """The floor is set by attacks. Where one word is an attack, as in abuse, there is none."""
        honest = fitting.analyzed(fitting.honest)
        odd = sum(_odd_letters(text) for text in honest) / (sum(map(len, fitting.honest)) + 1)
        screen = cls(most_odd_share=max(cls.most_odd_share, ODD_HEADROOM * odd))
        attacks = [text for own in fitting.attacks.values() for text in own]
        enough = len(honest) >= FEWEST_SCREENED and len(attacks) >= FEWEST_ATTACKS
        if not (enough and fitting.analyzer.is_one_sided):
            return screen
        usual = screen._doubts(honest)
        doubted = min(max(DOUBTED, DOUBTED_A_FLAG * fitting.data.fpr), 1)
        weakest = np.quantile(screen._doubts(fitting.analyzed(attacks)), WEAKEST)
        floor = float(min(np.quantile(usual, 1 - doubted), SAFETY * weakest))
        return replace(screen, floor=floor) if (usual > floor).mean() <= MOST_DOUBTED else screen

    def _doubts(self, texts: Sequence[AnalyzedText]) -> np.ndarray:
        return np.array([self.doubt(text) for text in texts if text.targets] or [0.0])

    def is_plain(self, text: AnalyzedText) -> bool:
        return not text.targets or (self.floor is not None and self.doubt(text) <= self.floor)

    def is_over_budget(self, text: AnalyzedText) -> bool:
        if not text.targets or len(text.typed) <= self.free_odd_letters:
            return False
        most = self.free_odd_letters + self.most_odd_share * len(text.cleaned.text)
        return _odd_letters(text) > most

    def doubt(self, text: AnalyzedText) -> float:
        """It is higher near the classifier's boundary, where a small change is enough."""
        lexicon, (cleaned, edits) = text.analyzer.normalizer.lexicon, text.cleaned
        words, common = lexicon.alphabet.words(cleaned.lower()), lexicon.common
        doubt = max(text.margin + text.parameters.analysis.usual_margin, 0)
        for word in [word for word in words if word not in lexicon.ordinary.common]:
            if word.isdigit() or word in common:
                doubt += self.fragment * (len(word) <= lexicon.parameters.short_word)
            else:
                doubt += self.odd_word + self.odd_letter * len(word)
        doubt += self.sign * lexicon.alphabet.sign_count(cleaned)
        for start, end, _ in edits:
            doubt += self.edit + self.odd_letter * (end - start)
        split = list(filter(lexicon.counts.__contains__, map(add, words, words[1:])))
        if edits or split:
            return doubt + text.strength_of(text.typed, cleaned, *split)
        return doubt + text.typed_strength


def _odd_letters(text: AnalyzedText) -> int:
    lexicon = text.analyzer.normalizer.lexicon
    words = lexicon.alphabet.words(text.cleaned.text.lower())
    return sum(len(word) for word in words if word not in lexicon.common and not word.isdigit())
