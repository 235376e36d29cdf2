"""Which attack to run, what it needs, and how it departs from the published one.

TextAttack is slow to import, so only a `module:Class` recipe makes this module import it.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from treated.attacks import hub
from treated.data import resources
from treated.errors import UserError, unknown

VERSION = 2  # raise it when any attack's output changes: cache keys hold it
GOALS = ("flip", "confident", "adaptive")
VECTORS = "counterfitted-vectors"

# Each recipe's class in TextAttack, and those of its parts that need data or that act otherwise
# than as published. (The greedy search does so only where a swap can split a word.)
RECIPES = {
    "pwws": ("PWWSRen2019", "StopwordModification WordSwapWordNet"),
    "genetic": (
        "GeneticAlgorithmAlzantot2018",
        "StopwordModification WordSwapEmbedding Google1BillionWordsLanguageModel "
        "AlzantotGeneticAlgorithm",
    ),
    "textfooler": ("TextFoolerJin2019", "WordSwapEmbedding PartOfSpeech UniversalSentenceEncoder"),
    "deepwordbug": ("DeepWordBugGao2018", "StopwordModification"),
    "textbugger": (
        "TextBuggerLi2018",
        "StopwordModification WordSwapEmbedding UniversalSentenceEncoder GreedyWordSwapWIR",
    ),
    "bae": (
        "BAEGarg2019",
        "StopwordModification WordSwapMaskedLM PartOfSpeech UniversalSentenceEncoder",
    ),
}
_MODELS = {
    "UniversalSentenceEncoder": hub.SENTENCE_ENCODER,
    "Google1BillionWordsLanguageModel": hub.LANGUAGE_MODEL,
    "WordSwapMaskedLM": hub.MASKED_LANGUAGE_MODEL,
}
_STAND_INS = {
    "UniversalSentenceEncoder": "MiniLM, with rescaled thresholds, stands in for the Universal "
    "Sentence Encoder.",
    "Google1BillionWordsLanguageModel": "DistilGPT2 stands in for Google's billion-word language "
    "model.",
    "AlzantotGeneticAlgorithm": "Mended: fitter parents are preferred, and crossover keeps to the "
    "cap on changed words.",
    "GreedyWordSwapWIR": "Mended: the search keeps its place after a word is split.",
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AttackSpec:
    recipe: str  # a key of RECIPES, or module:Class
    goal: str = "flip"
    seed: int = 0
    query_budget: int | None = None  # for each text; an adaptive attack has it for each search
    time_limit: float | None = None  # seconds for each text
    accelerate: bool = True
    stop_words: str = "nltk"

    def __post_init__(self) -> None:
        if self.goal not in GOALS:
            raise UserError(f"Unknown attack goal {self.goal!r}: choose from {', '.join(GOALS)}.")
        if self.query_budget is not None and self.query_budget < 1:
            raise UserError(f"The query budget must be at least 1, not {self.query_budget}.")
        if self.time_limit is not None and not self.time_limit > 0:
            raise UserError(f"The time limit must be above 0 seconds, not {self.time_limit}.")
        if self.stop_words not in ("nltk", "sklearn"):
            raise UserError(f"Unknown stop list {self.stop_words!r}: choose nltk or sklearn.")


def check_recipe(name: str) -> None:
    _parts(name)


def describe(spec: AttackSpec) -> dict[str, Any]:
    """What is recorded beside an attack's results. Needed files are downloaded if missing."""
    parts = _parts(spec.recipe)
    fingerprints = {name: resources.fingerprint(name) for name in _lexicons(spec, parts)}
    for part, model in _MODELS.items():
        if part in parts:
            fingerprints[model] = hub.model_folder(model).name
    return {
        "stand_ins": list(_stand_ins(spec, parts)),
        "resources": fingerprints,
        "stop_words": spec.stop_words if "StopwordModification" in parts else "the recipe's own",
    }


def fetch(spec: AttackSpec) -> None:
    """Download all that the attack needs, and the full counter-fitted vectors if possible."""
    if "WordSwapEmbedding" in _parts(spec.recipe):
        try:
            resources.locate(VECTORS)
        except UserError as error:
            logger.warning("%s A table of nearest neighbours will stand in.", error)
    describe(spec)


def neighbour_source(recipe: str) -> str:
    """The resource from which a recipe takes counter-fitted neighbours."""
    if resources.available(VECTORS):
        return VECTORS
    return "counterfitted-genetic" if recipe == "genetic" else "counterfitted"


def _parts(recipe: str) -> set[str]:
    if recipe in RECIPES:
        return set(RECIPES[recipe][1].split())
    if ":" in recipe:
        from treated.attacks.engine.recipes import parts_named_by

        return parts_named_by(recipe)
    raise unknown("attack recipe", recipe, RECIPES)


def _lexicons(spec: AttackSpec, parts: set[str]) -> Iterator[str]:
    if "StopwordModification" in parts and spec.stop_words == "nltk":
        yield "stopwords"
    if "WordSwapWordNet" in parts:
        yield "wordnet"
    if "WordSwapEmbedding" in parts:
        yield neighbour_source(spec.recipe)
    if "PartOfSpeech" in parts:
        yield "tagger"


def _stand_ins(spec: AttackSpec, parts: set[str]) -> Iterator[str]:
    if "StopwordModification" in parts and spec.stop_words == "sklearn":
        yield "scikit-learn's stop list stands in for NLTK's."
    if "WordSwapEmbedding" in parts and neighbour_source(spec.recipe) != VECTORS:
        yield "A table of at most 8 neighbours a word stands in for the counter-fitted vectors."
    yield from (sentence for part, sentence in _STAND_INS.items() if part in parts)
