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
from typing import TYPE_CHECKING, NamedTuple, Protocol

from corrie.engine.base.resources import run_all
from corrie.errors import CorrieError

if TYPE_CHECKING:
    from corrie.engine.base.memory import Buffer
    from corrie.engine.storage.dataset import Dataset
    from corrie.engine.storage.segment import Segment
    from corrie.engine.storage.stack import TypeStack


class IndexSpec(NamedTuple):
    """Names an index by value, whatever the state."""

    type_name: str
    build_part: Callable[..., Buffer]
    """Takes the dataset, the type's name, the segment's level and then the arguments."""
    arguments: tuple[Hashable, ...] = ()


class PartKeeper(Protocol):
    """Somewhere that parts are kept for other processes too."""

    def part(self, spec: IndexSpec, segment: Segment, build: Callable[[], Buffer]) -> Buffer: ...


class Indexes:
    def __init__(self, wanted: set[IndexSpec] | None = None) -> None:
        self.wanted: set[IndexSpec] = set() if wanted is None else wanted
        """Every index that this dataset or a relative has been asked for. They share the set."""
        self.built: dict[tuple[IndexSpec, Segment], Buffer] = {}
        self.keeper: PartKeeper | None = None
        self._locks: dict[tuple[IndexSpec, int], threading.Lock] = {}

    def parts(self, data: Dataset, spec: IndexSpec) -> list[Buffer]:
        """The index's part for each segment of `data`, building those that are missing."""
        # By process id: a lock that a thread held across a fork is never released in the child.
        with self._locks.setdefault((spec, os.getpid()), threading.Lock()):
            parts = []
            for level, segment in enumerate(data.by_name[spec.type_name].segments):
                part = self.built.get((spec, segment))
                if part is None:
                    build = partial(spec.build_part, data, spec.type_name, level, *spec.arguments)
                    part = self.keeper.part(spec, segment, build) if self.keeper else build()
                    self.built[spec, segment] = part
                parts.append(part)
        self.wanted.add(spec)
        return parts

    def build_wanted(self, data: Dataset) -> None:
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
        heir = Indexes(self.wanted)
        heir.adopt(self, stacks)
        return heir

    def adopt(self, earlier: Indexes, stacks: Mapping[str, TypeStack]) -> None:
        """Takes over the parts that `earlier` has for any segment in `stacks`."""
        for (spec, segment), part in earlier.built.copy().items():
            if spec.type_name in stacks and segment in stacks[spec.type_name].segments:
                self.built[spec, segment] = part

    def size_bytes(self, type_name: str) -> int:
        built = self.built.copy()
        return sum(part.size for (spec, _), part in built.items() if spec.type_name == type_name)
