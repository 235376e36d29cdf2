"""Which requests a worker holds. When it is full, whoever takes the most of it gives way."""

import asyncio
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from treated.guard import Verdict
from treated.serving.refusals import Overloaded, Refusal

# A request counts once more for each of these that it holds, which bounds the queue's memory.
CHARACTERS_PER_PLACE = 250_000
SAME_SIZE = 1000  # characters; a request is not put out for one that is hardly smaller


class Ticket:
    """A request in the worker. It can be refused at any moment, and then stops waiting."""

    def __init__(self, client: Hashable, characters: int) -> None:
        self.client = client
        self.size = characters // SAME_SIZE
        self.places = 1 + characters // CHARACTERS_PER_PLACE
        self._refusal: type[Refusal] | None = None
        self._verdicts: list[Verdict] = []
        self._news = asyncio.Event()

    def answer(self, verdicts: list[Verdict]) -> None:
        self._verdicts = verdicts
        self._news.set()

    def refuse(self, refusal: type[Refusal]) -> None:
        self._refusal = self._refusal or refusal
        self._news.set()

    async def next_verdicts(self) -> list[Verdict]:
        await self._news.wait()
        if self._refusal:
            raise self._refusal
        self._news.clear()
        return self._verdicts


class Room:
    """A request is let in while any place is free, whatever it needs."""

    def __init__(self, places: int) -> None:
        self._places = places
        self._tickets: list[Ticket] = []  # the oldest first

    @contextmanager
    def holding(self, ticket: Ticket) -> Iterator[None]:
        if ticket in (losers := self._losers(ticket)):
            raise Overloaded
        for loser in losers:
            self._tickets.remove(loser)
            loser.refuse(Overloaded)
        self._tickets.append(ticket)
        try:
            yield
        finally:
            if ticket in self._tickets:
                self._tickets.remove(ticket)

    def is_full_for(self, client: Hashable) -> bool:
        """Whether even the smallest request of this client's would be refused."""
        return (smallest := Ticket(client, 0)) in self._losers(smallest)

    def requests_of(self, client: Hashable) -> int:
        return sum(ticket.client == client for ticket in self._tickets)

    def _losers(self, newcomer: Ticket) -> list[Ticket]:
        """Who must go to free a place: of the heaviest client, the largest and latest request."""
        losers: list[Ticket] = []
        staying = [newcomer, *reversed(self._tickets)]
        while newcomer in staying and sum(each.places for each in staying[1:]) >= self._places:
            taken: Counter[Hashable] = Counter()
            for ticket in staying:
                taken[ticket.client] += ticket.places
            losers.append(max(staying, key=lambda ticket: (taken[ticket.client], ticket.size)))
            staying.remove(losers[-1])
        return losers
