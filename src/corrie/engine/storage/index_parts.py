"""The indexes of one dataset: built on first use, and handed down to later datasets.

An index has a part for each segment: a flat buffer that points to the segment's rows and is never
updated. A changed child replaces its parents, so what a live row leads to cannot change, and a
hit counts if its row is still current.

A part covers the rows that were current when it was built. Rows only ever die, so it serves every
later dataset, but not an earlier one. That is why parts are inherited, not kept on the segment.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import NamedTuple, Protocol

from corrie.engine.base.memory import Buffer
from corrie.engine.base.resources import run_all
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack
from corrie.errors import CorrieError


class Stacks(Protocol):
    """What this module needs of a `Dataset`, which itself holds an `Indexes`."""

    @property
    def by_name(self) -> Mapping[str, TypeStack]: ...


class IndexSpec(NamedTuple):
    """Names an index by value, whatever the state."""

    type_name: str
    build_part: Callable[..., Buffer]
    """Takes the dataset, the type's name, the segment's level and then the arguments."""
    arguments: tuple[Hashable, ...] = ()


class PartCache(Protocol):
    """Somewhere that parts are kept for other processes too."""

    def part(self, spec: IndexSpec, segment: Segment, build: Callable[[], Buffer]) -> Buffer: ...


class Indexes:
    def __init__(self, wanted: set[IndexSpec] | None = None) -> None:
        self.wanted: set[IndexSpec] = set() if wanted is None else wanted
        """Every index that this dataset or a relative has been asked for. They share the set."""
        self.built: dict[tuple[IndexSpec, Segment], Buffer] = {}
        self.cache: PartCache | None = None
        self._locks: dict[tuple[IndexSpec, int], threading.Lock] = {}

    def parts(self, data: Stacks, spec: IndexSpec) -> list[Buffer]:
        """The index's part for each segment of `data`, building those that are missing."""
        parts = []
        for level, segment in enumerate(data.by_name[spec.type_name].segments):
            part = self.built.get((spec, segment))
            parts.append(self._build(data, spec, level) if part is None else part)
        self.wanted.add(spec)
        return parts

    def build_wanted(self, data: Stacks) -> None:
        def build(spec: IndexSpec) -> None:
            try:
                self.parts(data, spec)
            except CorrieError:
                # The schemas have changed under it. Whoever asks for it again is told why.
                self.wanted.discard(spec)

        missing = [
            (spec, segment.weight)
            for spec in list(self.wanted)
            if spec.type_name in data.by_name
            for segment in data.by_name[spec.type_name].segments
            if (spec, segment) not in self.built
        ]
        run_all([partial(build, spec) for spec in dict(missing)], sum(rows for _, rows in missing))

    def inherited_by(self, stacks: Mapping[str, TypeStack]) -> Indexes:
        later = Indexes(self.wanted)
        later.adopt(self, stacks)
        return later

    def adopt(self, earlier: Indexes, stacks: Mapping[str, TypeStack]) -> None:
        """Takes over the parts that `earlier` has for any segment in `stacks`."""
        for (spec, segment), part in earlier.built.copy().items():
            if spec.type_name in stacks and segment in stacks[spec.type_name].segments:
                self.built[spec, segment] = part

    def size_bytes(self, type_name: str) -> int:
        built = self.built.copy()
        return sum(part.size for (spec, _), part in built.items() if spec.type_name == type_name)

    def _build(self, data: Stacks, spec: IndexSpec, level: int) -> Buffer:
        segment = data.by_name[spec.type_name].segments[level]
        # By process id: a lock that a thread held across a fork is never released in the child.
        with self._locks.setdefault((spec, os.getpid()), threading.Lock()):
            if (spec, segment) not in self.built:
                build = partial(spec.build_part, data, spec.type_name, level, *spec.arguments)
                part = self.cache.part(spec, segment, build) if self.cache else build()
                self.built[spec, segment] = part
            return self.built[spec, segment]
