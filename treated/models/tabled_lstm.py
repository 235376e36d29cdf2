"""LSTM scores of many edits of one text, reusing the states before each edit."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from treated.models.lstm import WordLSTM
from treated.models.splices import Splice
from treated.models.vocabulary import PADDING_ID


class TabledLSTM:
    """Holds every word's input projection, so that a step is one matrix product."""

    @torch.no_grad()
    def __init__(self, network: WordLSTM, max_length: int) -> None:
        self.max_length = max_length
        from_input, from_state, input_bias, state_bias = network.lstm.parameters()
        self.units = network.lstm.hidden_size
        # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
        halves = torch.tensor([0.5, 0.5, 1.0, 0.5]).repeat_interleave(self.units)
        views = network.embedding.views(network.embedding.table.weight[None])[0].transpose(0, 1)
        projected = views.contiguous() @ (from_input.T * halves)
        self.inputs = projected.add_((input_bias + state_bias) * halves).numpy()
        self.recurrent = (from_state.T * halves).contiguous()
        self._halves, self._offsets = halves.numpy(), (1 - halves).numpy()

    def step(self, ids: NDArray[np.int64] | list[int], states: NDArray[np.float32]) -> None:
        """Advance, in place, the hidden states, cells and maxima: [3, texts, views, units]."""
        hidden, cells, peaks = states
        gates = (torch.from_numpy(hidden) @ self.recurrent).numpy()
        gates += self.inputs[ids]
        np.tanh(gates, out=gates)
        enter, keep, content, show = gates.reshape(*hidden.shape[:2], 4, -1).transpose(2, 0, 1, 3)
        gates *= self._halves
        gates += self._offsets
        cells *= keep
        cells += enter * content
        np.tanh(cells, out=hidden)
        hidden *= show
        np.maximum(peaks, hidden, out=peaks)

    def around(self, ids: list[int]) -> "EditedLSTM":
        return EditedLSTM(self, ids)


class EditedLSTM:
    """One text's state before every token; an edit reads only from its own position on."""

    def __init__(self, tables: TabledLSTM, ids: list[int]) -> None:
        self._tables = tables
        self._ids = ids
        start = np.zeros((3, 1, tables.inputs.shape[1], tables.units), dtype=np.float32)
        start[2] = -np.inf
        self._states = start

    def _states_before(self, places: list[int]) -> NDArray[np.float32]:
        """The text itself is read only as far as an edit has needed."""
        states = self._states
        if (known := states.shape[1]) <= max(places):
            states = states.take(np.arange(max(places) + 1), axis=1, mode="clip")
            for place in range(known, states.shape[1]):
                states[:, place] = states[:, place - 1]
                self._tables.step(self._ids[place - 1 : place], states[:, place : place + 1])
            self._states = states  # whole, so another thread never sees it half filled
        return states.take(places, axis=1)

    def _rest(self, splice: Splice) -> list[int]:
        room = max(self._tables.max_length - splice.start, 0)
        rest = [*splice.new, *self._ids[splice.end : splice.end + room]][:room]
        return rest if rest or splice.start else [PADDING_ID]

    def pool(self, splices: Sequence[Splice]) -> Tensor:
        rests = [self._rest(splice) for splice in splices]
        # Longest first, so that the texts still being read are always the leading rows.
        order = sorted(range(len(rests)), key=lambda index: -len(rests[index]))
        lengths = np.array([len(rests[index]) for index in order])
        ids = np.zeros((len(order), lengths[0]), dtype=np.int64)
        for row, index in zip(ids, order, strict=True):
            row[: len(rests[index])] = rests[index]
        states = self._states_before([splices[index].start for index in order])
        for place in range(lengths[0]):
            reading = np.count_nonzero(lengths > place)
            self._tables.step(ids[:reading, place], states[:, :reading])
        return torch.from_numpy(states[2, np.argsort(order)]).flatten(1)
