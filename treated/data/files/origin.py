"""The limits on what is read, and messages that say where in a file something is."""

import logging

from treated.errors import UserError

MAX_TEXT_CHARACTERS = 1_000_000
# Room for a text at its limit, even where JSON spends 12 characters on each of its own.
MAX_LINE_CHARACTERS = 16_000_000

logger = logging.getLogger(__name__)


class Origin:
    """The file that is being read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._warned: set[str] = set()

    def error(self, cause: str, row: int | None = None, *, line: int | None = None) -> UserError:
        return UserError(f"{self._place(row, line)}: {cause}")

    def text_too_long(self, row: int | None = None) -> UserError:
        cause = f"the text is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters."
        return self.error(cause, row)

    def warn(self, cause: str, row: int | None = None, *, line: int | None = None) -> None:
        """Say each thing once, at the first place where it happens."""
        if cause not in self._warned:
            self._warned.add(cause)
            logger.warning("%s: %s", self._place(row, line), cause)

    def _place(self, row: int | None, line: int | None) -> str:
        # Rows are counted as a spreadsheet shows them; line breaks in a text put the line further.
        if row and line and row != line:
            return f"{self.name}, row {row} (line {line})"
        if row:
            return f"{self.name}, row {row}"
        return f"{self.name}, line {line}" if line else self.name
