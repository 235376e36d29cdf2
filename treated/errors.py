"""The one error that users are meant to see."""


class UserError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""
