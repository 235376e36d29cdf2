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

    def step(self, ids: NDArray[np.int64], states: NDArray[np.float32]) -> None:
        """Advance, in place, the hidden states, cells and maxima: [3, texts, views, units]."""
        hidden, cells, peaks = states
        gates = (torch.from_numpy(hidden) @ self.recurrent).numpy()
        gates += self.inputs[ids]
        np.tanh(gates, out=gates)
        enter, keep, content, show = gates.reshape(*hidden.shape[:2], 4, -1).transpose(2, 0, 1, 3)
        cells[:] = ((keep + 1) * cells + (enter + 1) * content) * 0.5
        np.multiply(np.tanh(cells), (show + 1) * 0.5, out=hidden)
        np.maximum(peaks, hidden, out=peaks)

    def around(self, ids: NDArray[np.int64]) -> "EditedLSTM":
        return EditedLSTM(self, ids)


class EditedLSTM:
    """One text's state before every token; an edit reads only from its own position on."""

    def __init__(self, tables: TabledLSTM, ids: NDArray[np.int64]) -> None:
        self._tables = tables
        self._ids = ids.tolist()
        read = ids[: tables.max_length]
        views = tables.inputs.shape[1]
        self._states = np.zeros((3, len(read) + 1, views, tables.units), dtype=np.float32)
        self._states[2] = -np.inf
        for place in range(len(read)):
            self._states[:, place + 1] = self._states[:, place]
            tables.step(read[place : place + 1], self._states[:, place + 1 : place + 2])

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
        starts = [min(splices[index].start, self._tables.max_length) for index in order]
        states = self._states.take(starts, axis=1)
        for place in range(lengths[0]):
            reading = np.count_nonzero(lengths > place)
            self._tables.step(ids[:reading, place], states[:, :reading])
        return torch.from_numpy(states[2, np.argsort(order)]).flatten(1)
