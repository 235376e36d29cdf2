"""Several searches that take turns, so that a GPU scores their queries in one batch."""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from treated.models.classifier import Classifier, Floats, Prediction


@contextmanager
def own_random_state() -> Iterator[None]:
    """Undo whatever the block does to the global generators, from which TextAttack draws."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


class _Stopped(BaseException):
    """Unwinds a search once another has failed; a search takes an Exception for its text's."""


@dataclass
class _Request:
    texts: Sequence[str]
    answer: Floats | Exception | None = None


class SharedBatch(Classifier):
    """Each search is a thread, but only one runs at a time, until it next asks the victim.

    When all are waiting, their texts are scored together. So searches may share caches without
    locks, and each keeps its own stream of random numbers.
    """

    def __init__(self, victim: Classifier) -> None:
        self.victim = victim
        self.labels, self.unknown_token = victim.labels, victim.unknown_token
        self._turn = threading.Condition()
        self._requests: list[_Request] = []
        self._running = 0
        self._failure: BaseException | None = None

    def run(self, searches: Sequence[Callable[[], None]]) -> None:
        self._running = len(searches)
        threads = [threading.Thread(target=self._run, args=(s,), daemon=True) for s in searches]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException as interruption:
            self._failure = interruption
            with self._turn:
                self._turn.notify_all()
        if self._failure:
            raise self._failure

    def _run(self, search: Callable[[], None]) -> None:
        with self._turn:
            try:
                if not self._failure:
                    search()
            except BaseException as error:
                self._failure = self._failure or error
            self._running -= 1
            self._turn.notify_all()

    def predict(self, texts: Sequence[str]) -> Prediction:
        request = _Request(texts)
        self._requests.append(request)
        with own_random_state():
            while request.answer is None and not self._failure:
                if len(self._requests) == self._running:
                    requests, self._requests = self._requests, []
                    self._answer(requests)
                    self._turn.notify_all()
                else:
                    self._turn.wait()
        if request.answer is None or self._failure:
            raise _Stopped
        if isinstance(request.answer, Exception):
            raise request.answer
        return Prediction(request.answer)

    def _answer(self, requests: list[_Request]) -> None:
        try:
            probabilities = self.victim([text for request in requests for text in request.texts])
        except Exception as error:
            if len(requests) == 1:
                requests[0].answer = error
            else:  # only the search whose text is at fault should fail
                for request in requests:
                    self._answer([request])
            return
        ends = np.cumsum([len(request.texts) for request in requests])
        for request, rows in zip(requests, np.split(probabilities, ends[:-1]), strict=True):
            request.answer = rows
