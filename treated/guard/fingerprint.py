"""A classifier's answers on probe texts, by which a bundle knows it again."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from treated.errors import UserError, option
from treated.guard.probes import GENERAL_PROBES
from treated.models.classifier import Classifier
from treated.models.function import is_scikit_learn

log = logging.getLogger(__name__)

# A probe's difference is the largest change in one of its probabilities.
SAME = 0.001  # another machine or batch size stays below this on every probe
HALF_PRECISION_MEAN, HALF_PRECISION_LARGEST = 0.005, 0.05


class Fingerprint(NamedTuple):
    probes: list[str]  # made from the user's words; the general ones follow them
    general_probes: list[str]
    answers: list[list[float]]

    @classmethod
    def take(cls, classifier: Classifier, probes: Sequence[str]) -> Self | None:
        """None if the classifier cannot answer made-up texts, as a table of answers cannot."""
        try:
            answers = classifier([*probes, *GENERAL_PROBES])
        except Exception as error:  # the user's function may raise anything
            log.warning(
                "The classifier failed on the probe texts (%r), so the saved guard will not "
                "notice if it is given another one.",
                error,
            )
            return None
        if np.ptp(answers, axis=0).max() <= SAME:
            log.warning(
                "The classifier gives one answer to every probe text, so the saved guard may not "
                "notice if it is given another one. Pass texts that it knows: "
                "Guard(detector, threshold, probe_texts=clean_texts)."
            )
        return cls(list(probes), list(GENERAL_PROBES), answers.round(6).tolist())

    def check(self, classifier: Classifier, folder: Path) -> None:
        answers = classifier([*self.probes, *self.general_probes])
        differences = np.abs(answers - self.answers).max(1)
        if differences.max() <= SAME:
            return
        found = (
            f"its probabilities on {len(differences)} probe texts differ by "
            f"{differences.mean():.2g} on average, and by up to {differences.max():.2g}"
        )
        could_be_rounding = (
            differences.mean() <= HALF_PRECISION_MEAN
            and differences.max() <= HALF_PRECISION_LARGEST
            and not is_scikit_learn(classifier)  # which has no half precision
        )
        if not could_be_rounding:
            raise UserError(
                f"This is not the classifier that the guard in {folder} was calibrated on: "
                f"{found}. The threshold holds for that one alone. Give the original, or calibrate "
                "a new guard. To go on without the bound on false alarms, pass "
                f"{option(python='allow_other_classifier=True', flag='--allow-other-classifier')}."
            )
        log.warning(
            "The classifier is not quite the one that the guard in %s was calibrated on: %s. Half "
            "precision does that. If the model was retrained, calibrate a new guard.",
            folder,
            found,
        )
