"""WordCNN and the LSTM by table look-up, and scores of edits that reuse the unedited part."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treated.classifiers.base import Singles
from treated.models.vocabulary import PADDING_ID, Vocabulary
from treated.products import product
from treated.text import Edit

_SPACE = re.compile(r"(\s+)")


class Splice(NamedTuple):
    """Put `new` in place of `ids[start:end]`."""

    start: int
    end: int
    new: tuple[int, ...]


class SplitText:
    """A text's ids, untruncated, and where each chunk between white space lies in both."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self.text = text
        self._look_up = vocabulary.ids
        self._max_length = vocabulary.max_length
        # Chunks and gaps alternate. Only the first and last chunks can be empty.
        parts = _SPACE.split(text)
        bounds = list(accumulate(map(len, parts), initial=0))
        self._starts, self._ends = bounds[::2], bounds[1::2]
        self._chunk_ids = list(map(vocabulary.ids, parts[::2]))
        self._first_ids = list(accumulate(map(len, self._chunk_ids), initial=0))
        self.ids = list(chain.from_iterable(self._chunk_ids))
        read = min(len(self.ids), self._max_length)
        self._unchanged = Splice(read, read, ())

    def splices(self, edits: Iterable[Edit]) -> list[Splice]:
        """All edits that the network cannot see give one and the same splice."""
        splices = []
        for (start, end), group in groupby(edits, itemgetter(0, 1)):  # the swaps of one word
            splices += self._splices_at(start, end, [edit.replacement for edit in group])
        return splices

    def _splices_at(self, start: int, end: int, replacements: list[str]) -> list[Splice]:
        # Chunks that only touch the edit count too: it may join them to its own characters.
        first, stop = bisect_left(self._ends, start), bisect_right(self._starts, end)
        place, resume = self._first_ids[first], self._first_ids[stop]
        if place >= self._max_length:
            return [self._unchanged] * len(replacements)
        if first < stop:
            before = self.text[self._starts[first] : start]
            after = self.text[end : self._ends[stop - 1]]
            replacements = [before + each + after for each in replacements]
        ids = list(map(self._look_up, replacements))
        made = {new: Splice(place, resume, new) for new in set(ids)}
        if stop == first + 1:
            made[self._chunk_ids[first]] = self._unchanged
        return [made[new] for new in ids]


Responses = NDArray[np.float32]

_FEW_PLACES = 4  # up to here, a maximum for each place is cheaper than running maxima
_SPARE_WINDOWS = 16  # a deletion pulls words in from beyond the truncation
_RESPONSES_AT_ONCE = 48_000  # they stay in the processor's cache


class TabledCNN:
    """The convolution is linear, so a window's response is a sum of one table row per tap."""

    def __init__(self, views: Responses, weights: Mapping[str, Responses], max_length: int) -> None:
        self.max_length = max_length
        taps = np.ascontiguousarray(weights["convolution.weight"].T)
        self.kernel = len(taps)
        self.before, self.after = (self.kernel - 1) // 2, self.kernel // 2
        table = product(views.reshape(-1, views.shape[2]), taps)
        table[0] += weights["convolution.bias"]
        self._tables = list(table.reshape(self.kernel, len(views), -1))
        self.width = self._tables[0].shape[1]

    def responses(self, ids: NDArray[np.int64]) -> Responses:
        """Of every window along the last axis of `ids`: [..., windows, views * filters]."""
        count = ids.shape[-1] - self.kernel + 1
        summed = self._tables[0].take(ids[..., :count], axis=0)
        for tap in range(1, self.kernel):
            summed += self._tables[tap].take(ids[..., tap : tap + count], axis=0)
        return summed

    def pool(self, sequences: Sequence[list[int]]) -> Responses:
        """Each filter's largest response: [sequences, views * filters]."""
        pooled = np.zeros((len(sequences), self.width), dtype=np.float32)  # zero is the ReLU
        step = max(_RESPONSES_AT_ONCE // self.width, 1)
        for peaks, sequence in zip(pooled, sequences, strict=True):
            ids = np.array([PADDING_ID] * self.before + sequence + [PADDING_ID] * self.after)
            for start in range(0, len(sequence), step):
                responses = self.responses(ids[start : start + step + self.kernel - 1])
                np.maximum(peaks, responses.max(0), out=peaks)
        return pooled

    def around(self, ids: list[int]) -> "EditedCNN":
        return EditedCNN(self, ids)


class EditedCNN:
    """One text's responses; an edit adds the windows that it touches to the maxima around it."""

    def __init__(self, tables: TabledCNN, ids: list[int]) -> None:
        self._tables = tables
        self._ids = ids
        self._responses = np.empty((0, tables.width), dtype=np.float32)
        self._running: dict[tuple[int, bool], Responses] = {}

    def pool(self, splices: Sequence[Splice]) -> Responses:
        tables, size = self._tables, len(self._ids)
        pooled = np.zeros((len(splices), tables.width), dtype=np.float32)  # zero is the ReLU
        kept: dict[int, tuple[list[int], ...]] = defaultdict(lambda: ([], [], []))
        touched: dict[tuple[int, bool], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        alike: dict[tuple[int, int, int], list[int]] = defaultdict(list)  # swaps of one word
        for row, (start, end, new) in enumerate(splices):
            alike[start, end, len(new)].append(row)
        for (start, end, count), group in alike.items():
            shift = count - (end - start)
            length = min(size + shift, tables.max_length)
            # The last windows of a truncated text see padding where the full text has words.
            intact = length if length == size + shift else max(length - tables.after, 0)
            first = min(max(start - tables.after, 0), intact)
            last = min(start + count + tables.before, intact)
            rows, leading, trailing = kept[intact - shift if last < intact else 0]
            rows += group
            leading += [first] * len(group)
            trailing += [intact - last] * len(group)
            for low, high in ((first, last), (intact, length or 1)):
                if low < high:
                    rows, ids = touched[high - low, low == first]
                    rows += group
                    edited = [splices[row] for row in group]
                    ids += self._edited(edited, low - tables.before, high + tables.after, length)

        for stop, (rows, leading, trailing) in kept.items():
            before = self._maxima(min(size, tables.max_length), leading, reverse=False)
            after = self._maxima(stop, trailing, reverse=True)
            pooled[rows] = np.maximum(before, after, out=before)
        for rows, ids in touched.values():
            peaks = tables.responses(np.array(ids).reshape(len(rows), -1)).max(1)
            pooled[rows] = np.maximum(peaks, pooled[rows], out=peaks)
        return pooled

    def _edited(self, splices: list[Splice], low: int, high: int, length: int) -> list[int]:
        """Tokens `low` to `high` of each edited text, which is padded outside 0 to `length`.

        The splices differ only in the values of their new ids.
        """
        start, end, new = splices[0]
        first, stop = max(low, 0), min(high, length)
        resume = max(first, start + len(new))
        back = end - start - len(new)  # from a place in the edited text to the same in `_ids`
        head = [PADDING_ID] * (first - low) + self._ids[first : min(start, stop)]
        own = slice(max(first - start, 0), max(stop - start, 0))
        tail = self._ids[resume + back : max(stop, resume) + back] + [PADDING_ID] * (high - stop)
        ids = []
        for splice in splices:
            ids += head
            ids += splice.new[own]
            ids += tail
        return ids

    def _maxima(self, stop: int, counts: list[int], *, reverse: bool) -> Responses:
        """For each count, the maximum over so many of the first (or last) of `stop` windows."""
        responses = self._read(stop)[:: -1 if reverse else 1]
        distinct = sorted(set(counts))
        if len(distinct) > _FEW_PLACES and (stop, reverse) not in self._running:
            self._running[stop, reverse] = _running_maxima(responses)
        if (stop, reverse) in self._running:
            return self._running[stop, reverse][counts]
        maxima = np.array([responses[:count].max(0, initial=0) for count in distinct])
        return maxima[[distinct.index(count) for count in counts]]

    def _read(self, count: int) -> Responses:
        """The responses of the first `count` windows, were the text not truncated."""
        responses, tables = self._responses, self._tables
        if len(responses) < count:
            ids = self._ids[: count + _SPARE_WINDOWS + tables.after]
            if len(ids) == len(self._ids):
                ids += [PADDING_ID] * tables.after
            padded = np.array([PADDING_ID] * tables.before + ids)
            responses = self._responses = tables.responses(padded)
        return responses[:count]


def _running_maxima(responses: Responses) -> Responses:
    """Row i is the maximum of the first i rows, and of zero."""
    maxima = np.zeros((len(responses) + 1, responses.shape[1]), dtype=np.float32)
    # Row by row is vectorised over the filters, where np.maximum.accumulate is not.
    for previous, row, out in zip(maxima, responses, maxima[1:], strict=False):
        np.maximum(previous, row, out=out)
    return maxima


_GATES = [0, 1, 3, 2]  # PyTorch's, reordered so that the three sigmoids come first
_STATES_AT_ONCE = 128  # texts times views; their gates stay in the processor's cache


class TabledLSTM:
    """Holds every word's input projection, so that a step is one matrix product."""

    def __init__(self, views: Singles, weights: Mapping[str, Singles], max_length: int) -> None:
        self.max_length = max_length
        self.units = weights["lstm.weight_hh_l0"].shape[1]
        # sigmoid(x) = (1 + tanh(x / 2)) / 2, so one tanh serves all four gates.
        halves = np.array([0.5, 0.5, 0.5, 1], dtype=np.float32)[:, None, None]

        def by_gate(name: str) -> Singles:
            """[gates, inputs, units]."""
            gates = weights[f"lstm.{name}_l0"].reshape(4, self.units, -1)[_GATES] * halves
            return np.ascontiguousarray(gates.transpose(0, 2, 1))

        projected = product(views.reshape(-1, views.shape[2]), by_gate("weight_ih"))
        projected += by_gate("bias_ih") + by_gate("bias_hh")
        self._inputs = projected.reshape(4, *views.shape[:2], self.units)
        self._recurrent = by_gate("weight_hh")

    def start(self, count: int) -> Singles:
        """The hidden states, cells and maxima before any token: [3, texts, views, units]."""
        states = np.zeros((3, count, *self._inputs.shape[2:]), dtype=np.float32)
        states[2] = -np.inf
        return states

    def step(self, ids: NDArray[np.int64] | list[int], states: Singles) -> None:
        """Advance the states in place."""
        hidden, cells, peaks = states
        gates = product(hidden.reshape(-1, self.units), self._recurrent).reshape(4, *hidden.shape)
        gates += self._inputs.take(ids, axis=1)
        np.tanh(gates, out=gates)
        sigmoids = gates[:3]
        sigmoids *= 0.5
        sigmoids += 0.5
        enter, keep, show, content = gates
        cells *= keep
        content *= enter
        cells += content
        np.tanh(cells, out=hidden)
        hidden *= show
        np.maximum(peaks, hidden, out=peaks)

    def pool(self, sequences: Sequence[list[int]], states: Singles | None = None) -> Singles:
        """The maxima, [sequences, views * units], once each is read on from its `states`."""
        states = self.start(len(sequences)) if states is None else states
        pooled = np.empty(states.shape[1:], dtype=np.float32)
        # Longest first, so that the texts still being read are always the leading rows.
        order = sorted(range(len(sequences)), key=lambda row: -len(sequences[row]))
        size = max(_STATES_AT_ONCE // states.shape[2], 1)
        for rows in (order[start : start + size] for start in range(0, len(order), size)):
            lengths = np.array([len(sequences[row]) for row in rows])
            present = np.arange(lengths[0]) < lengths[:, None]
            ids = np.zeros(present.shape, dtype=np.int64)
            ids[present] = [token for row in rows for token in sequences[row]]
            own = states.take(rows, axis=1)
            for column, reading in zip(ids.T, present.sum(0).tolist(), strict=True):
                self.step(column[:reading], own[:, :reading])
            pooled[rows] = own[2]
        return pooled.reshape(len(sequences), -1)

    def around(self, ids: list[int]) -> "EditedLSTM":
        return EditedLSTM(self, ids)


class EditedLSTM:
    """One text's state before every token; an edit reads only from its own position on."""

    def __init__(self, tables: TabledLSTM, ids: list[int]) -> None:
        self._tables = tables
        self._ids = ids
        self._states = tables.start(1)

    def _states_before(self, places: list[int]) -> Singles:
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

    def pool(self, splices: Sequence[Splice]) -> Singles:
        states = self._states_before([splice.start for splice in splices])
        return self._tables.pool(list(map(self._rest, splices)), states)
