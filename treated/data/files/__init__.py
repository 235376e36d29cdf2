"""The one reader for users' files. It streams, and drops or changes no row without saying so."""

from treated.data.files.origin import MAX_LINE_CHARACTERS, MAX_TEXT_CHARACTERS
from treated.data.files.rows import Row, read_rows

__all__ = ["MAX_LINE_CHARACTERS", "MAX_TEXT_CHARACTERS", "Row", "read_rows"]
