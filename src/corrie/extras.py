"""Importing what only an extra installs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import UsageError


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Put the imports in this block, so that a missing one gives the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f'{what} needs {error.name}; run pip install "corrie[{extra}]"') from error
