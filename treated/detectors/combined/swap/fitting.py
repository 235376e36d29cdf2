"""Fits the swap check from clean texts, within a budget of victim queries."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from treated.classifiers.base import Classifier, Floats, Ints, Singles
from treated.console import steps
from treated.data import lexicons
from treated.detectors.base import FitData
from treated.detectors.combined.parameters import SwapParameters
from treated.detectors.combined.scorer import Scorer
from treated.detectors.combined.swap.auxiliary import AuxiliaryClassifiers
from treated.detectors.combined.swap.channel import NoisyChannel, Replacements
from treated.detectors.combined.swap.context import ContextModel
from treated.detectors.combined.swap.features import (
    TEXT_PRIOR,
    TOKEN_PRIOR,
    FeatureExtractor,
    Restorations,
    ScoredTokens,
    TokenScorers,
)
from treated.detectors.combined.swap.language_model import Corpus
from treated.detectors.combined.swap.synthetic_attacks import (
    Limit,
    SyntheticAttacker,
    SyntheticText,
    TrainingText,
    attacked_texts,
    clean_texts,
    swapped_texts,
)

TOKEN_SCORER_WIDTH, TOKEN_SCORER_DECAY = 24, 5
TEXT_SCORER_WIDTH, TEXT_SCORER_DECAY = 8, 1.5
SWAPPED_WEIGHT = 0.3  # of a text with random swaps, where a successful attack has 1
UNPROOFREAD = 0.01  # the share of synthetic attacks that the cheap scorers may keep from it
MARGIN_SCALE = 3  # see `_probability_correct`


class Budget(NamedTuple):
    labelled: int  # tokens of the corpus that the victim labels, where it has no labels
    clean: Limit
    attacked: Limit
    swapped: Limit


FAST = Budget(3_000_000, Limit(1000, 200_000), Limit(1500, 150_000), Limit(800, 70_000))
SLOW = Budget(100_000, Limit(500, 20_000), Limit(300, 10_000, 2), Limit(300, 10_000, 2))
MINOR = Budget(100_000, Limit(250, 10_000), Limit(150, 5_000), Limit(100, 4_000))


class Scorers(NamedTuple):
    tokens: TokenScorers
    text: Scorer


class SwapParts(NamedTuple):
    extractor: FeatureExtractor
    scorers: Scorers
    attacks: list[SyntheticText]  # those that fooled the victim
    first: tuple[Scorers, float] | None  # without the proofreader, and the score that calls it


def fit_parts(
    classifier: Classifier,
    data: FitData,
    budget: Budget,
    parameters: SwapParameters,
    ordinary: Container[str] = (),
) -> SwapParts:
    random = np.random.default_rng(data.seed)
    rows = random.permutation(len(data.corpus))
    held_out = [data.validation[row] for row in random.permutation(len(data.validation))]
    if data.proofreader is not None:  # refuse a bad one before the long work
        from treated.detectors.combined.swap.masked_model import open_masked_model

        open_masked_model(data.proofreader)

    with steps("Fitting the swap check", 7 + 2 * (data.proofreader is not None)) as begin:
        extractor, tables = _fit_extractor(
            classifier, data, rows, budget, parameters, ordinary, begin
        )
        attacker = SyntheticAttacker(classifier, extractor, tables, random)
        begin("synthetic attacks")
        clean = clean_texts(attacker, held_out, budget.clean)
        attacked = attacked_texts(attacker, clean, budget.attacked)
        begin("random swaps")
        swapped = swapped_texts(attacker, clean, budget.swapped)
        begin("scorers")
        texts, first = (clean, attacked, swapped), None
        scorers, _ = _fit_scorers(extractor, texts, classifier, data.seed)
        if extractor.proofreader:
            begin("scorers without the proofreader")
            plain = replace(extractor, proofreader=None)
            again = [[_seen_by(plain, text) for text in own] for own in texts]
            cheap, scores = _fit_scorers(plain, again, classifier, data.seed, asking=False)
            first = (cheap, float(np.quantile(scores, UNPROOFREAD))) if len(scores) else None
    return SwapParts(extractor, scorers, [t.truth for t in attacked if t.truth.fooled], first)


def _fit_scorers(
    extractor: FeatureExtractor,
    texts: Sequence[list[TrainingText]],
    classifier: Classifier,
    seed: int,
    asking: bool = True,
) -> tuple[Scorers, Floats]:
    """With the scores of the attacks that fooled. Unless `asking`, restoring changes no answer."""
    clean, attacked, swapped = texts
    tokens = TokenScorers(
        adversarial=_fit_token_scorer(clean + attacked, seed),
        swapped=_fit_token_scorer(clean + swapped, seed),
    )
    fooled = [text for text in attacked if text.truth.fooled]
    scored = [ScoredTokens.of(text.features, tokens) for text in clean + fooled + swapped]
    weights = [*map(_probability_correct, clean), *[1] * len(fooled)]
    weights += [SWAPPED_WEIGHT] * len(swapped)
    restorations = Restorations(scored, extractor.channel, classifier.unknown_token)
    after = restorations.outputs.scores
    if asking:
        after = restorations.restored_scores(classifier.predict(restorations.questions))
    text = Scorer.fit(
        features := restorations.features(after),
        np.arange(len(scored)) >= len(clean),
        np.array(weights),
        prior=np.array(list(TEXT_PRIOR.values())),
        width=TEXT_SCORER_WIDTH,
        decay=TEXT_SCORER_DECAY,
        monotone=True,
        seed=seed,
    )
    return Scorers(tokens, text), text(features)[len(clean) :][: len(fooled)]


def _seen_by(extractor: FeatureExtractor, text: TrainingText) -> TrainingText:
    return TrainingText(extractor(text.features.encoded, text.features.outputs, []), text.truth)


def _fit_extractor(
    classifier: Classifier,
    data: FitData,
    rows: Ints,
    budget: Budget,
    parameters: SwapParameters,
    ordinary: Container[str],
    begin: Callable[[str], None],
) -> tuple[FeatureExtractor, dict[str, Replacements]]:
    begin("reading the corpus")
    texts, classes = [data.corpus[row] for row in rows], len(classifier.labels)
    corpus = labelled = Corpus.encode(texts, data.fewest_texts)
    if data.corpus_labels is None:
        labelled = corpus.head(budget.labelled)
        labels = classifier(texts[: labelled.text_count]).argmax(1)
    else:
        labels = np.array(data.corpus_labels, dtype=np.int64)[rows[: corpus.text_count]]
    begin("language model and lexicons")
    channel, tables = NoisyChannel.fit(corpus, data.lexicons, parameters, ordinary)
    begin("context model")
    vectors, log_unigram = _unit_vectors(channel, data.lexicons), channel.language_model.log_unigram
    context = ContextModel.fit(corpus.novel_stream, vectors, log_unigram, data.seed)
    begin("auxiliary classifiers")
    auxiliary = AuxiliaryClassifiers.fit(labelled, labels, classes, vectors)
    proofreader = None
    if data.proofreader is not None:
        from treated.detectors.combined.swap import fine_tuning  # slow to import

        # `protect` leaves the swap check too small a share to repay the time.
        tuning_rows = [] if data.protect else fine_tuning.choose_tuning_rows(labelled, labels)
        begin("fine-tuning the proofreader" if tuning_rows else "proofreader")
        device = classifier.spare_device or classifier.device
        proofreader = fine_tuning.fit_proofreader(
            data, texts[: len(labels)], labels, tuning_rows, channel, auxiliary, device
        )
    return FeatureExtractor(channel, context, auxiliary, proofreader), tables


def _unit_vectors(channel: NoisyChannel, allowed: Sequence[str]) -> Singles:
    """GloVe, centred, in the order of the vocabulary; zeros for a word that it lacks."""
    if "glove" not in allowed:
        return np.zeros((len(channel.words), 1), dtype=np.float32)
    glove = lexicons.glove()
    centred = glove.vectors - glove.vectors.mean(0)
    vectors = np.zeros((len(channel.words), centred.shape[1]), dtype=np.float32)
    rows = [channel.numbers[word] for word in glove.words]
    vectors[rows] = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
    return vectors


def _fit_token_scorer(texts: Sequence[TrainingText], seed: int) -> Scorer:
    changed = np.concatenate(
        [np.isin(features.encoded.positions.spans[:, 0], truth.starts) for features, truth in texts]
    )
    return Scorer.fit(
        np.concatenate([text.features.matrix for text in texts]),
        changed,
        np.ones(len(changed)),
        prior=np.array([TOKEN_PRIOR.get(name, 0.0) for name in texts[0].features.names]),
        width=TOKEN_SCORER_WIDTH,
        decay=TOKEN_SCORER_DECAY,
        monotone=False,
        seed=seed,
    )


def _probability_correct(clean: TrainingText) -> float:
    """A clean text's weight: flagging it costs little if the victim gets it wrong anyway."""
    margin = clean.features.outputs.margins[0] + clean.features.margins.mean()
    return (1 + np.tanh(margin / MARGIN_SCALE)) / 2
