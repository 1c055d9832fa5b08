"""The page of a value inside a record or a change, where all of it can be read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import islice

from corrie.errors import NotFoundError
from corrie.tools.explorer.cells import FULL, Cell, cell
from corrie.tools.explorer.members import Trail, Value, members_of
from corrie.tools.explorer.request import PAGE_ROWS, PageRequest, Paging
from corrie.tools.explorer.texts import pieces_of, value_text

_MAX_STEPS_SHOWN = 6
_PAGE_CHARACTERS = 100_000


@dataclass(frozen=True)
class Nested:
    rows: list[tuple[str, Cell]]
    paging: Paging
    steps: list[tuple[str, str]]
    """The name and the address of the last few values on the way."""
    has_skipped_steps: bool


def trail_text(*trails: Trail) -> str | None:
    return ".".join(str(position) for trail in trails for position in trail) or None


def nested_value(
    request: PageRequest, outer: Value, version: int | None, *, skip: int = 0, **fixed: int
) -> Nested:
    """What `at=` leads to, past its first `skip` positions, which led to `outer`.

    Positions change with the version, so links get the parameters in `fixed`.
    """

    def link_to(*trails: Trail) -> str:
        return request.link_with(at=trail_text(*trails), page=None, **fixed)

    trail, held, steps = request.trail("at"), outer, []
    for depth, position in islice(enumerate(trail, 1), skip, None):
        members = members_of(held)
        if members is None or position >= members.total:
            raise NotFoundError("this version of the record has nothing at that place")
        name, held = next(islice(members.named, position, None))
        steps.append((f"[{position}]" if name is None else name, trail[:depth]))
    if (members := members_of(held)) is None:
        text = value_text(held.value, is_float32=held.style.is_float32)
        paging = request.paging(len(text), _PAGE_CHARACTERS)
        rows = [("", Cell("text", pieces_of(text[paging.start : paging.end])))]
    else:
        # A record's own fields are all on one page.
        paging = request.paging(members.total, PAGE_ROWS if trail else max(1, members.total))
        rows = [
            (
                str(at) if name is None else name,
                cell(it, version, FULL, partial(link_to, trail, (at,))),
            )
            for at, (name, it) in islice(enumerate(members.named), paging.start, paging.end)
        ]
    shown = [(name, link_to(way)) for name, way in steps[-_MAX_STEPS_SHOWN:]]
    return Nested(rows, paging, shown, len(steps) > _MAX_STEPS_SHOWN)
