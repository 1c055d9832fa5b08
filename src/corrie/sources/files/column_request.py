"""What is known of the columns before a file is read, and how a file's names are matched to it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from unicodedata import normalize

from corrie.schema.shapes import ListOf, SetOf, Shape, Struct


@dataclass(frozen=True)
class ColumnRequest:
    shape: Struct | None
    key: Collection[str]
    text: Collection[str]
    ignored: Collection[str]
    only: Collection[str] | None

    @property
    def stored(self) -> dict[str, Shape]:
        return {member.name: member.shape for member in self.shape.members} if self.shape else {}

    def renamed(self, names: list[str]) -> list[str]:
        return matched(
            names, [*self.stored, *self.key, *self.text, *self.ignored, *(self.only or ())]
        )

    def stored_at(self, path: str) -> Shape | None:
        """The stored form of the plain values at a dotted path, inside any lists."""
        shape: Shape | None = self.shape
        for name in [path] if path in self.stored else path.split("."):
            members = shape.members if isinstance(shape, Struct) else []
            shape = next((it.shape for it in members if it.name == name), None)
            while isinstance(shape, ListOf | SetOf):
                shape = shape.element
        return shape

    def takes(self, name: str) -> bool:
        return name not in self.ignored and (self.only is None or name in self.only)


def matched(names: Iterable[str], expected: Iterable[str]) -> list[str]:
    """The names, each as it is expected if only letter case, spaces or the like are different."""
    names, expected = list(names), set(expected)
    free = [name for name in expected if name not in names]
    given = Counter(_loosely(name) for name in names if name not in expected)
    wanted = Counter(map(_loosely, free))
    by_loose_name = {_loosely(name): name for name in free if wanted[_loosely(name)] == 1}
    return [
        by_loose_name.get(_loosely(name), name)
        if name not in expected and given[_loosely(name)] == 1
        else name
        for name in names
    ]


def _loosely(name: str) -> str:
    return re.sub(r"[-_\s]", "", normalize("NFKC", name)).casefold()
