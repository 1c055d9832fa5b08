"""The end of a message about a name that is not there."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_LISTED = 20


def nearest(name: str, names: Iterable[str]) -> str:
    import difflib

    known = sorted(names)
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"; did you mean {by_folded[close[0]]!r}?"
    more = ", ..." if len(known) > _MOST_LISTED else ""
    return f"; there is {', '.join(known[:_MOST_LISTED]) or 'none'}{more}"
