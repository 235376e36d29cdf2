"""WordCNN inference by table look-up, and the score of an edit in constant time."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from treated.models.splices import Splice
from treated.models.vocabulary import PADDING_ID
from treated.models.wordcnn import WordCNN

Responses = NDArray[np.float32]

_FEW_PLACES = 4  # up to here, a maximum for each place is cheaper than running maxima
_SPARE_WINDOWS = 16  # a deletion pulls words in from beyond the truncation


class TabledCNN:
    """The convolution is linear, so a window's response is a sum of one table row per tap."""

    @torch.no_grad()
    def __init__(self, network: WordCNN, max_length: int) -> None:
        self.max_length = max_length
        self.before, self.after = network.margins
        views = network.embedding.views(network.embedding.table.weight[None])[0].transpose(0, 1)
        views = views.contiguous()
        taps = network.convolution.weight.permute(2, 1, 0)
        table = torch.empty(len(taps), *views.shape[:2], taps.shape[2])
        for rows, tap in zip(table, taps, strict=True):
            torch.matmul(views, tap, out=rows)
        if (bias := network.convolution.bias) is not None:
            table[0] += bias
        self.kernel, self._size, _, _ = table.shape
        self._table = table.flatten(0, 1).flatten(1)
        self.width = self._table.shape[1]

    def responses(self, ids: NDArray[np.int64]) -> Responses:
        """Of every window in each row of `ids`: [rows, windows, views * filters]."""
        count = ids.shape[1] - self.kernel + 1
        rows = np.empty((len(ids), count, self.kernel), dtype=np.int64)
        for tap in range(self.kernel):
            np.add(ids[:, tap : tap + count], tap * self._size, out=rows[:, :, tap])
        bags = torch.from_numpy(rows.ravel())
        offsets = torch.arange(0, len(bags), self.kernel)
        summed = torch.embedding_bag(self._table, bags, offsets)[0]
        return summed.numpy().reshape(len(ids), count, self.width)

    def around(self, ids: list[int]) -> "EditedCNN":
        return EditedCNN(self, ids)


class EditedCNN:
    """One text's responses; an edit adds the windows that it touches to the maxima around it."""

    def __init__(self, tables: TabledCNN, ids: list[int]) -> None:
        self._tables = tables
        self._ids = ids
        self._responses = np.empty((0, tables.width), dtype=np.float32)
        self._running: dict[tuple[int, bool], Responses] = {}

    def pool(self, splices: Sequence[Splice]) -> Tensor:
        tables, size = self._tables, len(self._ids)
        pooled = np.zeros((len(splices), tables.width), dtype=np.float32)  # zero is the ReLU
        kept: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        touched: dict[tuple[int, bool], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for row, splice in enumerate(splices):
            start, end, new = splice
            shift = len(new) - (end - start)
            length = min(size + shift, tables.max_length)
            # The last windows of a truncated text see padding where the full text has words.
            intact = length if length == size + shift else max(length - tables.after, 0)
            first = min(max(start - tables.after, 0), intact)
            last = min(start + len(new) + tables.before, intact)
            kept[intact - shift if last < intact else 0].append((row, first, intact - last))
            for low, high in ((first, last), (intact, length or 1)):
                if low < high:
                    rows, ids = touched[high - low, low == first]
                    rows.append(row)
                    ids += self._edited(splice, low - tables.before, high + tables.after, length)

        for stop, places in kept.items():
            rows, leading, trailing = map(list, zip(*places, strict=True))
            before = self._maxima(min(size, tables.max_length), leading, reverse=False)
            after = self._maxima(stop, trailing, reverse=True)
            pooled[rows] = np.maximum(before, after, out=before)
        for rows, ids in touched.values():
            peaks = tables.responses(np.array(ids).reshape(len(rows), -1)).max(1)
            pooled[rows] = np.maximum(peaks, pooled[rows], out=peaks)
        return torch.from_numpy(pooled)

    def _edited(self, splice: Splice, low: int, high: int, length: int) -> list[int]:
        """Tokens `low` to `high` of the edited text, which is padded outside 0 to `length`."""
        start, end, new = splice
        first, count = max(low, 0), min(high, length) - max(low, 0)
        resume = end + max(first - start - len(new), 0)
        ids = [
            *self._ids[first:start],
            *new[max(first - start, 0) :],
            *self._ids[resume : resume + count],
        ]
        return [PADDING_ID] * (first - low) + ids[:count] + [PADDING_ID] * (high - first - count)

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
            padded = np.array([[PADDING_ID] * tables.before + ids])
            responses = self._responses = tables.responses(padded)[0]
        return responses[:count]


def _running_maxima(responses: Responses) -> Responses:
    """Row i is the maximum of the first i rows, and of zero."""
    maxima = np.zeros((len(responses) + 1, responses.shape[1]), dtype=np.float32)
    # Row by row is vectorised over the filters, where np.maximum.accumulate is not.
    for previous, row, out in zip(maxima, responses, maxima[1:], strict=False):
        np.maximum(previous, row, out=out)
    return maxima
