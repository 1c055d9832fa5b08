"""The ordinals that a state's last few deltas named, so that a diff need look at no others."""

from __future__ import annotations

from typing import NamedTuple

from corrie.engine.base.memory import Buffer
from corrie.engine.blobs.blob import Blob, changed_ordinals
from corrie.engine.storage import ordinals

MAX_STEPS = 64
MAX_BYTES = 4 << 20


class _Step(NamedTuple):
    origin_tag: int
    named: dict[str, tuple[Buffer, Buffer]]
    size_bytes: int


class RecentChanges(NamedTuple):
    steps: tuple[_Step, ...] = ()
    """Newest first."""
    size_bytes: int = 0

    def after(self, origin_tag: int, delta: Blob) -> RecentChanges:
        named = {name: changed_ordinals(found.segment) for name, found in delta.sections.items()}
        size_bytes = sum(removed.size + added.size for removed, added in named.values())
        steps = [_Step(origin_tag, named, size_bytes), *self.steps]
        size_bytes += self.size_bytes
        while len(steps) > MAX_STEPS or size_bytes > MAX_BYTES:
            size_bytes -= steps.pop().size_bytes
        return RecentChanges(tuple(steps), size_bytes)

    def named_since(self, state_tag: int, type_name: str) -> Buffer | None:
        """The type's ordinals that may differ from that state's, or None if it is too far back."""
        lists: list[Buffer] = []
        for step in self.steps:
            lists += step.named.get(type_name, ())
            if step.origin_tag == state_tag:
                return ordinals.union(lists)
        return None
