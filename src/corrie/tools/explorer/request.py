"""A page's query parameters, and the states that pages are drawn from."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from corrie.engine.state import State
from corrie.engine.tables.table import Table
from corrie.errors import UsageError
from corrie.store.errors import VersionError
from corrie.tools.explorer.explored import ExploredStore, head_of
from corrie.tools.versions import find_version

T = TypeVar("T")

PAGE_ROWS = 50
_VERSION_NAMES = ("v", "from", "to")


def link(page: str, /, **query: object) -> str:
    text = _query_text(query)
    return f"{page or './'}?{text}" if text else page or "./"


def _query_text(query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return urlencode(given, doseq=True, errors="backslashreplace")


class MissingVersion(VersionError):
    def __init__(self, message: str, name: str, nearest: int | None) -> None:
        super().__init__(message)
        self.name, self.nearest = name, nearest
        """The parameter that named it, and the version to offer in its place."""


@dataclass(frozen=True)
class Paging:
    number: int
    total: int
    size: int = PAGE_ROWS

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return min(self.start + self.size, self.total)

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def of(self, rows: Sequence[Any]) -> Sequence[Any]:
        return rows[self.start : self.end]


class PageRequest:
    def __init__(self, explored: ExploredStore, query: QueryParams) -> None:
        self.explored, self.query = explored, query
        self.look = explored.look()
        self.fixed: dict[str, int] = {}
        """The versions that the address names, by parameter."""

    def resolve_versions(self) -> None:
        """Once, so that `latest` is the same version in the whole page and in its links."""
        for name in _VERSION_NAMES:
            if text := self.query.get(name):
                if not text.isdigit():
                    head_of(self.look)  # Rather than wait for a store that is away.
                self.fixed[name] = find_version(self.explored.store, text)

    @property
    def version(self) -> int | None:
        """The version that the page is held at, or `None` if it follows the announcement."""
        return self.fixed.get("v")

    @cached_property
    def state(self) -> State:
        assert self.look.state is not None
        return self.look.state if self.version is None else self.state_at("v")

    @property
    def table(self) -> Table[Any]:
        return self.state[self.text("type")]

    def state_at(self, name: str) -> State:
        """Of the version that a parameter names."""
        if name not in self.fixed:
            raise UsageError(f"this page needs {name}= in its address")
        version, head = self.fixed[name], self.look.head
        try:
            if head is not None and version < (head.oldest or 0):
                raise VersionError(
                    f"{self.explored.url} has no version {version}: "
                    f"the versions before {head.oldest} were cleaned away"
                )
            return self.explored.at(version)
        except VersionError as error:
            nearest = self.explored.versions.nearest(head_of(self.look), version)
            raise MissingVersion(str(error), name, nearest) from error

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        return self.explored.remembered(self.state, key, compute)

    def text(self, name: str) -> str:
        if name not in self.query:
            raise UsageError(f"this page needs {name}= in its address")
        return self.query[name]

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name) or str(default)
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise UsageError(f"{name}= takes a whole number, not {text!r}")
        return int(text)

    def trail(self, name: str) -> tuple[int, ...]:
        text = self.query.get(name, "")
        if not re.fullmatch(r"|[0-9]{1,9}(\.[0-9]{1,9})*", text):
            raise UsageError(f"{name}= takes positions joined by dots, not {text!r}")
        return tuple(map(int, text.split("."))) if text else ()

    def paging(self, total: int, size: int = PAGE_ROWS) -> Paging:
        first = Paging(1, total, size)
        return replace(first, number=max(1, min(self.number("page", 1), first.last)))

    def link_with(self, to: str = "", /, **changes: object) -> str:
        """This page's query with some changes, for this page or for the one called `to`."""
        query = {name: self.query.getlist(name) for name in self.query} | self.fixed | changes
        return f"{to}?{_query_text(query)}"
