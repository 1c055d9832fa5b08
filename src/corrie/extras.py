"""Importing what only an extra installs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from corrie.errors import UsageError


class MissingExtra(UsageError, ImportError):
    """It is also an `ImportError`, so `except ImportError` around an optional import works."""


@contextmanager
def needing(extra: str, what: str) -> Iterator[None]:
    """Turns a failed import in the block into an error that says how to install the extra.

    That covers a package that is too old or half installed too. When blocks are nested, the
    outermost names the extra.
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
