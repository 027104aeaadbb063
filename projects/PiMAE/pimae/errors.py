"""The error that commands report without a traceback."""


class UserError(ValueError):
    """A mistake in the user's files or arguments. The message names the file and the cause."""
