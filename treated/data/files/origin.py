"""The limits on what is read, and messages that say where in a file something is."""

import logging
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from gzip import BadGzipFile

from treated.errors import UserError

MAX_TEXT_CHARACTERS = 1_000_000
# Room for a text at its limit, even where JSON spends 12 characters on each of its own.
MAX_LINE_CHARACTERS = 16_000_000
MAX_LINES = MAX_TEXT_CHARACTERS  # in one row or message
MAX_COLUMNS = 20_000  # Excel has 16,384
MAX_JSON_VALUES = 500_000  # in one row
# Texts pack to between a third and a twentieth of their size. A small file may pack to anything.
MAX_PACKING, MOST_UNCHECKED_BYTES = 200, 32_000_000
ROW_BYTES = 100  # what a row adds to an unpacked size, since even an empty one takes time

logger = logging.getLogger(__name__)


class Origin:
    """The file that is being read."""

    def __init__(self, name: str, *, quiet: bool = False) -> None:
        self.name = name
        self._quiet = quiet  # notes are kept for the caller, but not logged
        self.notes: list[str] = []  # all that was said about the file
        self._said: Counter[str] = Counter()

    def inside(self, name: str) -> "Origin":
        """A file of this folder. What holds for many files is said of the first."""
        inner = copy(self)
        inner.name = name
        return inner

    def error(self, cause: str, row: int | None = None, *, line: int | None = None) -> UserError:
        return UserError(f"{self._place(row, line)}: {cause}")

    def text_too_long(self, row: int | None = None) -> UserError:
        cause = f"the text is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters."
        return self.error(cause, row)

    def too_many_columns(self, row: int | None = None) -> UserError:
        return self.error(f"there are more columns than the limit of {MAX_COLUMNS:,}.", row)

    def check_packing(self, unpacked: int, packed: int) -> None:
        if unpacked > max(MOST_UNCHECKED_BYTES, MAX_PACKING * packed):
            raise self.error(
                f"it unpacks to more than the limit of {MAX_PACKING} times its size. "
                "If that is right, give its rows as plain CSV or JSON Lines."
            )

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise Origin(str(error.filename or self.name)).error("no such file.") from error
        except EOFError as error:
            raise self.error("the gzip data is cut short.") from error
        except (BadGzipFile, zlib.error) as error:
            raise self.error(f"the gzip data is damaged ({error}).") from error
        except RecursionError as error:
            raise self.error("its values or folders are nested too deeply.") from error
        except OSError as error:
            raise self.error(f"it cannot be read ({error}).") from error

    def say(self, fact: str, place: str | None = None) -> None:
        self._said[fact] += 1
        if self._said[fact] == 1:
            self._note(fact, logging.INFO, place or self.name)

    def warn(
        self, cause: str, row: int | None = None, *, line: int | None = None, times: int = 1
    ) -> None:
        """Say each thing at the first `times` places where it happens."""
        self._said[cause] += 1
        if self._said[cause] <= times:
            last = " Later cases are not listed." if self._said[cause] == times > 1 else ""
            self._note(cause + last, logging.WARNING, self._place(row, line))

    def _note(self, fact: str, level: int, place: str) -> None:
        self.notes.append(f"{place}: {fact}")
        if not self._quiet:
            logger.log(level, "%s", self.notes[-1])

    def _place(self, row: int | None, line: int | None) -> str:
        # Rows are counted as a spreadsheet shows them; line breaks in a text put the line further.
        if row and line and row != line:
            return f"{self.name}, row {row} (line {line})"
        if row:
            return f"{self.name}, row {row}"
        return f"{self.name}, line {line}" if line else self.name
