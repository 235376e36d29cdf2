"""The swap check: does the label rest on words that were exchanged for synonyms or typos?"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from treated.classifiers.base import Classifier, Floats, Prediction
from treated.detectors.base import Repair
from treated.detectors.combined.analysis import AnalyzedText, Analyzer
from treated.detectors.combined.check import (
    ATTACK_CHARACTERS,
    MOST_ATTACKS,
    Check,
    CheckData,
    Finding,
    Inquiry,
)
from treated.detectors.combined.normalize.edits import outside_addresses
from treated.detectors.combined.parameters import SwapParameters, restored
from treated.detectors.combined.scorer import Scorer
from treated.detectors.combined.surrogate import SurrogateClassifier
from treated.detectors.combined.swap.auxiliary import AuxiliaryClassifiers
from treated.detectors.combined.swap.channel import NoisyChannel, describe_lexicons, repair_by
from treated.detectors.combined.swap.context import ContextModel
from treated.detectors.combined.swap.features import (
    FeatureExtractor,
    Restorations,
    ScoredTokens,
    TokenScorers,
    victim_outputs,
)
from treated.detectors.combined.swap.fitting import FAST, MINOR, SLOW, Scorers, fit_parts
from treated.detectors.storage import read_fields, read_json, write_fields, write_json
from treated.text import Edit, apply_edits, first_texts

FEWEST_ATTACKS = 10
CHARACTERS_AT_ONCE = 50_000  # their token features stay in the processor's cache

# Stored bundles fix these names.
_CONTEXT = "context.safetensors"
_AUXILIARY = "opinions.safetensors"
_ADVERSARIAL_SCORER = "planted-judge.safetensors"
_SWAPPED_SCORER = "garbled-judge.safetensors"
_TEXT_SCORER = "text-judge.safetensors"
_PROOFREADER, _FIRST, _FLOOR = "proofreader", "before-proofreader", "floor.json"


@dataclass(frozen=True)
class SwapCheck(Check):
    """Both of its scores are log-odds, learnt from synthetic attacks on clean text.

        token score = MLP(noisy-channel odds, fit to the context, gain on the auxiliary classifiers)
        score = monotone MLP(token scores, margins of the text as given and as restored)

    Its numbers are the `SwapParameters` of `extractor.channel`.

    Attributes:
        first: The same check without the proofreader, which is slow.
        floor: The proofreader reads only texts to which `first` gives more.
    """

    name, weight, protecting_weight = "swap", 0.41, 0.05
    effort = 6

    extractor: FeatureExtractor
    token_scorers: TokenScorers
    text_scorer: Scorer
    first: "SwapCheck | None" = None
    floor: float = 0.0

    @classmethod
    def fit(cls, fitting: CheckData) -> Self:
        data, analyzer = fitting.data, fitting.analyzer
        victim, budget = analyzer.classifier, FAST if analyzer.classifier.cheap_queries else SLOW
        if fitting.surrogate and analyzer.is_one_sided:  # its small share would not repay queries
            victim, budget = SurrogateClassifier(fitting.surrogate, analyzer.words, victim), MINOR
        extractor, scorers, attacks, first = fit_parts(
            victim, data, budget, SwapParameters(), _no_typos(analyzer)
        )
        check = cls(extractor, *scorers)
        check = check._behind(*first) if first else check
        if analyzer.is_one_sided:
            # Typos are the disguise check's. With no synonyms for its words, this one adds nothing.
            attacks = [each for each in attacks if each.source in data.lexicons]
        if len(texts := [each.text for each in attacks[:MOST_ATTACKS]]) >= FEWEST_ATTACKS:
            fitting.attacks[cls.name] = first_texts(texts, 2 * ATTACK_CHARACTERS)
        fitting.notes.append(describe_lexicons(data.lexicons))
        if data.proofreader and (proofreader := check.extractor.proofreader):
            tuned = ", fine-tuned" * proofreader.was_fine_tuned
            fitting.notes.append(f"proofread by {Path(data.proofreader).name}{tuned}")
        return check

    def inquire_all(
        self, texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Inquiry[list[Finding]]:
        if not self.first:
            return self._inquiry(texts, prediction)
        cheap = self.first.inquire_all(texts, prediction)
        found = cheap.conclude(prediction.rows(list(cheap.owners)))
        if not (rows := [row for row, each in enumerate(found) if each.score > self.floor]):
            return Inquiry([], lambda _: found)
        full = self._inquiry([texts[row] for row in rows], prediction.rows(rows))

        def conclude(answers: Prediction) -> list[Finding]:
            proofread = dict(zip(rows, full.conclude(answers), strict=True))
            return [proofread.get(row, each) for row, each in enumerate(found)]

        return Inquiry(full.questions, conclude, [rows[at] for at in full.owners])

    def _behind(self, scorers: Scorers, floor: float) -> Self:
        first = SwapCheck(replace(self.extractor, proofreader=None), *scorers)
        return replace(self, first=first, floor=floor)

    def _inquiry(
        self, texts: Sequence[AnalyzedText], prediction: Prediction
    ) -> Inquiry[list[Finding]]:
        classifier = texts[0].analyzer.classifier
        restorations = self.restore(classifier, list(map(self._familiar, texts)), prediction)

        def conclude(answers: Prediction) -> list[Finding]:
            after = restorations.restored_scores(answers)

            def repair(row: int) -> Repair:
                text = texts[row]
                return _sparing(text, self.repair(classifier, restorations, after, row, text.typed))

            scores = self.text_scorer(restorations.features(after)).tolist()
            return [Finding(score, partial(repair, row)) for row, score in enumerate(scores)]

        return Inquiry(restorations.questions, conclude, restorations.changed)

    def _familiar(self, text: AnalyzedText) -> str:
        """The text, without its foreign or styled words if they are many: all would look swapped.

        The other words stay in their places, so no attack can hide behind added ones.
        """
        typed = text.typed
        if not text.targets or (typed.isascii() and not text.normalization.spared):
            return typed
        styled = [(start, end) for start, end, _ in text.cleaned.edits]
        characters = list(typed)
        for start, end in styled + text.analyzer.normalizer.foreign_words(text.normalization):
            characters[start:end] = " " * (end - start)
        blanked = characters.count(" ") - typed.count(" ")
        most = self.extractor.channel.parameters.unfamiliar_share * len(typed)
        return "".join(characters) if blanked > most else typed

    def restore(
        self, classifier: Classifier, texts: Sequence[str], prediction: Prediction
    ) -> Restorations:
        channel, read = self.extractor.channel, list(map(classifier.read_part, texts))
        outputs, surprisals = (
            victim_outputs(prediction, channel.parameters),
            self.extractor.proofread(read),
        )
        features = (
            self.extractor(channel.encode(read[part]), outputs.part(part), surprisals[part])
            for part in _parts(read)
        )
        scored = (ScoredTokens.of(each, self.token_scorers) for each in features)
        return Restorations(scored, channel, classifier.unknown_token)

    def repair(
        self, classifier: Classifier, restorations: Restorations, after: Floats, row: int, text: str
    ) -> Repair:
        """Its label is the one that all classifiers together give the restored text."""
        channel = self.extractor.channel
        scores = self.extractor.auxiliary.scores(channel.tokens([restorations.restored[row]]))[
            0
        ].sum(0)
        scores += after[row] + restorations.proofreader_scores[row]
        suspects = restorations.edits(row, channel.parameters.suspect_probability)
        return repair_by(
            text, classifier.labels[scores.argmax()], suspects, classifier.unknown_token
        )

    def save(self, folder: Path) -> dict[str, Any]:
        self.extractor.channel.save(folder)
        write_fields(folder / _CONTEXT, self.extractor.context)
        write_fields(folder / _AUXILIARY, self.extractor.auxiliary)
        if self.extractor.proofreader:
            self.extractor.proofreader.save(folder / _PROOFREADER)
        _write_scorers(folder, self)
        if self.first:
            (folder / _FIRST).mkdir(exist_ok=True)
            _write_scorers(folder / _FIRST, self.first)
            write_json(folder / _FIRST / _FLOOR, self.floor)
        return asdict(self.extractor.channel.parameters)

    @classmethod
    def load(cls, stored: dict[str, Any], folder: Path, analyzer: Analyzer) -> Self:
        return cls.read(stored, folder, analyzer.classifier, _no_typos(analyzer))

    @classmethod
    def read(
        cls,
        stored: dict[str, Any],
        folder: Path,
        classifier: Classifier,
        ordinary: Container[str] = (),
    ) -> Self:
        proofreader = None
        if (folder / _PROOFREADER).exists():
            from treated.detectors.combined.swap.proofreader import Proofreader  # slow to import

            device = classifier.spare_device or classifier.device
            proofreader = Proofreader.load(folder / _PROOFREADER, device)
        extractor = FeatureExtractor(
            NoisyChannel.load(folder, restored(SwapParameters, stored), ordinary),
            read_fields(folder / _CONTEXT, ContextModel),
            read_fields(folder / _AUXILIARY, AuxiliaryClassifiers),
            proofreader,
        )
        check, first = cls(extractor, *_read_scorers(folder)), folder / _FIRST
        if first.exists():
            return check._behind(_read_scorers(first), read_json(first / _FLOOR))
        return check


def _write_scorers(folder: Path, check: SwapCheck) -> None:
    write_fields(folder / _ADVERSARIAL_SCORER, check.token_scorers.adversarial)
    write_fields(folder / _SWAPPED_SCORER, check.token_scorers.swapped)
    write_fields(folder / _TEXT_SCORER, check.text_scorer)


def _read_scorers(folder: Path) -> Scorers:
    names = _ADVERSARIAL_SCORER, _SWAPPED_SCORER, _TEXT_SCORER
    adversarial, swapped, text = (read_fields(folder / name, Scorer) for name in names)
    return Scorers(TokenScorers(adversarial, swapped), text)


def _parts(texts: Sequence[str]) -> Iterator[slice]:
    start = characters = 0
    for end, text in enumerate(texts):
        if characters and characters + len(text) > CHARACTERS_AT_ONCE:
            yield slice(start, end)
            start, characters = end, 0
        characters += len(text)
    yield slice(start, len(texts))


def _no_typos(analyzer: Analyzer) -> Container[str]:
    """A filter must not invent what it filters. Elsewhere a typo may spell a word."""
    return analyzer.normalizer.lexicon.ordinary.costs if analyzer.is_one_sided else ()


def _sparing(analyzed: AnalyzedText, repair: Repair) -> Repair:
    """Addresses stay. In a filter so do ordinary words, whose synonyms may be abuse."""
    text, ordinary = analyzed.typed, _no_typos(analyzed.analyzer)
    kept = (replace(s, original=None) if s.word.lower() in ordinary else s for s in repair.suspects)
    suspects = {Edit(s.start, s.end, s.original or s.word): s for s in kept}
    edits = outside_addresses(text, suspects)
    return replace(
        repair, text=apply_edits(text, edits), suspects=tuple(map(suspects.__getitem__, edits))
    )
