"""What a column's cells look like: prose, classes, numbers or codes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from treated.data.labels import parse_label
from treated.lazy import cached_property

CELL_START = 300  # characters that show what a cell is
_MOST_ROWS, _MOST_CELLS = 1_000, 100_000
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?%?")
_CODE = re.compile(r"\d|\w@\w|://")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]")
_FLAGS = {1: True, "true": True, "yes": True, "x": True, 0: False, "false": False, "no": False}


def is_blank(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, filter(None, cells)))


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def as_flag(cell: object) -> bool | None:
    """None for a cell that says neither yes nor no. An empty one says no."""
    return _FLAGS.get(parse_label(_as_shown(cell).lower()[:30] or "0"))


def word_count(cell: str) -> float:
    """Numbers, ids and addresses do not count. Without spaces, two characters make a word."""
    start = cell[:CELL_START]
    words = sum(any(map(str.isalpha, w)) and not _CODE.search(w) for w in start.split())
    return max(words, len(_UNSPACED_SCRIPT.findall(start)) / 2)


class Cells:
    """A sample of one column."""

    def __init__(self, values: Iterable[object]) -> None:
        self.values = list(map(_as_shown, values))
        self.counts = Counter(filter(None, self.values))

    @cached_property
    def words(self) -> float:
        """The mean over all rows, so a column of rare remarks has few."""
        return fmean(map(word_count, self.values)) if self.values else 0

    @property
    def are_mostly_filled(self) -> bool:
        return 2 * self.counts.total() > len(self.values)

    @property
    def are_classes(self) -> bool:
        few = 2 <= len(self.counts) <= self.counts.total() / 2
        return few and self.are_mostly_filled and self.words < 3.5

    @property
    def are_all_different(self) -> bool:
        return 10 <= len(self.counts) == self.counts.total()

    @property
    def are_prose(self) -> bool:
        return self.words >= 1.5 and not self.are_classes

    @property
    def are_numbers(self) -> bool:
        return self.are_mostly_filled and self._nearly_all(is_number)

    @property
    def are_codes(self) -> bool:
        """Such as ids, dates and e-mail addresses."""
        return self.words < 1.5 and self._nearly_all(_CODE.search)

    @property
    def are_links(self) -> bool:
        return self.are_mostly_filled and self._nearly_all(lambda value: "://" in value)

    @property
    def are_flags(self) -> bool:
        return self._nearly_all(lambda value: as_flag(value) is not None)

    def could_hold(self, cell: str) -> bool:
        """Of a column of classes, numbers or codes."""
        if self.are_numbers:
            return is_number(cell)
        return cell in self.counts or (self.are_codes and bool(_CODE.search(cell)))

    def _nearly_all(self, fits: Callable[[str], object]) -> bool:
        """A stray cell does not change what a column is."""
        strays = sum(count for value, count in self.counts.items() if not fits(value))
        return strays <= self.counts.total() / 8


def columns_of(rows: Sequence[Sequence[object]], width: int) -> list[Cells]:
    rows = [rows[place] for place in spread(len(rows), width)]
    return [Cells(row[i] if i < len(row) else None for row in rows) for i in range(width)]


def spread(count: int, width: int) -> Sequence[int]:
    """The places of a sample from all over `count` rows, since they may be sorted by label."""
    most = min(_MOST_ROWS, max(10, _MOST_CELLS // max(1, width)))
    if count <= most:
        return range(count)
    # Steps of the golden ratio never fall in with a cycle of labels.
    return [int(n * 0.6180339887 % 1 * count) for n in range(most)]


def _as_shown(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
