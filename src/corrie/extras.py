"""Importing what only an extra installs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import UsageError


class MissingExtra(UsageError, ImportError):
    """Also an `ImportError`, so that the usual guard around an optional import works."""


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Put the imports in this block, so that a missing one gives the command that installs it.

    So does one that is too old or half installed. Of nested blocks, the outermost names the extra.
    """
    try:
        yield
    except ImportError as error:
        lacking = error.name or f"a working package ({' '.join(str(error).split())})"
        refusal = MissingExtra(
            f"{what} needs {lacking}, which the extra {extra!r} installs; "
            f'in a clone of corrie, run pip install ".[{extra}]"'
        )
        refusal.name = error.name
        raise refusal from error
