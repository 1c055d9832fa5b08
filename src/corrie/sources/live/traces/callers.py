"""Finds the callers of OTLP's spans, which name only their parent's id.

The parent is sent by another process, and as often after its child as before. A call cannot wait
for it, since the child's request is answered only once it is saved. So the call goes on without a
caller, and is returned with one if the parent comes while the call is still remembered.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import NamedTuple

from corrie.sources.live.traces.calls import Call


class Parent(NamedTuple):
    key: bytes
    """The ids of its trace and of itself."""
    service: str


class Orphan(NamedTuple):
    parent_key: bytes
    span_id: bytes
    call: Call


class Callers:
    """Remembers the newest `capacity` parents, and as many orphans. Any thread may call."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._services: OrderedDict[bytes, str] = OrderedDict()
        self._orphans: OrderedDict[bytes, dict[bytes, Call]] = OrderedDict()
        self._orphan_count = 0

    def join(self, parents: Iterable[Parent], orphans: Iterable[Orphan]) -> list[Call]:
        """Fills in the callers of these orphans where it can. Returns older ones with theirs."""
        late: list[Call] = []
        with self._lock:
            for key, service in parents:
                self._services[key] = service
                for call in self._take_children(key):
                    late.append({**call, "caller": service})
            for parent_key, span_id, call in orphans:
                call["caller"] = self._services.get(parent_key)
                if call["caller"] is None:
                    # They are kept by id, because a repeated request has the same spans.
                    siblings = self._orphans.setdefault(parent_key, {})
                    self._orphan_count += span_id not in siblings
                    siblings[span_id] = call
            while len(self._services) > self._capacity:
                self._services.popitem(last=False)
            while self._orphan_count > self._capacity:
                self._take_children(next(iter(self._orphans)))
        return late

    def _take_children(self, key: bytes) -> Iterable[Call]:
        children = self._orphans.pop(key, {})
        self._orphan_count -= len(children)
        return children.values()
