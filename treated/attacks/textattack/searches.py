"""TextAttack's searches with their bugs fixed, and faster forms that take the same steps."""

import math
from collections.abc import Callable
from itertools import chain, islice, takewhile
from typing import Any

import numpy as np
import torch
from textattack import Attack
from textattack.constraints import Constraint
from textattack.search_methods import AlzantotGeneticAlgorithm, GreedyWordSwapWIR, PopulationMember
from textattack.shared import AttackedText

from treated.attacks.textattack.goals import SUCCEEDED, GoalFunction
from treated.attacks.textattack.lazy_text import LazyText
from treated.attacks.textattack.swaps import WordNetSwap
from treated.text import Edit

_CHARACTERS_THAT_SETTLE_ORDER = 64


class Greedy(GreedyWordSwapWIR):
    """Words are ranked by their place in the original, which a split word shifts."""

    def perform_search(self, initial_result: Any) -> Any:
        unshifted = self.get_transformations
        self.get_transformations = lambda *texts, **options: unshifted(
            *texts, shifted_idxs=True, **options
        )
        try:
            return super().perform_search(initial_result)
        finally:
            self.get_transformations = unshifted

    get_transformations: Any  # set by the attack


class FastGreedy(Greedy):
    synonyms: Callable[[str], list[str]] | None = None  # set by the attack, if it allows them all

    def _get_index_order(self, initial_text: AttackedText, max_len: int = -1) -> tuple[Any, bool]:
        """PWWS's ranking, with the swaps of all words in one batch rather than a batch a word."""
        if self.wir_method != "weighted-saliency" or self.truncate_words_to is not None:
            return super()._get_index_order(initial_text, max_len)
        _, indices = self.get_indices_to_order(initial_text)
        masked, over = self.get_goal_results(
            [initial_text.replace_word_at_index(index, self.unk_token) for index in indices]
        )
        if over:
            return indices, over
        counts, scores, over = self._score_swaps(initial_text, indices)
        if over:
            return indices, over
        remaining = iter(scores)
        gains = [max(islice(remaining, count), default=0.0) for count in counts]
        saliency = torch.Tensor([result.score for result in masked]).softmax(0).numpy()
        return np.array(indices)[(-(saliency * np.array(gains))).argsort()], over

    def _score_swaps(
        self, text: AttackedText, indices: list[int]
    ) -> tuple[list[int], list[float], bool]:
        """How many swaps each word has, their scores in a row, and whether the budget is spent."""
        goal = self.goal_function
        if self.synonyms and type(text) is LazyText and not goal.steering:
            edits = [_swaps(text, index, self.synonyms(text.words[index])) for index in indices]
            scores, over = goal.score_edits(text.text, list(chain.from_iterable(edits)))
            return list(map(len, edits)), scores, over
        swaps = [self.get_transformations(text, text, indices_to_modify=[i]) for i in indices]
        results, over = self.get_goal_results(list(chain.from_iterable(swaps)))
        return list(map(len, swaps)), [result.score for result in results], over


class Genetic(AlzantotGeneticAlgorithm):
    """TextAttack's favours the worst parents, and lets a child outgrow the cap on changes."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.temp = -self.temp  # it weighs a parent by exp(-score / temp)
        self.caps: list[Constraint] = []
        self.checks_everything, self.post_crossover_check = self.post_crossover_check, True

    temp: float
    post_crossover_check: bool

    def _post_crossover_check(self, *texts: AttackedText) -> bool:
        if self.checks_everything:
            return super()._post_crossover_check(*texts)
        child, _, _, original = texts
        return all(cap._check_constraint(child, original) for cap in self.caps)


class FastGenetic(Genetic):
    def _crossover_operation(
        self, first: PopulationMember, second: PopulationMember
    ) -> tuple[AttackedText, dict[str, Any]]:
        taken = np.random.uniform(size=first.num_words) < 0.5  # the same draws, all at once
        key = "num_candidate_transformations"
        counts = np.where(taken, second.attributes[key], first.attributes[key])
        indices = [i for i in first.attacked_text.all_words_diff(second.attacked_text) if taken[i]]
        words = [second.words[index] for index in indices]
        return first.attacked_text.replace_words_at_indices(indices, words), {key: counts}


class FastAttack(Attack):
    """Filters candidates without spelling them out, which TextAttack's caches and sorting do."""

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.search_method.get_unchecked = self.get_unchecked
        if isinstance(self.transformation, WordNetSwap) and not self.constraints:
            self.search_method.synonyms = self.transformation._get_replacement_words

    def clear_cache(self, recursive: bool = True) -> None:
        super().clear_cache(recursive)
        if recursive and hasattr(self.transformation, "clear_cache"):
            self.transformation.clear_cache()

    def get_unchecked(
        self, current_text: AttackedText, original_text: AttackedText, **options: Any
    ) -> list[AttackedText]:
        """The candidates in the order of `get_transformations`, before any constraint sees them."""
        texts = self._get_transformations_uncached(current_text, original_text, **options)
        return _alphabetical(texts, current_text)

    def get_transformations(
        self, current_text: AttackedText, original_text: AttackedText | None = None, **options: Any
    ) -> list[AttackedText]:
        texts = self._get_transformations_uncached(current_text, original_text, **options)
        return self.filter_transformations(texts, current_text, original_text)

    def filter_transformations(
        self,
        transformed_texts: list[AttackedText],
        current_text: AttackedText,
        original_text: AttackedText | None = None,
    ) -> list[AttackedText]:
        texts = transformed_texts
        if not _are_edits(texts, current_text):
            return super().filter_transformations(texts, current_text, original_text)
        for constraint in self.constraints:
            if texts:
                reference = original_text if constraint.compare_against_original else current_text
                texts = constraint.call_many(texts, reference)
        return _alphabetical(texts, current_text)


def _swaps(text: LazyText, index: int, words: list[str]) -> list[Edit]:
    """The edits of `get_transformations`, in its order, without a text for each."""
    word, start = text.words[index], text.starts[index]
    end = start + len(word)
    after = text.text[end : end + _CHARACTERS_THAT_SETTLE_ORDER]
    ordered = sorted(words, key=lambda other: other + after)
    return [Edit(start, end, other) for other in ordered if other != word]


def _are_edits(texts: list[AttackedText], parent: AttackedText) -> bool:
    return all(type(text) is LazyText and text.parent is parent for text in texts)


def _alphabetical(texts: list[AttackedText], parent: AttackedText) -> list[AttackedText]:
    if len(texts) < 2:
        return texts
    if not _are_edits(texts, parent) or len({text.edit[:2] for text in texts}) > 1:
        return sorted(texts, key=lambda text: text.text)
    end = texts[0].edit.end
    after = parent.text[end : end + _CHARACTERS_THAT_SETTLE_ORDER]
    return sorted(texts, key=lambda text: text.edit.replacement + after)


class BestFirstGreedy(FastGreedy):
    """Takes `GreedyWordSwapWIR`'s steps, and checks only the candidates that can decide one.

    Each constraint must judge a candidate on its own, and one must give a `similarity_score`.
    """

    goal_function: GoalFunction

    def perform_search(self, initial_result: Any) -> Any:
        current, original = initial_result, initial_result.attacked_text
        order, _ = self._get_index_order(original)
        for index in order:
            texts = self.get_unchecked(
                current.attacked_text, original, indices_to_modify=[index], shifted_idxs=True
            )
            results = self._contenders(texts, current, original)
            if results and results[0].score > current.score:
                current = results[0]
                if current.goal_status == SUCCEEDED:
                    successes = takewhile(lambda result: result.goal_status == SUCCEEDED, results)
                    return max(successes, key=_similarity)
        return current

    def _contenders(
        self, texts: list[AttackedText], current: Any, original: AttackedText
    ) -> list[Any]:
        """The head of the list that checking every text would give: best first, ties as given."""
        goal = self.goal_function

        def allowed(results: list[Any]) -> list[Any]:
            unchecked = [result.attacked_text for result in results]
            kept = self.filter_transformations(unchecked, current.attacked_text, original)
            ids = set(map(id, kept))  # comparing texts would spell them out
            return goal.judge([result for result in results if id(result.attacked_text) in ids])

        answers = goal.ask(texts)
        # Among texts that fool the victim it is similarity, or the guard, that decides.
        passed = allowed([each for each in answers if each.goal_status == SUCCEEDED])
        if successes := [each.score for each in passed if each.goal_status == SUCCEEDED]:
            # With several classes a miss can outscore a success, which rules that success out.
            bar = math.nextafter(min(successes), -math.inf)
        else:
            bar = max(each.score for each in [current, *passed])

        queue, start, end = goal.misses_by_promise(answers), 0, 1
        while batch := [result for ceiling, result in queue[start:end] if ceiling > bar]:
            passed += allowed(batch)
            bar = max([bar, *(each.score for each in passed if each.goal_status != SUCCEEDED)])
            start, end = end, end + max(end // 2, 1)  # where many are refused, larger batches pay
        passed_ids = set(map(id, passed))
        return sorted((a for a in answers if id(a) in passed_ids), key=lambda each: -each.score)


def _similarity(result: Any) -> Any:
    return result.attacked_text.attack_attrs["similarity_score"]
