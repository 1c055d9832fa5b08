"""A page's query parameters, and the states that pages are drawn from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from corrie.consumer import Consumer
from corrie.engine.state import State
from corrie.engine.tables.table import Table
from corrie.errors import UsageError
from corrie.store.backends.opening import StoreLike, open_store
from corrie.tools.versions import find_version

PAGE_ROWS = 50


def link(page: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    text = urlencode(given, doseq=True, errors="backslashreplace")
    return f"{page or './'}?{text}" if text else page or "./"


class ExploredStore:
    def __init__(self, store: StoreLike) -> None:
        self.store = open_store(store)
        self.url = self.store.url
        self.consumer = Consumer(store, warn_after=None)
        # An older state shares its base with the newest, so a few cost little.
        self.at = lru_cache(maxsize=4)(self.consumer.at)


@dataclass(frozen=True)
class Paging:
    number: int
    total: int

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_ROWS

    @property
    def end(self) -> int:
        return min(self.start + PAGE_ROWS, self.total)

    @property
    def last(self) -> int:
        return max(1, -(-self.total // PAGE_ROWS))

    def of(self, rows: Sequence[Any]) -> Sequence[Any]:
        return rows[self.start : self.end]


class PageRequest:
    def __init__(self, explored: ExploredStore, query: QueryParams) -> None:
        self.explored, self.query = explored, query
        self.version = query.get("v") or None
        """The version that the page shows, or `None` for the announced one."""

    @cached_property
    def state(self) -> State:
        return self.explored.consumer.state if self.version is None else self.state_at(self.version)

    @property
    def table(self) -> Table[Any]:
        return self.state[self.text("type")]

    def state_at(self, name: str) -> State:
        return self.explored.at(find_version(self.explored.store, name))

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

    def paging(self, total: int) -> Paging:
        return Paging(max(1, min(self.number("page", 1), Paging(1, total).last)), total)

    def link_with(self, **changes: object) -> str:
        """This page's address with some of its query changed."""
        return "?" + link("", **{**{k: self.query.getlist(k) for k in self.query}, **changes})[3:]
