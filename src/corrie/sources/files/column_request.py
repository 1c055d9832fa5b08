"""What is known of the columns before a file is read, and how a file's names are matched to it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from corrie.schema.shapes import Shape, Struct


@dataclass(frozen=True)
class ColumnRequest:
    shape: Struct | None
    key: Collection[str]
    text: Collection[str]
    ignored: Collection[str]
    only: Collection[str] | None
    may_change: bool = False
    """Whether a stored field that does not take its values may get another type."""
    is_declared: bool = False
    """Whether the user gave `shape` along with the files."""

    @cached_property
    def stored(self) -> dict[str, Shape]:
        return {member.name: member.shape for member in self.shape.members} if self.shape else {}

    def renamed(self, names: list[str]) -> list[str]:
        return matched(
            names, [*self.stored, *self.key, *self.text, *self.ignored, *(self.only or ())]
        )

    def spells_as_text(self, path: str) -> bool:
        """Whether the user asked that a text field take values of any kind, as their JSON."""
        return self.is_declared or self.asks_for_text(path)

    def asks_for_text(self, path: str) -> bool:
        """Whether `--text` names this path, or one that it is inside of."""
        return any(f"{path}.".startswith(f"{it}.") for it in self.text)

    def takes(self, name: str) -> bool:
        return name not in self.ignored and (self.only is None or name in self.only)


def matched(names: Iterable[str], expected: Iterable[str]) -> list[str]:
    """The names, each as it is expected if only letter case, spaces or the like are different."""
    names, expected = list(names), set(expected)
    free = expected.difference(names)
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
