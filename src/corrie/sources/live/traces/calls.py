"""The call event, which every tracing protocol is converted to: one for each call answered."""

from __future__ import annotations

import json
from typing import TypedDict

from corrie.stream.model.partials import Chunk, Reject

MAX_NAME_CHARS = 256
"""Names are cut to this length, because they become keys and anyone can choose a path."""


class Call(TypedDict):
    time: int
    """The start, in milliseconds since the epoch."""
    service: str
    instance: str
    endpoint: str
    latency_ms: float
    status: int | None
    error: bool
    caller: str | None
    trace_id: str
    adjusted_count: float
    """How many calls this one stands for, if its trace was sampled."""


class Calls:
    """The calls and the rejects that were found in some spans."""

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self.events: list[Call] = []
        self.rejects: list[Reject] = []
        self.late: list[Call] = []
        """Earlier calls, whose callers these spans have named."""

    def add(
        self,
        *,
        service: str,
        instance: str,
        endpoint: str,
        start_ns: int,
        end_ns: int,
        status: str | int | None,
        is_marked_failed: bool,
        caller: str | None,
        trace_id: str,
        adjusted_count: float = 1.0,
    ) -> Call | None:
        """Returns `None` if the span is rejected."""
        code = _status_code(status)
        call: Call = {
            "time": start_ns // 1_000_000,
            "service": shown_name(service),
            "instance": shown_name(instance),
            "endpoint": endpoint,
            "latency_ms": (end_ns - start_ns) / 1e6,
            "status": code,
            # Agents disagree on whether a 4xx is the server's failure.
            "error": is_marked_failed if code is None or code < 400 else code >= 500,
            "caller": shown_name(caller) if caller else None,
            "trace_id": trace_id[:MAX_NAME_CHARS],
            "adjusted_count": adjusted_count,
        }
        if not 0 < start_ns <= end_ns:
            self.reject("the span has no start time, or ends before it starts", json.dumps(call))
            return None
        self.events.append(call)
        return call

    def reject(self, reason: str, shown: str) -> None:
        self.rejects.append(Reject(reason, shown, self._origin))

    def chunk(self) -> Chunk:
        return Chunk(self.events, unreadable=self.rejects, origin=self._origin)


def shown_name(given: str) -> str:
    return given[:MAX_NAME_CHARS] or "unknown"


def _status_code(status: str | int | None) -> int | None:
    try:
        code = int(status or 0)
    except ValueError:
        return None
    return code if 100 <= code <= 599 else None
