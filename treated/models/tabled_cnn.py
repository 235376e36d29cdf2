"""WordCNN inference by table look-up, and the score of an edit in constant time."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from treated.models.splices import Splice
from treated.models.vocabulary import PADDING_ID
from treated.models.wordcnn import WordCNN

Responses = NDArray[np.float32]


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
        table[0] += network.convolution.bias
        self.kernel, size, _, _ = table.shape
        self._table = table.flatten(0, 1).flatten(1)
        self._tap_rows = np.arange(self.kernel) * size
        self.width = self._table.shape[1]

    def responses(self, ids: NDArray[np.int64]) -> Tensor:
        """Of every window in each row of `ids`: [rows, windows, views * filters]."""
        count = ids.shape[1] - self.kernel + 1
        rows = ids[:, np.arange(count)[:, None] + np.arange(self.kernel)] + self._tap_rows
        bags = torch.from_numpy(rows.reshape(-1, self.kernel))
        summed = functional.embedding_bag(bags, self._table, mode="sum")
        return summed.view(len(ids), count, self.width)

    def around(self, ids: NDArray[np.int64]) -> "EditedCNN":
        return EditedCNN(self, ids)


class EditedCNN:
    """One text's running maxima from both ends; an edit adds only the windows that it touches."""

    def __init__(self, tables: TabledCNN, ids: NDArray[np.int64]) -> None:
        self._tables = tables
        self._ids = ids
        self._padded = np.pad(ids, (tables.before, tables.after + 1), constant_values=PADDING_ID)
        self._responses = np.empty((0, tables.width), dtype=np.float32)
        self._prefix = _running_maxima(self._read(min(len(ids), tables.max_length)))
        self._suffixes: dict[int, Responses] = {}

    def _read(self, count: int) -> Responses:
        """The responses of the first `count` windows, were the text not truncated."""
        responses = self._responses
        if len(responses) < count:
            wanted = self._padded[None, : count + 16 + self._tables.kernel]
            responses = self._responses = self._tables.responses(wanted)[0].numpy()
        return responses[:count]

    def _suffix(self, stop: int) -> Responses:
        """Row i is the maximum over windows i to `stop`."""
        if stop not in self._suffixes:
            self._suffixes[stop] = _running_maxima(self._read(stop)[::-1])[::-1]
        return self._suffixes[stop]

    def pool(self, splices: Sequence[Splice]) -> Tensor:
        groups: dict[tuple[int, int], list[int]] = defaultdict(list)
        for index, (start, end, new) in enumerate(splices):
            groups[end - start, len(new)].append(index)
        pooled = np.empty((len(splices), self._tables.width), dtype=np.float32)
        for (removed, added), indexes in groups.items():
            starts = np.array([splices[index].start for index in indexes])
            new_ids = np.array([splices[index].new for index in indexes], dtype=np.int64)
            pooled[indexes] = self._pool_alike(starts, removed, new_ids.reshape(len(starts), added))
        return torch.from_numpy(pooled)

    def _pool_alike(
        self, starts: NDArray[np.int64], removed: int, new: NDArray[np.int64]
    ) -> Responses:
        tables, shift = self._tables, new.shape[1] - removed
        whole = len(self._ids) + shift
        length = min(whole, tables.max_length)
        if length == 0:
            nothing = np.full((len(starts), tables.kernel), PADDING_ID)
            return tables.responses(nothing)[:, 0].relu_().numpy()
        # The last windows of a truncated text see padding where the full text has words.
        intact = length if whole == length else max(length - tables.after, 0)

        first = starts - tables.after
        peaks = self._prefix[np.clip(first, 0, intact)]
        touched = new.shape[1] + tables.kernel - 1
        np.maximum(peaks, self._peaks(first, touched, starts, removed, new, length), out=peaks)
        stop = max(intact - shift, 0)
        rest = np.minimum(starts + removed + tables.before, stop)
        np.maximum(peaks, self._suffix(stop)[rest], out=peaks)
        if intact < length:
            last = self._peaks(
                np.full_like(starts, intact), length - intact, starts, removed, new, length
            )
            np.maximum(peaks, last, out=peaks)
        return peaks

    def _peaks(
        self,
        first: NDArray[np.int64],
        count: int,
        starts: NDArray[np.int64],
        removed: int,
        new: NDArray[np.int64],
        length: int,
    ) -> Responses | float:
        """The maximum over `count` windows from `first` in each edited text, of `length` tokens."""
        tables, added = self._tables, new.shape[1]
        if count == 0:
            return 0.0
        places = first[:, None] - tables.before + np.arange(count + tables.kernel - 1)
        offsets = places - starts[:, None]
        sources = np.where(offsets < 0, places, places - added + removed) + tables.before
        ids = self._padded.take(sources, mode="clip")
        rows, columns = np.nonzero((offsets >= 0) & (offsets < added))
        ids[rows, columns] = new[rows, offsets[rows, columns]]
        outside = (places < 0) | (places >= length)
        ids[outside] = PADDING_ID
        responses = tables.responses(ids).numpy()
        responses[outside[:, tables.before : tables.before + count]] = 0
        return responses.max(1)


def _running_maxima(responses: Responses) -> Responses:
    """Row i is the maximum of the first i rows, and of zero: that is the ReLU."""
    maxima = np.zeros((len(responses) + 1, responses.shape[1]), dtype=np.float32)
    # Row by row is vectorised over the filters, where np.maximum.accumulate is not.
    for previous, row, out in zip(maxima, responses, maxima[1:], strict=False):
        np.maximum(previous, row, out=out)
    return maxima
