"""The search that all the disguises share.

1. Score each start: a style, or several, applied everywhere.
2. Apply the best starts to their most important 1, 2, 3, 4, 6, 9... sites only.
3. While nothing meets the goal, climb: write single sites anew or undo them, and combine the
   moves that helped. The worse half of the climbers is dropped after every second round.
4. Undo all the changes that the goal does not need.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from treated.attacks.base import Goal
from treated.attacks.disguises.style import Draft, Message, Site, Style, pick
from treated.lazy import cached_property

T = TypeVar("T")
_PROBES = 64


def ranked_words(message: Message, goal: Goal) -> list[Site]:
    """The words, first those whose removal brings the goal nearest.

    A long text is probed in blocks, and then the words of its best blocks one by one.
    """

    def ranked(sites: list[Site]) -> list[Site]:
        groups = blocks(sites, _PROBES)
        probes = [message.written(dict.fromkeys(group, " ")) for group in groups]
        order = np.argsort(-goal.progress(probes, probe=True), kind="stable")
        return [site for index in order for site in groups[index]]

    if not message.words:
        return []
    sites = ranked(list(message.words))
    return ranked(sites[:_PROBES]) + sites[_PROBES:] if len(sites) > _PROBES else sites


def blocks(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """At most `most` runs of neighbouring items."""
    size = -(-len(items) // most) or 1
    return [items[start : start + size] for start in range(0, len(items), size)]


def prefixes(items: Sequence[T]) -> list[Sequence[T]]:
    """The first 1, 2, 3, 4, 6, 9... items, and all of them."""
    lengths, length = [], 1
    while length < len(items):
        lengths.append(length)
        length += max(length // 2, 1)
    return [*(items[:length] for length in lengths), items]


Move = tuple[Site, str | None]  # None undoes the site's change
_UNDO_BLOCKS, _UNDO_ROUNDS = 32, 5


class Effort(NamedTuple):
    starts: int  # how many are followed
    moves: int  # tried in one round of climbing
    rounds: int  # of all climbers together


@dataclass(frozen=True)
class Attempt:
    draft: Draft
    # Only these sites take padding, so a search keeps to the growth limit of its start.
    padded: Mapping[Site, Style] = field(default_factory=dict)

    def __or__(self, other: "Attempt") -> "Attempt":
        return Attempt(self.draft | other.draft, {**self.padded, **other.padded})

    def after(self, moves: Iterable[Move]) -> "Attempt":
        changes = {**self.draft, **dict(moves)}
        draft = {site: written for site, written in changes.items() if written is not None}
        return Attempt(draft, self.padded)

    @property
    def added_words(self) -> int:
        return sum(len(self.draft.get(site, "").split()) for site in self.padded)

    @property
    def size(self) -> int:
        return self.added_words + len(self.draft.keys() - self.padded.keys())


class Score(NamedTuple):
    met: bool
    progress: float


class Search:
    def __init__(
        self, message: Message, goal: Goal, rng: Generator, styles: Sequence[Style], effort: Effort
    ) -> None:
        """`styles` are those in which a word may be written anew."""
        self.message, self.goal, self.rng = message, goal, rng
        self.styles, self.effort = styles, effort
        self._known: dict[str, Score] = {}
        self._credit = np.ones(len(styles))  # a style whose moves were kept is drawn more often

    def run(self, starts: Sequence[Attempt]) -> str:
        starts = self.best_first([start for start in starts if start.draft])
        if not starts:
            return self.message.text
        leaders = sorted(self._meeting(starts), key=lambda start: start.added_words) or starts
        partial = [self._best_part(start) for start in leaders[: self.effort.starts]]
        found = self._meeting(partial) or [self._climb(self.best_first(partial + starts))]
        best = min(found, key=lambda attempt: attempt.size)
        return self.message.written(self._without_needless(best).draft)

    def best_first(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        """Attempts that give the same text count once."""
        distinct = list({self.message.written(each.draft): each for each in attempts}.values())
        scored = zip(self._scores(distinct), distinct, strict=True)
        return [attempt for _, attempt in sorted(scored, key=lambda pair: pair[0], reverse=True)]

    def _scores(self, attempts: Sequence[Attempt]) -> list[Score]:
        texts = [self.message.written(attempt.draft) for attempt in attempts]
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            for text, progress in zip(new, self.goal.progress(new).tolist(), strict=True):
                self._known[text] = Score(progress > -np.inf and self.goal.met(text), progress)
        return [self._known[text] for text in texts]

    def _meeting(self, attempts: Sequence[Attempt]) -> list[Attempt]:
        scored = zip(attempts, self._scores(attempts), strict=True)
        return [attempt for attempt, score in scored if score.met]

    @cached_property
    def _words(self) -> list[Site]:
        return ranked_words(self.message, self.goal) if self.styles else []

    def _best_part(self, start: Attempt) -> Attempt:
        """The smallest leading part of a start that meets the goal, else the nearest to it."""
        places = {
            site: rank / len(sites)
            for sites in (self._words, start.padded)
            for rank, site in enumerate(sites)
        }
        moves = sorted(start.draft.items(), key=lambda move: places[move[0]])
        parts = [Attempt(dict(part), start.padded) for part in prefixes(moves)]
        return (self._meeting(parts) or self.best_first(parts))[0]

    def _climb(self, attempts: list[Attempt]) -> Attempt:
        climbers, rounds = attempts[: self.effort.starts], 0
        while rounds < self.effort.rounds:
            for index in 2 * list(range(len(climbers))):
                climbers[index] = self._step(climbers[index])
                if self._meeting([climbers[index]]):
                    return climbers[index]
                rounds += 1
            climbers = self.best_first(climbers)[: -(-len(climbers) // 2)]
        return climbers[0]

    def _step(self, attempt: Attempt) -> Attempt:
        """Moves that change nothing are kept too, to cross the flat parts of a guard's score."""
        moves = self._moves(attempt)
        now, *scores = self._scores([attempt, *(attempt.after([move]) for move in moves)])
        best_at: dict[Site, Move] = {}
        for score, move in sorted(zip(scores, moves, strict=True), key=lambda pair: pair[0])[::-1]:
            if score >= now and move[0] not in best_at:
                best_at[move[0]] = move
                if score > now and (style := moves[move]) is not None:
                    self._credit[style] += 1
        combined = [attempt.after(part) for part in prefixes(list(best_at.values()))]
        return (self._meeting(combined) or self.best_first(combined[::-1]))[0]

    def _moves(self, attempt: Attempt) -> dict[Move, int | None]:
        """Moves, each with the number of its word style if it has one."""
        rng, words, changed = self.rng, self._words, list(attempt.draft)
        padded = list(attempt.padded)
        moves: dict[Move, int | None] = {}
        shares = self._credit / (self._credit.sum() or 1)
        for _ in range(self.effort.moves):
            if changed and rng.random() < 0.25:
                moves[pick(changed, rng), None] = None
            elif padded and (not words or rng.random() < 0.3):
                site = pick(padded, rng)
                moves[site, attempt.padded[site].at(self.message, site, rng)] = None
            elif words:
                # Log-uniform in rank: important words come up often, and every word can.
                site = words[int(4 * (len(words) / 4 + 1) ** rng.random()) - 4]
                style = int(rng.choice(len(shares), p=shares))
                moves[site, self.styles[style].at(self.message, site, rng)] = style
        return moves

    def _without_needless(self, attempt: Attempt) -> Attempt:
        for _ in range(_UNDO_ROUNDS if self._meeting([attempt]) else 0):
            undoings = blocks([(site, None) for site in attempt.draft], _UNDO_BLOCKS)
            scores = self._scores([attempt.after(undoing) for undoing in undoings])
            ranked = sorted(zip(scores, undoings, strict=True), key=lambda pair: pair[0])[::-1]
            needless = [undoing for score, undoing in ranked if score.met]
            if not needless:
                break
            attempt = self._meeting([attempt.after(chain(*p)) for p in prefixes(needless)])[-1]
        return attempt
