"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


def unknown(kind: str, given: str, known: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the nearest one that does."""
    nearest = get_close_matches(given, list(known), n=1, cutoff=0)
    return UserError(f"Unknown {kind} '{given}'. Did you mean '{nearest[0]}'?")
