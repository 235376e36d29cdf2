"""A search's goal in the form that TextAttack's search methods call: stock, and accelerated."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import torch
from textattack.goal_function_results import (
    ClassificationGoalFunctionResult,
    GoalFunctionResultStatus,
)
from textattack.goal_functions import UntargetedClassification
from textattack.models.wrappers import ModelWrapper
from textattack.shared import AttackedText

from treated.attacks.search import NO_EDIT, Search, Ties
from treated.attacks.steering import Candidate, VictimFirst
from treated.attacks.textattack.lazy_text import LazyText
from treated.classifiers.base import Classifier, Floats
from treated.text import Edit

SUCCEEDED, SEARCHING = GoalFunctionResultStatus.SUCCEEDED, GoalFunctionResultStatus.SEARCHING


class Victim(ModelWrapper):
    """A classifier as TextAttack sees it. Queries go through the search, which reads the clock."""

    def __init__(self, classifier: Classifier) -> None:
        self.model = classifier
        self.search: Search | None = None

    def __call__(self, texts: Sequence[str]) -> Floats:
        return self.search.predict(texts) if self.search else self.model(texts)


class GoalFunction(UntargetedClassification):
    """`mask` is what the search method hides words with to rank them, if it is known to do so."""

    search: Search
    steering: VictimFirst | None

    def __init__(self, victim: Victim, mask: str | None) -> None:
        super().__init__(victim, model_batch_size=128)
        self.mask = mask
        self.ties = Ties()

    def begin(self, search: Search, original: AttackedText) -> None:
        self.search = self.model.search = search
        self.steering, self.query_budget = search.steering, search.query_budget
        self._know_original(original)

    @property
    def num_queries(self) -> int:
        return self.search.queries

    @num_queries.setter
    def num_queries(self, count: int) -> None:
        self.search.queries = count

    def get_results(
        self, attacked_text_list: list[AttackedText], check_skip: bool = False
    ) -> tuple[list[Any], bool]:
        return self.judge(self.ask(attacked_text_list)), self.num_queries == self.query_budget

    def ask(self, texts: list[AttackedText]) -> list[Any]:
        """The victim's answers, at a query each. None counts as a success until it is judged."""
        return super().get_results(texts)[0]

    def judge(self, results: list[Any]) -> list[Any]:
        """Give answers their final scores, with the guard's say, and keep the successes."""
        if self.steering:
            self._steer(self.steering, results)
        for result in results:
            result.score = self.ties.settle(result.score)
            if result.goal_status == SUCCEEDED and not self._is_probe(result.attacked_text):
                self.search.found[result.attacked_text.text] = None
        return results

    def misses_by_promise(self, answers: list[Any]) -> list[tuple[float, Any]]:
        """Those that do not fool the victim, by the highest score that `judge` can give each."""
        ceiling = (self.steering or VictimFirst).ceiling
        misses = [
            (self.ties.settle(ceiling(candidate)), answer)
            for answer, candidate in zip(answers, self.candidates(answers), strict=True)
            if not candidate.met
        ]
        return sorted(misses, key=lambda miss: -miss[0])

    def clear_cache(self) -> None:
        super().clear_cache()
        self.ties = Ties()

    def candidates(self, results: list[Any]) -> list[Candidate]:
        """Results as a steering takes them: with the victim's own verdicts."""
        if not results:
            return []
        probabilities = np.array([result.raw_output for result in results])
        margins, fooled = self.search.margins(probabilities), self.search.fooled(probabilities)
        return [
            Candidate(*_as_edit(result.attacked_text), margin, result.score, met, edited(result))
            for result, margin, met in zip(results, margins, fooled.tolist(), strict=True)
        ]

    def _steer(self, steering: VictimFirst, results: list[Any]) -> None:
        for result in results:
            result.goal_status = SEARCHING
        results = [result for result in results if not self._is_probe(result.attacked_text)]
        candidates = self.candidates(results)
        steering.revise(candidates)
        for result, candidate in zip(results, candidates, strict=True):
            result.score = candidate.progress
            result.goal_status = SUCCEEDED if candidate.met else SEARCHING

    def _is_probe(self, text: AttackedText) -> bool:
        """The original, or a word masked or deleted only to rank it. All else may be a result."""
        if "last_transformation" in text.attack_attrs:
            return False
        deleted = text.attack_attrs.get("newly_modified_indices") == set()
        ranking = self.mask is not None and (deleted or self.mask in text.text)
        return ranking or text.text == self.search.text

    def _know_original(self, original: AttackedText) -> None:
        self._call_model_cache[original] = torch.tensor(self.search.original)

    def _is_goal_complete(self, model_output: Any, attacked_text: AttackedText) -> bool:
        return bool(self.search.fooled(model_output.numpy()))


class FastGoalFunction(GoalFunction):
    """The same results, from edits rather than whole texts, and for a whole batch at a time."""

    def __init__(self, victim: Victim, mask: str | None) -> None:
        super().__init__(victim, mask)
        self._known: dict[str, dict[Edit, Floats]] = defaultdict(dict)

    def clear_cache(self) -> None:
        super().clear_cache()
        self._known.clear()

    def _know_original(self, original: AttackedText) -> None:
        self._known[original.text][NO_EDIT] = self.search.original

    def ask(self, texts: list[AttackedText]) -> list[Any]:
        search, texts = self.search, texts[: self._spend(len(texts))]
        if not texts:
            return []
        probabilities = self._probabilities(texts)
        outputs = probabilities.argmax(-1).tolist()
        scores = (1 - probabilities[:, search.label]).tolist()
        done = search.fooled(probabilities).tolist()
        return [
            _Result(text, row, output, SUCCEEDED if met else SEARCHING, score, search)
            for text, row, output, met, score in zip(
                texts, probabilities, outputs, done, scores, strict=True
            )
        ]

    def score_edits(self, base: str, edits: list[Edit]) -> tuple[list[float], bool]:
        """The scores of `get_results` for a search with no guard, which needs no more than them."""
        search, scores = self.search, []
        if edits := edits[: self._spend(len(edits))]:
            probabilities = search.predict_edits(base, edits)
            plain = (1 - probabilities[:, search.label]).tolist()
            scores = list(map(cache(self.ties.settle), plain))  # many swaps score the same
            for edit in compress(edits, search.fooled(probabilities).tolist()):
                search.found[edit.apply(base)] = None
        return scores, self.num_queries == self.query_budget

    def _spend(self, wanted: int) -> int:
        """Count as many of these queries as the budget allows."""
        count = int(min(wanted, self.query_budget - self.num_queries))
        self.num_queries += count
        return count

    def _probabilities(self, texts: list[AttackedText]) -> Floats:
        if not all(type(text) is LazyText for text in texts):
            return self.search.predict([text.text for text in texts])
        wanted: dict[str, dict[Edit, None]] = defaultdict(dict)
        known = self._known
        for text in texts:
            if text.edit not in known[text.base]:
                wanted[text.base][text.edit] = None
        for base, edits in wanted.items():
            answers = self.search.predict_edits(base, list(edits))
            known[base].update(zip(edits, answers, strict=True))
        return np.array([known[text.base][text.edit] for text in texts])


class _Result(ClassificationGoalFunctionResult):
    """Made without the inherited checks for tensors, which cost as much as the query."""

    goal_function_result_type = "Classification"

    def __init__(
        self, text: AttackedText, row: Floats, output: int, status: int, score: float, of: Search
    ) -> None:
        self.attacked_text = text
        self.raw_output = row
        self.output = output
        self.goal_status = status
        self.score = score
        self.num_queries = of.queries
        self.ground_truth_output = of.label


def edited(result: Any) -> frozenset[int] | str:
    """The places of the words that the last step changed; the text, if it was made whole."""
    places = result.attacked_text.attack_attrs.get("newly_modified_indices")
    return result.attacked_text.text if places is None else frozenset(places)


def _as_edit(text: AttackedText) -> tuple[str, Edit]:
    return (text.base, text.edit) if isinstance(text, LazyText) else (text.text, NO_EDIT)
