"""The goals `flip` and `confident`, as TextAttack scores them and accelerated."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from textattack.goal_function_results import (
    ClassificationGoalFunctionResult,
    GoalFunctionResultStatus,
)
from textattack.goal_functions import UntargetedClassification
from textattack.models.wrappers import ModelWrapper
from textattack.shared import AttackedText

from treated.attacks.engine.lazy_text import LazyText
from treated.models.classifier import Classifier, Floats
from treated.text import Edit

CONFIDENT_BELOW = 0.1
SUCCEEDED, SEARCHING = GoalFunctionResultStatus.SUCCEEDED, GoalFunctionResultStatus.SEARCHING
_QUERIES_BETWEEN_CLOCK_CHECKS = 64
_ROUNDING = 1e-5


class OutOfTime(Exception):
    """The text's time limit has passed."""


def fooled(probabilities: Floats, label: int, goal: str) -> NDArray[np.bool_]:
    """Whether each row of probabilities meets the goal, guards aside."""
    flipped = probabilities.argmax(-1) != label
    return (
        flipped & (probabilities[..., label] < CONFIDENT_BELOW) if goal == "confident" else flipped
    )


class Victim(ModelWrapper):
    """A classifier as TextAttack sees it. Every query passes here, so the clock is read here."""

    def __init__(self, classifier: Classifier) -> None:
        self.model = classifier
        self.deadline = math.inf

    def __call__(self, texts: Sequence[str]) -> Floats:
        return self._in_time(self.model, texts)

    def edited(self, text: str, edits: Sequence[Edit]) -> Floats:
        return self._in_time(lambda part: self.model.predict_edits(text, part).probabilities, edits)

    def _in_time(self, predict: Any, queries: Sequence[Any]) -> Floats:
        if self.deadline == math.inf:
            return predict(queries)
        answers = []
        for start in range(0, len(queries), _QUERIES_BETWEEN_CLOCK_CHECKS):
            if time.perf_counter() > self.deadline:
                raise OutOfTime
            answers.append(predict(queries[start : start + _QUERIES_BETWEEN_CLOCK_CHECKS]))
        return np.concatenate(answers)


class Goal(UntargetedClassification):
    """TextAttack's untargeted goal. Only texts that the victim gets wrong are skipped."""

    def __init__(self, victim: Victim, name: str, query_budget: float) -> None:
        super().__init__(victim, query_budget=query_budget, model_batch_size=128)
        self.name = name
        self._scores: dict[float, dict[int, float]] = defaultdict(dict)
        self.steering: Any = None  # an adaptive attack sets it, to rescore results by the guard

    def _should_skip(self, model_output: Any, attacked_text: AttackedText) -> bool:
        return super()._is_goal_complete(model_output, attacked_text)

    def _is_goal_complete(self, model_output: Any, attacked_text: AttackedText) -> bool:
        return bool(fooled(model_output.numpy(), self.ground_truth_output, self.name))

    def get_results(
        self, attacked_text_list: list[AttackedText], check_skip: bool = False
    ) -> tuple[list[Any], bool]:
        results = self._results(attacked_text_list, check_skip)
        if self.steering:
            self.steering.revise(results)
        for result in results:
            result.score = self.tied(result.score)
        return results, self.num_queries == self.query_budget

    def tied(self, score: float) -> float:
        """An earlier score that differs from this one by rounding alone, else this one.

        Rounding varies with the batch, and a search would take it for progress. Scores are compared
        as log-odds, within each of the adaptive goal's tiers.
        """
        tier, part = divmod(score, 1)
        if not 0 < part < 1:
            return score
        key, seen = round(math.log(part / (1 - part)) / _ROUNDING), self._scores[tier]
        return (
            seen.get(key) or seen.get(key - 1) or seen.get(key + 1) or seen.setdefault(key, score)
        )

    def clear_cache(self) -> None:
        super().clear_cache()
        self._scores.clear()

    def _results(self, texts: list[AttackedText], check_skip: bool) -> list[Any]:
        return super().get_results(texts, check_skip)[0]


class FastGoal(Goal):
    """The same results, from edits rather than whole texts, and for a whole batch at a time."""

    def __init__(self, victim: Victim, name: str, query_budget: float) -> None:
        super().__init__(victim, name, query_budget)
        self._known: dict[str, dict[Edit, Floats]] = defaultdict(dict)

    def clear_cache(self) -> None:
        super().clear_cache()
        self._known.clear()

    def _results(self, texts: list[AttackedText], check_skip: bool) -> list[Any]:
        if self.query_budget < math.inf:
            texts = texts[: self.query_budget - self.num_queries]
        if not texts:
            return []
        self.num_queries += len(texts)
        label, probabilities = self.ground_truth_output, self._probabilities(texts)
        outputs = probabilities.argmax(-1).tolist()
        scores = (1 - probabilities[:, label]).tolist()
        done = fooled(probabilities, label, self.name).tolist()
        results = [
            _Result(text, row, output, SUCCEEDED if met else SEARCHING, score, self)
            for text, row, output, met, score in zip(
                texts, probabilities, outputs, done, scores, strict=True
            )
        ]
        if check_skip and outputs[0] != label:
            results[0].goal_status = GoalFunctionResultStatus.SKIPPED
        return results

    def _probabilities(self, texts: list[AttackedText]) -> Floats:
        if not all(type(text) is LazyText for text in texts):
            return self.model([text.text for text in texts])
        wanted: dict[str, dict[Edit, None]] = defaultdict(dict)
        known = self._known
        for text in texts:
            if text.edit not in known[text.base]:
                wanted[text.base][text.edit] = None
        for base, edits in wanted.items():
            known[base].update(zip(edits, self.model.edited(base, list(edits)), strict=True))
        return np.array([known[text.base][text.edit] for text in texts])


class _Result(ClassificationGoalFunctionResult):
    """Made without the inherited checks for tensors, which cost as much as the query."""

    goal_function_result_type = "Classification"

    def __init__(
        self, text: AttackedText, row: Floats, output: int, status: int, score: float, goal: Goal
    ) -> None:
        self.attacked_text = text
        self.raw_output = row
        self.output = output
        self.goal_status = status
        self.score = score
        self.num_queries = goal.num_queries
        self.ground_truth_output = goal.ground_truth_output
