"""From the odds that each site was changed to the features of the whole text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from treated.detectors.restoration.network import Network
from treated.detectors.restoration.opinions import NGRAMS
from treated.detectors.restoration.originals import Originals
from treated.detectors.restoration.repair import without_overlaps
from treated.detectors.restoration.survey import Survey
from treated.detectors.restoration.victim import class_scores
from treated.models.classifier import Classifier, Floats
from treated.text import Edit, apply_edits

MAX_SUSPECTS = 200
NAMED_ODDS = 1e-3  # a candidate with lower odds is not named as the original
RESTORED_CHANCE = 0.25  # sites above it are put right before the victim is asked again
# A sound weight for each of `Finding.features`, for when there are few rehearsals to learn from.
TEXT_PRIOR = np.array(
    [0, 0, 0, 0.2, 0.2, 0.4, 0.2, 0.2, 0.4, 0.1, 0.1, 0.1, 0.2, 0.3, 0, 0, 0.2, 0, 1.0]
)


class SiteJudges(NamedTuple):
    """Each gives the log-odds that a site was changed."""

    planted: Network  # by an attack, which picks swaps for what they gain
    garbled: Network  # by any swap at all


@dataclass(frozen=True)
class Finding:
    survey: Survey
    planted: Floats
    garbled: Floats

    @classmethod
    def of(cls, survey: Survey, judges: SiteJudges) -> Self:
        return cls(survey, judges.planted(survey.features), judges.garbled(survey.features))

    def undoing(self, originals: Originals, unknown_token: str, chance: float) -> list[Edit]:
        """Edits that put right each site that was changed with more than this chance."""
        reading, odds = self.survey.reading, self.survey.odds
        suspects = np.flatnonzero(_chances(self.planted) > chance)
        edits = []
        for site in suspects[np.argsort(-self.planted[suspects], kind="stable")][:MAX_SUSPECTS]:
            own = np.flatnonzero((reading.candidates.sites == site) & (odds > NAMED_ODDS))
            if len(own):
                edits.append(originals.edit(reading, own[odds[own].argmax()]))
            else:
                start, end = reading.sites.spans[site].tolist()
                edits.append(Edit(start, end, unknown_token))
        return without_overlaps(edits)

    def features(self, restored_scores: Floats) -> Floats:
        """Each rises with suspicion. `restored_scores` are the victim's, for the restored text."""
        survey, answer = self.survey, self.survey.answer
        victim = np.array([answer.scores, restored_scores])
        victim = victim[:, answer.label] - victim[:, survey.rival]
        leads = np.append(survey.leads, victim[0])
        planted, garbled = _chances(self.planted), _chances(self.garbled)
        gains = np.append(planted @ survey.gains, victim[0] - victim[1])
        size = len(planted) + 3
        return np.concatenate(
            [
                np.arcsinh(np.concatenate([-leads, gains - leads, gains])),
                np.sort(np.append(self.planted, [-10, -10, -10]))[-3:].clip(-10, 10),
                [
                    -np.log(answer.margin + 0.05),
                    np.log(planted.sum() + 0.01),
                    -np.log(size),
                    np.log(garbled.sum() / size + 0.003),
                    np.logaddexp(0, self.garbled).sum() / np.sqrt(size),
                    np.arcsinh(garbled @ survey.gains[:, NGRAMS]),
                    np.arcsinh(survey.proofread[survey.rival] - survey.proofread[answer.label]),
                ],
            ]
        )


def _chances(log_odds: Floats) -> Floats:
    return (1 + np.tanh(log_odds / 2)) / 2


def text_features(
    findings: Sequence[Finding], classifier: Classifier, originals: Originals
) -> Floats:
    """[texts, features]. The victim reads each text that has suspects once more, restored."""
    restored = {
        row: apply_edits(finding.survey.reading.text, edits)
        for row, finding in enumerate(findings)
        if (edits := finding.undoing(originals, classifier.unknown_token, RESTORED_CHANCE))
    }
    scores = np.array([finding.survey.answer.scores for finding in findings])
    if restored:
        scores[list(restored)] = class_scores(classifier.predict(list(restored.values())))
    return np.array(list(map(Finding.features, findings, scores)))
