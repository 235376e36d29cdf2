"""From a detector's lower bounds to the one number that a threshold must stay below."""

from collections.abc import Sequence

import numpy as np

from treated.data.examples import Label
from treated.detectors.base import Detector, Proof
from treated.detectors.registry import detector_name, proof_of
from treated.errors import UserError
from treated.models.classifier import Floats


def required_proof(detector: Detector) -> Proof:
    if proof := proof_of(detector):
        return proof
    variant = f" ({detector.variant})" if detector.variant else ""
    raise UserError(
        f"This guard's detector, {detector_name(detector)}{variant}, has no proof, so it certifies "
        "nothing. Calibrate a new guard with the detector combined or certified, and with changes "
        "to cover, such as certify=['wordnet']."
    )


def proved_scores(
    least_scores: Floats, given: Sequence[Label], labels: Sequence[Label], protect: Sequence[Label]
) -> Floats:
    """For each text, the least score of any allowed change that escapes the label it was `given`.

    The text is certified if this is above the threshold. A move to a protected label is no escape.
    Under `protect`, a text with another label is not guarded, and gets NaN.
    """
    escapes = [[label != own and label not in protect for label in labels] for own in given]
    guarded = [own in (protect or labels) for own in given]
    return np.where(guarded, np.where(escapes, least_scores, np.inf).min(1), np.nan)
