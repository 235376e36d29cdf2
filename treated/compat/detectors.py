"""Earlier versions of the built-in detectors: migrated to today's, or kept as they were."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from treated.classifiers.base import Classifier, Floats
from treated.compat import formulas
from treated.detectors.base import Detector, Repair, batches
from treated.detectors.baselines import fgws, gradmask, rde, wdr
from treated.detectors.baselines.boosting import Trees
from treated.detectors.channel import Channel
from treated.detectors.combined.certified.check import Certified
from treated.detectors.combined.detector import Combined
from treated.detectors.combined.parameters import SwapParameters, restored
from treated.detectors.combined.swap.channel import NoisyChannel
from treated.detectors.combined.swap.check import SwapCheck
from treated.detectors.combined.swap.features import TEXT_PRIOR, Restorations
from treated.detectors.storage import read_arrays, read_json, write_json

# The numbers that were in the code up to version 6 of `combined`, with 0 for those of later parts.
_NUMBERS = Path(__file__).with_name("combined-6.json")


def _swap_parameters(folder: Path) -> dict[str, Any]:
    """A word list that does not say otherwise keeps typographic quotes apart from plain ones."""
    as_typed = read_json(folder / "words.json").get("as_typed", True)
    return read_json(_NUMBERS)["checks"]["swap"] | {"as_typed": as_typed}


class CombinedV7(Combined):
    version = 7
    retired_checks = (formulas.DisguiseFormula, formulas.PaddingFormula)
    retired_passes: ClassVar = {"markup": formulas.markup}


class CombinedV6(CombinedV7):
    """Versions 5 and 6, which stored only what was fitted. They are saved again as version 7."""

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        fusion, norms = read_json(folder / "checks.json"), read_json(folder / "norms.json")
        settings, floors = read_json(_NUMBERS), norms.pop("floors")
        checks = settings["checks"] | {"swap": _swap_parameters(folder)}
        checks["disguise"]["rates"] = norms.pop("rates")
        checks["padding"]["floor"] = floors.get("mixture_evidence")
        checks["window"]["floor"] = floors.get("window_pull")
        settings |= {
            "norms": norms | {"oddness_floor": floors.get("oddness"), "escaped": []},
            "checks": {name: checks[name] for name in fusion["tails"]},
            "cascade": {"screen": None, "surrogate": None},
            "shares": fusion["shares"],
            "tails": fusion["tails"],
        }
        detector = cls.from_settings(classifier, folder, settings)
        swap = detector.checks["swap"]
        assert isinstance(swap, SwapCheck)
        # The swap score had a term for low margins. It is linear, so the scorer can hold it.
        added, scorer = (
            np.array([fusion["doubt"].get(name, 0.0) for name in TEXT_PRIOR]),
            swap.text_scorer,
        )
        scorer = replace(
            scorer,
            direct=scorer.direct + added * scorer.scale,
            bias=scorer.bias + scorer.centre @ added,
        )
        detector.checks["swap"] = replace(swap, text_scorer=scorer)
        return detector


class CombinedV4(Detector):
    """The swap check alone, on the text as typed, and on its own scale."""

    version = 4

    def __init__(self, classifier: Classifier, swap: SwapCheck) -> None:
        super().__init__(classifier)
        self.swap = swap

    def score(self, texts: Sequence[str]) -> Floats:
        restored = (self._restored(texts[rows]) for rows in batches(texts))
        return np.concatenate(
            [[], *(self.swap.text_scorer(own.features(after)) for own, after in restored)]
        )

    def repair(self, text: str) -> Repair:
        return self.swap.repair(self.classifier, *self._restored([text]), 0, text)

    def _restored(self, texts: Sequence[str]) -> tuple[Restorations, Floats]:
        prediction = self.classifier.predict(texts)
        restorations = self.swap.restore(self.classifier, texts, prediction)
        asked = restorations.questions
        answers = self.classifier.predict(asked) if asked else prediction.rows([])
        return restorations, restorations.restored_scores(answers)

    def save(self, folder: Path) -> None:
        as_typed = self.swap.save(folder)["as_typed"]
        write_json(folder / "words.json", read_json(folder / "words.json") | {"as_typed": as_typed})

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, SwapCheck.read(_swap_parameters(folder), folder, classifier))


class ChannelV2(Channel):
    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        parameters = restored(SwapParameters, _swap_parameters(folder))
        return cls(classifier, NoisyChannel.load(folder, parameters))


class FgwsV1(fgws.Fgws):
    """A rise in probability scores below 0."""

    version = 1

    def score(self, texts: Sequence[str]) -> Floats:
        return self.drops(texts)

    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        return cls(classifier, **{"as_typed": True} | read_json(folder / fgws.TABLE))


class GradMaskV1(Detector):
    """Replaces three tokens by the unknown token, and takes a rise in probability as no drop."""

    needs = frozenset({"white_box"})

    def score(self, texts: Sequence[str]) -> Floats:
        mask = self.classifier.unknown_token
        drops = [gradmask.masked_drops(self.classifier, text, 3, mask) for text in texts]
        return np.array([own.max(initial=0) for own in drops]) ** 2


class WdrV1(wdr.Wdr):
    @classmethod
    def load(cls, classifier: Classifier, folder: Path) -> Self:
        arrays = read_arrays(folder / wdr.TREES)
        as_typed = bool(arrays.pop("as_typed", True))
        return cls(classifier, Trees(**arrays), as_typed)


# By name, the class that loads each earlier version. It is saved again as that class's `version`.
EARLIER: dict[str, dict[int, type[Detector]]] = {
    "combined": {
        4: CombinedV4,
        5: CombinedV6,
        6: CombinedV6,
        7: CombinedV7,
        **dict.fromkeys(range(8, Combined.version), Combined),  # they list their checks and numbers
    },
    "certified": {1: Certified},
    "channel": {2: ChannelV2},
    "fgws": {1: FgwsV1},
    "gradmask": {1: GradMaskV1},
    "rde": {1: rde.Rde},
    "wdr": {1: WdrV1},
}
