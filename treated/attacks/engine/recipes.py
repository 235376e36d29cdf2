"""Builds TextAttack's own recipes, with stand-ins for the parts that cannot be used as they are."""

import importlib
import inspect
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import textattack
import torch
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.constraints.pre_transformation import StopwordModification
from textattack.constraints.semantics import WordEmbeddingDistance
from textattack.goal_functions import ClassificationGoalFunction

from treated.attacks.engine import constraints, searches, swaps
from treated.attacks.engine.goals import FastGoal, Goal, Victim
from treated.attacks.engine.language_model import LikeliestSwaps
from treated.attacks.engine.sentence_encoder import FastSimilarMeaning, SimilarMeaning
from treated.attacks.spec import RECIPES, VECTORS, AttackSpec, neighbour_source
from treated.data import lexicons
from treated.errors import UserError


def recipe_class(name: str) -> Any:
    if name in RECIPES:
        return getattr(textattack.attack_recipes, RECIPES[name][0])
    module, _, attribute = name.partition(":")
    try:
        recipe = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"Cannot import the attack recipe {name!r}: {error}") from error
    if not inspect.isclass(recipe) or not callable(getattr(recipe, "build", None)):
        raise UserError(f"{name!r} is not a TextAttack recipe: it has no build(model_wrapper).")
    return recipe


def parts_named_by(name: str) -> set[str]:
    """The TextAttack classes that a recipe's module imports by name."""
    return {
        key
        for key, value in vars(_module(recipe_class(name))).items()
        if inspect.isclass(value) and value.__module__.startswith("textattack.")
    }


def _module(recipe: Any) -> ModuleType:
    return sys.modules[recipe.build.__module__]


# It warns of every victim that is not one of TextAttack's own.
@mock.patch(
    "textattack.shared.validators.validate_model_goal_function_compatibility", lambda *_: None
)
def build_attack(spec: AttackSpec, victim: Victim, device: str) -> textattack.Attack:
    """The recipe's constraints, transformation and search, with the spec's goal."""
    textattack.shared.utils.device = torch.device(device)
    recipe, parts = recipe_class(spec.recipe), parts_named_by(spec.recipe)
    try:
        with ExitStack() as replacements:
            for name, stand_in in _stand_ins(spec, victim, device).items():
                if name in parts:
                    replacements.enter_context(mock.patch.object(_module(recipe), name, stand_in))
            published = recipe.build(victim)
    except UserError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise UserError(f"Cannot build the attack recipe {spec.recipe!r}: {reason}") from error
    if not isinstance(published.goal_function, ClassificationGoalFunction):
        raise UserError(f"The recipe {spec.recipe!r} does not attack classifiers.")
    if not published.is_black_box:
        raise UserError(f"The recipe {spec.recipe!r} needs gradients; victims give probabilities.")

    search = published.search_method
    if isinstance(search, searches.Genetic):
        search.caps = [c for c in published.constraints if isinstance(c, MaxWordsPerturbed)]
    budget = min(spec.query_budget or math.inf, published.goal_function.query_budget)
    goal = (FastGoal if spec.accelerate else Goal)(victim, spec.goal, budget)
    kind, before = textattack.Attack, published.pre_transformation_constraints
    if spec.accelerate and spec.recipe in RECIPES:  # another may depend on TextAttack's caches
        kind, before = searches.FastAttack, [constraints.Remembered(each) for each in before]
    return kind(goal, [*before, *published.constraints], published.transformation, search)


def _stand_ins(spec: AttackSpec, victim: Victim, device: str) -> dict[str, Callable[..., Any]]:
    fast, source = spec.accelerate, neighbour_source(spec.recipe)

    def stop_words(stopwords: Any = None, language: str = "english") -> StopwordModification:
        if stopwords is None and language == "english":
            stopwords = lexicons.stop_words(spec.stop_words)
        return StopwordModification(stopwords, language)

    def neighbours(max_candidates: int = 15, embedding: Any = None) -> Any:
        if embedding is None:
            return swaps.NeighbourSwap(source, max_candidates)
        return textattack.transformations.WordSwapEmbedding(max_candidates, embedding)

    def distance(embedding: Any = None, **options: Any) -> Any:
        if embedding is None and source != VECTORS:
            return constraints.TabledDistance()
        return WordEmbeddingDistance(embedding or swaps.counterfitted(), **options)

    stand_ins: dict[str, Callable[..., Any]] = {
        "StopwordModification": stop_words,
        "WordSwapEmbedding": neighbours,
        "WordEmbeddingDistance": distance,
        "WordSwapWordNet": swaps.WordNetSwap,
        "WordSwapHomoglyphSwap": swaps.HomoglyphSwap,
        "WordSwapMaskedLM": partial(swaps.FastMaskedLMSwap if fast else swaps.MaskedLMSwap, device),
        "PartOfSpeech": constraints.SamePartOfSpeech,
        "UniversalSentenceEncoder": partial(FastSimilarMeaning if fast else SimilarMeaning, device),
        "Google1BillionWordsLanguageModel": partial(LikeliestSwaps, device),
        "AlzantotGeneticAlgorithm": searches.FastGenetic if fast else searches.Genetic,
        "GreedyWordSwapWIR": partial(
            searches.FastGreedy if fast else searches.Greedy, unk_token=victim.model.unknown_token
        ),
    }
    if fast:
        stand_ins["LevenshteinEditDistance"] = constraints.FastEditDistance
    return stand_ins
