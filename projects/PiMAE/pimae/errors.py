"""What users are told: the error that commands report without a traceback, and no more."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake in the user's files or arguments. The message names the file and the cause."""


@contextmanager
def muted(level: int) -> Iterator[None]:
    """Hide every logger's messages up to ``level``."""
    before = logging.root.manager.disable
    logging.disable(max(level, before))
    try:
        yield
    finally:
        logging.disable(before)
