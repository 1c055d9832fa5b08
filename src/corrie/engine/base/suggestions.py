"""The end of a message about a name that is not there."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_LISTED = 20


def closest(name: str, names: Iterable[str]) -> str | None:
    """The one that was most likely meant, if any is close."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in names}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def nearest(name: str, names: Iterable[str]) -> str:
    known = sorted(names)
    if meant := closest(name, known):
        return f"; did you mean {meant!r}?"
    more = ", ..." if len(known) > _MOST_LISTED else ""
    return f"; there is {', '.join(known[:_MOST_LISTED]) or 'none'}{more}"
