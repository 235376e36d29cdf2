"""Fits the parts of `combined` from clean texts, within a budget of victim queries."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from treated.data import lexicons
from treated.detectors.base import FitData
from treated.detectors.restoration.auxiliary import AuxiliaryClassifiers
from treated.detectors.restoration.candidates import NoisyChannel
from treated.detectors.restoration.context import ContextModel
from treated.detectors.restoration.corpus import Corpus
from treated.detectors.restoration.examination import Examination
from treated.detectors.restoration.pairs import Ints
from treated.detectors.restoration.scorer import Scorer
from treated.detectors.restoration.swaps import Replacements
from treated.detectors.restoration.synthetic_attacks import SyntheticAttacker
from treated.detectors.restoration.text_features import (
    TEXT_PRIOR,
    ScoredTokens,
    TokenScorers,
)
from treated.detectors.restoration.token_features import TOKEN_PRIOR, FeatureExtractor
from treated.detectors.restoration.training_set import (
    Limit,
    TrainingText,
    attacked_texts,
    clean_texts,
    swapped_texts,
)
from treated.errors import UserError
from treated.models.classifier import Classifier, Singles
from treated.progress import steps

TOKEN_SCORER_WIDTH, TOKEN_SCORER_DECAY = 24, 5
TEXT_SCORER_WIDTH, TEXT_SCORER_DECAY = 8, 1.5
SWAPPED_WEIGHT = 0.3  # of a text with random swaps, where a successful attack has 1
MARGIN_SCALE = 3  # see `_probability_correct`
HOLD_OUT_ONE_IN = 5  # corpus texts, where there are no validation texts


class Budget(NamedTuple):
    labelled: int  # tokens of the corpus that the victim labels, where it has no labels
    clean: Limit
    attacked: Limit
    swapped: Limit


FAST = Budget(3_000_000, Limit(1000, 200_000), Limit(1500, 150_000), Limit(800, 70_000))
SLOW = Budget(100_000, Limit(500, 20_000), Limit(300, 10_000), Limit(300, 10_000))


def fit_parts(
    classifier: Classifier, data: FitData, fine_tune: bool
) -> tuple[FeatureExtractor, TokenScorers, Scorer]:
    """The last part is the text scorer. `fine_tune` is for the proofreader, given enough texts."""
    random = np.random.default_rng(data.seed)
    budget = FAST if classifier.cheap_queries else SLOW
    rows, held_out = _shuffle_and_hold_out(data, budget, random)
    if data.proofreader is not None:  # refuse a bad one before the long work
        from treated.detectors.restoration.masked_model import open_masked_model

        open_masked_model(data.proofreader)

    with steps("Fitting combined", 8 + (data.proofreader is not None)) as begin:
        extractor, tables = _fit_extractor(classifier, data, rows, budget, fine_tune, begin)
        attacker = SyntheticAttacker(classifier, extractor, tables, random)
        begin("synthetic attacks")
        clean = clean_texts(attacker, held_out, budget.clean)
        attacked = attacked_texts(attacker, clean, budget.attacked)
        begin("random swaps")
        swapped = swapped_texts(attacker, clean, budget.swapped)

        begin("token scorers")
        scorers = TokenScorers(
            adversarial=_fit_token_scorer(clean + attacked, data.seed),
            swapped=_fit_token_scorer(clean + swapped, data.seed),
        )
        begin("text scorer")
        fooled = [text for text in attacked if text.truth.fooled]
        scored = [ScoredTokens.of(text.features, scorers) for text in clean + fooled + swapped]
        weights = [*map(_probability_correct, clean), *[1] * len(fooled)]
        weights += [SWAPPED_WEIGHT] * len(swapped)
        examination = Examination(scored, extractor.channel, classifier.unknown_token)
        examination.hear(classifier.predict(examination.questions))
        text_scorer = Scorer.fit(
            examination.features(),
            np.arange(len(scored)) >= len(clean),
            np.array(weights),
            prior=np.array(list(TEXT_PRIOR.values())),
            width=TEXT_SCORER_WIDTH,
            decay=TEXT_SCORER_DECAY,
            monotone=True,
            seed=data.seed,
        )
    return extractor, scorers, text_scorer


def _shuffle_and_hold_out(
    data: FitData, budget: Budget, random: np.random.Generator
) -> tuple[Ints, list[str]]:
    """The corpus rows for the feature extractor, and the texts for the scorers."""
    rows = random.permutation(len(data.corpus))
    held_out = [data.validation[row] for row in random.permutation(len(data.validation))]
    if not held_out:  # the language model would find its own texts too likely to learn from
        spared, rows = np.split(rows, [min(len(rows) // HOLD_OUT_ONE_IN + 1, budget.clean.texts)])
        held_out = [data.corpus[row] for row in spared]
    if not len(rows):
        raise UserError("The combined detector needs a corpus of clean texts to learn from.")
    return rows, held_out


def _fit_extractor(
    classifier: Classifier,
    data: FitData,
    rows: Ints,
    budget: Budget,
    fine_tune: bool,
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
    channel, tables = NoisyChannel.fit(corpus, data.lexicons)
    begin("context model")
    vectors, log_unigram = _unit_vectors(channel, data.lexicons), channel.language_model.log_unigram
    context = ContextModel.fit(corpus.novel_stream, vectors, log_unigram, data.seed)
    begin("auxiliary classifiers")
    auxiliary = AuxiliaryClassifiers.fit(labelled, labels, classes, vectors)
    proofreader = None
    if data.proofreader is not None:
        from treated.detectors.restoration import proofreader_fitting  # slow to import

        tuning_rows = proofreader_fitting.choose_tuning_rows(labelled, labels) if fine_tune else []
        begin("fine-tuning the proofreader" if tuning_rows else "proofreader")
        device = classifier.spare_device or classifier.device
        proofreader = proofreader_fitting.fit_proofreader(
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
