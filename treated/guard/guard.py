"""The guard that users deploy, and that the benchmark scores through."""

import logging
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from treated.classifiers.base import Classifier, Floats, Storable
from treated.classifiers.decision import (
    Decision,
    deciding,
    decision_of,
    describe,
    own_decision,
    told_decision,
)
from treated.classifiers.function import Model, as_classifier
from treated.classifiers.sources import Source, declared_labels, load_stored, open_classifier
from treated.classifiers.spelling import Speller, correcting, speller_of
from treated.compat import bundles
from treated.data.examples import Label
from treated.detectors import registry
from treated.detectors.base import Detector, Explanation, FitData, Proof, Repair, batches
from treated.detectors.combined.certified.changes import CHANGES
from treated.detectors.options import check_options
from treated.detectors.registry import detector_name, proof_of
from treated.errors import UserError, names_from, option
from treated.guard import bundle, calibration, frames, inputs, recalibration
from treated.guard.calibration import divide_texts
from treated.guard.fingerprint import Fingerprint, probes_like
from treated.guard.inputs import check_device, checked_lexicons, checked_texts
from treated.host import undoing_imports

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

# About how many texts a classifier is asked: for each corpus and clean text, and besides.
_QUERIES_A_CORPUS_TEXT, _QUERIES_A_CLEAN_TEXT, _FURTHER_QUERIES = 0.8, 2, 1000
_MOST_PROVED = 500  # texts, on which `recalibrate` counts proofs


@dataclass(frozen=True)
class Verdict:
    """A guard's answer for one text.

    Attributes:
        label: The classifier's answer, flagged or not.
        confidence: Its probability for that label.
        score: Larger is more suspicious. The scale is the detector's own.
        flagged: Whether the score is above the threshold.
        truncated: The classifier read only a part of the text.
        repair: The likely true label and original text. None unless flagged.
        reasons: The checks that fired, the loudest first. Empty unless flagged.
    """

    label: Label
    confidence: float
    score: float
    flagged: bool
    truncated: bool
    repair: Repair | None
    reasons: tuple[str, ...] = ()


class Guard:
    """Classifies texts, and flags those that score above the threshold. Calls are thread-safe.

    Most guards come from `calibrate` or `load`.

    Args:
        detector: A fitted detector, which holds the classifier.
        threshold: A text is flagged if its score is above this.
        fpr: The rate that the threshold was set for, as a record.
        protect: As in `calibrate`.
        probe_texts: Clean texts, by which a saved guard tells its classifier from others.

    Attributes:
        changes: What `recalibrate` changed to make this guard, in sentences.
    """

    changes: tuple[str, ...] = ()

    def __init__(
        self,
        detector: Detector,
        threshold: float,
        fpr: float | None = None,
        *,
        protect: Iterable[Label] | None = None,
        probe_texts: Iterable[str] | None = None,
    ) -> None:
        if np.isnan(threshold):
            raise UserError("A threshold of NaN would never flag a text.")
        self.detector = detector
        self.classifier = detector.classifier
        self.threshold = float(threshold)
        self.fpr = None if fpr is None else float(fpr)
        labels = self.classifier.labels
        self._protected = inputs.protected_classes(protect, labels)
        self.protect = tuple(labels[place] for place in self._protected)
        if probe_texts is not None:
            self.classifier.probes = probes_like(checked_texts(probe_texts, "probe_texts"))
        self._probes = self.classifier.probes
        self._fingerprint: Fingerprint | None = None

    def __repr__(self) -> str:
        name = registry.detector_name(self.detector)
        variant = f" ({self.detector.variant})" if self.detector.variant else ""
        protect = f", protects {list(self.protect)}" if self.protect else ""
        speller = ", corrects spelling" if speller_of(self.classifier) else ""
        rate = f"threshold {self.threshold:.4g}, fpr {self.fpr}"
        return f"<Guard: {name}{variant}, {rate}{protect}{speller}>"

    def __call__(self, texts: Iterable[str]) -> list[Verdict]:
        """One verdict for each of `texts`, in order."""
        texts = checked_texts(texts)
        return [verdict for rows in batches(texts) for verdict in self._verdicts(texts[rows])]

    def scores(self, texts: Iterable[str]) -> Floats:
        """The verdicts' scores for `texts`, without the cost of labels and repairs."""
        texts = checked_texts(texts)
        if self.protect and texts:
            return self._capped(texts, self.detector.score(texts))[1]
        return calibration.checked_scores(self.detector, texts)

    def annotate(self, frame: "DataFrame", column: Hashable = "text") -> "DataFrame":
        """A copy of `frame`, with the verdict on each row's text in five more columns.

        They are `label`, `confidence`, `score`, `flagged` and `reasons`. A column of the frame's
        with such a name is kept, as `original_label` and so on. A missing cell is an empty text.
        """
        return frames.annotated(frame, column, self)

    def _capped(self, texts: list[str], scores: Floats) -> tuple[Floats, Floats]:
        """The classifier's probabilities, and the scores with those of protected texts capped."""
        probabilities = getattr(scores, "probabilities", None)
        if probabilities is None:
            probabilities = self.classifier(texts)
        scores = calibration.checked(scores, self.detector, len(texts))
        return probabilities, inputs.capped(scores, probabilities, self._protected, self.threshold)

    def _verdicts(self, texts: list[str]) -> Iterator[Verdict]:
        found, labels = self.detector.score(texts), self.classifier.labels
        probabilities, scores = self._capped(texts, found)
        raw = self.classifier.raw_probabilities(texts, probabilities)
        explain = getattr(found, "explain", None) or (
            lambda row, threshold: self.detector.explain(texts[row], threshold)
        )
        for row, (text, score) in enumerate(zip(texts, scores.tolist(), strict=True)):
            best, *others = (-probabilities[row]).argsort(kind="stable").tolist()
            reasons, repair = Explanation((), None)
            if flagged := score > self.threshold:
                reasons, repair = explain(row, self.threshold)
                reasons = reasons or (registry.detector_name(self.detector).rpartition(":")[2],)
                runner_up = next((each for each in others if each in self._protected), others[0])
                repair = repair or Repair(labels[runner_up], text, ())
            confidence, truncated = float(raw[row, best]), self.classifier.truncates(text)
            yield Verdict(labels[best], confidence, score, flagged, truncated, repair, reasons)

    def certify(self, texts: Iterable[str]) -> list[bool]:
        """For each text, whether it is proved that no allowed change gets another label past.

        The guard's `certify` setting names the changes; docs/proofs.md has the theorem.
        """
        proof, texts = required_proof(self.detector), checked_texts(texts)
        if not texts:
            return []
        labels = self.classifier.labels
        given = [labels[best] for best in self.classifier(texts).argmax(1)]
        proved = proved_scores(proof.least_scores(texts), given, labels, self.protect)
        return (proved > self.threshold).tolist()

    @classmethod
    def calibrate(
        cls,
        classifier: Model,
        clean_texts: Iterable[str],
        fpr: float = 0.1,
        *,
        corpus: Iterable[str] | None = None,
        labels: Iterable[Label] | None = None,
        protect: Iterable[Label] | None = None,
        true_labels: Iterable[Label | None] | None = None,
        decision_threshold: float | None = None,
        detector: str | type[Detector] = "combined",
        lexicons: Sequence[str] | None = None,
        proofreader: str | None = None,
        certify: Sequence[str] | None = None,
        shares: Mapping[str, float] | None = None,
        attacked: Sequence[tuple[str, str]] = (),
        options: Mapping[str, Any] | None = None,
        seed: int = 0,
    ) -> Self:
        """Build a guard that flags at most a share `fpr` of texts like `clean_texts`, on average.

        Args:
            classifier: A function from texts to probabilities, or anything with `predict_proba`.
            clean_texts: Texts like the traffic, on which the classifier was not trained.
            fpr: The false-alarm rate.
            corpus: What the detector learns from. By default it is a part of `clean_texts` that the
                threshold does not see.
            labels: The names of the classifier's columns.
            protect: The labels that attackers try to escape. Only texts that get another label can
                then be flagged, and `fpr` bounds the flagged share of those.
            true_labels: Those of `clean_texts`. With `protect`, only honest texts then count.
            decision_threshold: From this probability a text gets the protected label, or without
                one, the second of two. By default an estimator's own `predict` is followed.
            detector: A built-in name, `module:Class`, or a class.
            lexicons: The tables of synonyms that the detector may read. By default, WordNet.
            proofreader: A masked language model, for `combined` or `mlmd`.
            certify: The changes that proofs cover.
            shares: Of the false alarms, for each check of `combined`.
            attacked: (original, adversarial) pairs, which tune the baselines.
            options: The detector's own settings.
            seed: For dividing the texts, and for fitting.
        """
        kind = registry.detector_class(detector)
        check_options(kind, options or {}, detector_name(kind))
        needed = {"proofreader": proofreader, "certify": certify, "shares": shares}
        for name, value in needed.items():
            if value is not None and name not in kind.needs:
                raise UserError(f"The detector {registry.detector_name(kind)} uses no {name}.")
        clean_texts = checked_texts(clean_texts, "clean_texts")
        pairs = [checked_texts(pair, "a pair in attacked") for pair in attacked]
        if any(len(pair) != 2 for pair in pairs):
            raise UserError("attacked must be a list of (original, adversarial) pairs.")
        setting = option(python="certify", flag="--certify")
        data = FitData(
            attacked=[(original, adversarial) for original, adversarial in pairs],
            lexicons=checked_lexicons(lexicons) if "lexicons" in kind.needs else (),
            fpr=fpr,
            seed=seed,
            proofreader=None if proofreader is None else str(proofreader),
            certify=None if certify is None else names_from(CHANGES, certify, setting),
            shares=shares,
            options=dict(options or {}),
        )
        corpus = None if corpus is None else checked_texts(corpus, "corpus")
        model = as_classifier(classifier, labels)
        registry.check_needs(kind, model, registry.detector_name(kind))
        classes = inputs.protected_classes(protect, model.labels)
        if decision_threshold is None:
            model = deciding(model, own_decision(model))
        else:
            model = deciding(model, told_decision(decision_threshold, model.labels, classes))
        honest, others = inputs.by_true_label(clean_texts, true_labels, model.labels, classes)
        data = replace(data, protect=classes)
        data, texts, lent = divide_texts(kind, honest, others, corpus, data)
        with model.expect(_queries(len(data.corpus), len(data.validation) + len(texts)), texts):
            if not kind.votes:
                calibration.check_enough_flaggable(model, texts, fpr, classes)
            with undoing_imports():
                fitted = registry.fit_detector(kind, model, data)
            threshold = calibration.calibrated_threshold(fitted, texts, fpr, lent, classes)
            return cls._calibrated(fitted, threshold, fpr, classes, clean_texts)

    @classmethod
    def _calibrated(
        cls, detector: Detector, threshold: float, fpr: float, classes: list[int], texts: list[str]
    ) -> Self:
        model, rate = detector.classifier, None if detector.votes else fpr
        protect = [model.labels[place] for place in classes]
        guard = cls(detector, threshold, rate, protect=protect, probe_texts=texts)
        if not isinstance(model.raw, Storable):  # it could be trained again before it is saved
            guard._fingerprint = Fingerprint.take(model.raw, guard._probes)
        return guard

    def recalibrate(
        self,
        clean_texts: Iterable[str],
        fpr: float | None = None,
        *,
        classifier: Source | None = None,
        harmless: Iterable[str] = (),
        missed: Iterable[str] = (),
        true_labels: Iterable[Label | None] | None = None,
    ) -> Self:
        """A new guard, made without the corpus. Its `changes` say how it differs from this one.

        Args:
            clean_texts: Texts like today's traffic, on which the classifier was not trained.
            fpr: The false-alarm rate. By default, this guard's.
            classifier: A retrained one, with the same labels.
            harmless: Honest texts of a kind that is flagged, and should not be.
            missed: Attacks of a kind that gets through.
            true_labels: As in `calibrate`.
        """
        clean_texts = checked_texts(clean_texts, "clean_texts")
        feedback = recalibration.Feedback(
            checked_texts(harmless, "harmless"), checked_texts(missed, "missed")
        )
        if (fpr := self.fpr if fpr is None else fpr) is None and not self.detector.votes:
            raise UserError(f"This guard has no rate: give {option(python='fpr', flag='--fpr')}.")
        fpr, model, classes = 0.1 if fpr is None else fpr, self.classifier, self._protected
        if classifier is not None:
            chosen = model.raw.chosen
            if not chosen:  # the classes of a multi-label model have no names of their own
                inputs.check_same_labels(declared_labels(classifier), model.labels)
            given = open_classifier(
                classifier, labels=model.labels, label=chosen, device=model.device
            ).raw
            follows = decision_record(model)["own"]
            given = correcting(given, speller_of(model))
            model = deciding(given, own_decision(given) if follows else decision_of(model))
            registry.check_needs(type(self.detector), model, detector_name(self.detector))
        honest, others = inputs.by_true_label(clean_texts, true_labels, model.labels, classes)
        with model.expect(_queries(0, len(honest)), honest), undoing_imports():
            detector, threshold, scores = recalibration.recalibrated(
                self.detector, model, honest, fpr, classes, feedback
            )
            guard = self._calibrated(detector, threshold, fpr, classes, clean_texts)
            caught = (others if classes else honest)[:_MOST_PROVED] if proof_of(detector) else []
            guard.changes = tuple(recalibration.changes(self, guard, scores, feedback, caught))
        for change in guard.changes:
            log.info("%s", change)
        return guard

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a self-contained bundle. A plain function is never stored."""
        model = self.classifier.raw
        fingerprint = self._fingerprint or Fingerprint.take(model, self._probes)
        settings = {
            "detector": registry.detector_name(self.detector),
            "threshold": self.threshold,
            "fpr": self.fpr,
            "labels": list(self.classifier.labels),
            "protect": list(self.protect),
            "decision": decision_record(self.classifier),
            "chosen": list(model.chosen),
            "spelling": bool(speller := speller_of(self.classifier)),
            "stores_classifier": isinstance(model, Storable),
            "fingerprint": fingerprint and fingerprint._asdict(),
        }
        with bundle.writing(Path(folder).expanduser(), settings) as draft:
            registry.save_detector(self.detector, draft / "detector")
            if speller:
                speller.save(draft)
            if isinstance(model, Storable):
                (draft / "classifier").mkdir()
                model.save(draft / "classifier")

    @classmethod
    def load(
        cls,
        folder: str | PathLike[str],
        classifier: Source | None = None,
        *,
        detector: str | type[Detector] | None = None,
        device: str = "cpu",
        allow_other_classifier: bool = False,
    ) -> Self:
        """Open a bundle. No code is run from it, and none is imported on its word.

        Args:
            folder: What `save` wrote.
            classifier: Required if the guard was calibrated on a function, which is never stored.
            detector: The class of a custom detector.
            device: Where networks run, such as "cuda".
            allow_other_classifier: Accept a classifier that answers otherwise than the original.
        """
        check_device(device)
        folder = Path(folder).expanduser()
        with bundle.reading(folder), undoing_imports():
            as_stored = bundle.verified_manifest(folder)
            manifest = bundles.upgraded(as_stored)
            kind = stored_detector_class(folder, manifest["detector"], detector)
            fingerprint = manifest["fingerprint"] and Fingerprint(**manifest["fingerprint"])
            speller = Speller.load(folder) if manifest["spelling"] else None
            if classifier is None:
                model = stored_classifier(folder, manifest, device)
        if classifier is not None:  # outside `reading`: its failures are not the bundle's
            model = open_classifier(
                classifier, labels=manifest["labels"], label=manifest["chosen"], device=device
            ).raw
            model = bundles.as_calibrated(model, as_stored, folder)
            if device != "cpu":
                model.spare_device = device
            if fingerprint and not allow_other_classifier:
                fingerprint.check(model, folder)
        model = with_stored_decision(model, manifest, folder, allow_other_classifier)
        model = correcting(model, speller)
        if fingerprint:
            model.probes = tuple(fingerprint.probes)
        with bundle.reading(folder), undoing_imports():
            loaded = bundles.load_detector(kind, model, folder / "detector")
            guard = cls(loaded, manifest["threshold"], manifest["fpr"], protect=manifest["protect"])
        guard._fingerprint = None if allow_other_classifier else fingerprint
        return guard


def _queries(corpus: int, clean: int) -> int:
    return round(_QUERIES_A_CORPUS_TEXT * corpus + _QUERIES_A_CLEAN_TEXT * clean + _FURTHER_QUERIES)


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


def stored_detector_class(
    folder: Path, stored: str, given: str | type[Detector] | None
) -> type[Detector]:
    if given is None:
        if stored not in registry.NAMES:
            how = option(
                python="Guard.load(folder, detector=YourDetector)", flag="--detector module:Class"
            )
            raise UserError(
                f"The guard in {folder} uses the custom detector {stored!r}, and a bundle never "
                f"imports code. Pass the class: {how}."
            )
        return registry.detector_class(stored)
    kind = registry.detector_class(given)
    name = registry.detector_name(kind)
    # Only the class's name must match: its module may have been __main__, or have moved.
    if name.rpartition(":")[2] != stored.rpartition(":")[2]:
        raise UserError(f"The guard in {folder} uses the detector {stored!r}, not {name!r}.")
    return kind


def stored_classifier(folder: Path, manifest: dict[str, Any], device: str) -> Classifier:
    if not manifest["stores_classifier"]:
        how = option(
            python="Guard.load(folder, classifier=your_function)", flag="--classifier module:name"
        )
        raise UserError(
            f"The guard in {folder} was calibrated on a Python function, which is never stored. "
            f"Pass it again: {how}."
        )
    return load_stored(folder / "classifier", device=device)


def decision_record(classifier: Classifier) -> dict[str, Any]:
    decision = decision_of(classifier)
    return {**decision._asdict(), "own": decision == own_decision(classifier.raw)}


def with_stored_decision(
    model: Classifier, manifest: dict[str, Any], folder: Path, allow_other: bool
) -> Classifier:
    """An estimator's threshold changes no probability, so the fingerprint does not show it."""
    own = own_decision(model)
    record = dict(manifest["decision"])
    follows, stored = record.pop("own"), Decision(**record)
    if not follows:
        return deciding(model, stored)
    if (own.threshold, own.positive) != (stored.threshold, stored.positive) and not allow_other:
        raise UserError(
            f"The guard in {folder} was calibrated on a classifier that gives "
            f"{describe(stored, model.labels)}, but this one gives {describe(own, model.labels)}. "
            "Give the original, or calibrate a new guard."
        )
    return deciding(model, own)
