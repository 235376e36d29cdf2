"""A TextAttack recipe as a `treated.Attack`."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import textattack
import torch
from textattack.constraints import PreTransformationConstraint
from textattack.constraints.overlap import MaxWordsPerturbed
from textattack.search_methods import GreedyWordSwapWIR
from textattack.shared import AttackedText

from treated.attacks.base import Attack, Goal
from treated.attacks.recipe_parts import neighbour_source
from treated.attacks.search import search_behind
from treated.attacks.steering import VictimFirst
from treated.attacks.textattack.constraints import Remembered
from treated.attacks.textattack.goals import (
    SEARCHING,
    SUCCEEDED,
    FastGoalFunction,
    GoalFunction,
    Victim,
    edited,
)
from treated.attacks.textattack.lazy_text import attacked_text
from treated.attacks.textattack.recipes import ASSEMBLERS, Assembly, assemble_own, substitutes
from treated.attacks.textattack.searches import FastAttack, Genetic
from treated.classifiers.base import Classifier


class RecipeAttack(Attack):
    """The recipe's transformation, constraints and search method, with the run's goal."""

    def __init__(
        self,
        recipe: Any,
        victim: Classifier,
        device: str,
        accelerate: bool,
        stop_words: str,
        *,
        neighbours: str = "auto",
        lazy: bool = False,
        window: int | None = None,
    ) -> None:
        textattack.shared.utils.device = torch.device(device)
        parts = substitutes(
            device=device,
            fast=accelerate,
            stop_words=stop_words,
            neighbours=neighbour_source(recipe, neighbours),
            mask=victim.unknown_token,
            lazy=lazy,
            window=window,
        )
        wrapper, published = Victim(victim), recipe in ASSEMBLERS
        with _without_compatibility_warnings():
            made = ASSEMBLERS[recipe](parts) if published else assemble_own(recipe, parts, wrapper)
            mask = made.search.unk_token if isinstance(made.search, GreedyWordSwapWIR) else None
            self.goal = (FastGoalFunction if accelerate else GoalFunction)(wrapper, mask)
        # A user's recipe may depend on TextAttack's caches.
        self.attack = _join(made, self.goal, fast=accelerate and published)
        self.query_budget = made.query_budget

    def perturb(self, text: str, goal: Goal, rng: np.random.Generator) -> str:
        search = search_behind(goal)
        search.query_budget = min(search.query_budget, self.query_budget)
        original = (attacked_text if search.accelerate else AttackedText)(text)
        if not original.words:  # several search methods fail on having nothing to choose from
            return text
        self.goal.begin(search, original)
        try:
            result = self.attack.attack(original, search.label).perturbed_result
            if search.steering:
                result = self._undo_edits(result, original, search.steering)
        finally:
            self.attack.clear_cache()
        # The method ran to its end, so it chose: what else it scored was for ranking, as published.
        perturbed = result.attacked_text.text
        search.found = {perturbed: None} if result.goal_status == SUCCEEDED else {}
        return perturbed

    def _undo_edits(self, result: Any, original: AttackedText, steering: VictimFirst) -> Any:
        """Take back the edits that the guard minds most, as long as the label stays changed.

        Recipes never return to a word, but later edits can make an early, telling one needless.
        """
        goal, attack = self.goal, self.attack
        flagged = result.goal_status == SEARCHING and result.output != goal.ground_truth_output
        if not flagged or result.attacked_text.num_words != original.num_words:
            return result
        goal.steering = steering.by_signal_alone()
        goal.steering.revise(start := goal.candidates([result]))
        result.score = goal.ties.settle(start[0].progress)

        def without(indices: Iterable[Any]) -> list[Any]:
            text = result.attacked_text
            undone = [text.replace_word_at_index(i, original.words[i]) for i in indices]
            for candidate in undone:
                candidate.attack_attrs["last_transformation"] = attack.transformation
            results, _ = goal.get_results(attack.filter_transformations(undone, text, original))
            return sorted((r for r in results if r.score > result.score), key=lambda r: -r.score)

        while better := without(sorted(result.attacked_text.all_words_diff(original))):
            result = better[0]
            for other in better[1:]:  # each helped alone; it may still
                if result.goal_status == SEARCHING:
                    result = next(iter(without(edited(other))), result)
            if result.goal_status == SUCCEEDED:
                break
        return result


def _join(made: Assembly, goal: GoalFunction, fast: bool) -> textattack.Attack:
    constraints = made.constraints
    if isinstance(made.search, Genetic):
        made.search.caps = [each for each in constraints if isinstance(each, MaxWordsPerturbed)]
    if fast:
        constraints = [
            Remembered(each) if isinstance(each, PreTransformationConstraint) else each
            for each in constraints
        ]
    kind = FastAttack if fast else textattack.Attack
    return kind(goal, constraints, made.transformation, made.search)


@contextmanager
def _without_compatibility_warnings() -> Iterator[None]:
    """TextAttack warns of every victim and goal function that is not one of its own."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.funcName != "validate_model_goal_function_compatibility"

    textattack.shared.logger.addFilter(is_news)
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # logger.warn
            yield
    finally:
        textattack.shared.logger.removeFilter(is_news)
