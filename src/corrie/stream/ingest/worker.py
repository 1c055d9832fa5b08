"""A worker aggregates events into partials of its own, so it needs no lock.

This is SkyWalking's first level of aggregation. One thread uses a worker at a time.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from corrie.runtime import env
from corrie.stream.compiler.scope import Check
from corrie.stream.kernels.aggregator import Appender, EventAggregator, Grouper
from corrie.stream.kernels.batches import Events, Joined, Rows
from corrie.stream.kernels.frame import Frame
from corrie.stream.kernels.groups import Groups
from corrie.stream.model.buckets import DAY, now_micros
from corrie.stream.model.definitions import Part, RollupPart
from corrie.stream.model.partials import MAX_REJECTS, Chunk, Partials, Reject, Replacement
from corrie.stream.model.plan import Plan
from corrie.stream.settings import Settings

if TYPE_CHECKING:
    from corrie.stream.ingest.joining import Joiner

_SHOWN_REJECTS = 1000
_SHOWN_CHARS = 2000
_SHOWN_SKIP_CHARS = 300


class Worker:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.partials = Partials(plan.parts)
        self._sinks = [_sink(part) for part in plan.parts]
        for sink, part in zip(self._sinks, plan.parts, strict=True):
            sink.is_unfiltered = part.scope.where_text is None
        self._aggregator = EventAggregator(
            Frame(plan.program.nodes),
            [node.index for _, node in plan.inputs],
            [_compiled(check) for check in plan.checks],
            plan.fixed_kinds_buffer,
            self._sinks,
            _SHOWN_REJECTS,
        )
        self._joiner = joiner_of(plan)

    def limit_to(self, replacement: Replacement) -> None:
        """Leaves out other parts, and the events of other times, from now on."""
        for sink, part in zip(self._sinks, self._plan.parts, strict=True):
            if part.time is not None and part.name in replacement.parts:
                sink.limit_to(part.time.index, replacement.start_micros, replacement.end_micros)
            else:
                sink.limit_to(0, 0, 0)

    def outside(self, replacement: Replacement) -> int:
        """How many events have been left out because of their time."""
        pairs = zip(self._sinks, self._plan.parts, strict=True)
        return max(sink.outside for sink, part in pairs if part.name in replacement.parts)

    def fold(self, events: Events, source: str | None = None) -> None:
        """Adds the events to `partials`, either as aggregates or as rejects."""
        for sink, content in zip(self._sinks, self.partials.contents, strict=True):
            sink.content = content
        aggregator, partials, joined = self._aggregator, self.partials, events
        if self._joiner is not None and events.count and not isinstance(events, Joined):
            joined = self._joiner.join(events)
        partials.missed += joined.missed if isinstance(joined, Joined) else 0
        aggregator.frame.latest_micros = now_micros() + DAY
        aggregator.fold(joined)
        partials.events += events.count - aggregator.rejected
        partials.skipped += aggregator.skipped
        if aggregator.rejected:
            self.reject(self._explained(aggregator.rejects, source), aggregator.rejected)
        if aggregator.skipped and partials.first_skip is None:
            [skip] = self._explained(aggregator.first_skip, source)
            partials.first_skip = f"{skip.reason}, in {skip.event:.{_SHOWN_SKIP_CHARS}}"
        aggregator.clear_failures()
        if isinstance(events, Rows) and (non_events := events.non_events):
            reason = "an event is a dict or an object"
            self.reject(
                (Reject(reason, non_event, source) for non_event in non_events), len(non_events)
            )

    def fold_chunk(self, chunk: Chunk, batches: Iterable[Events]) -> None:
        """`batches` are its events. What could not be read is rejected, and its source advances."""
        for batch in batches:
            self.fold(batch, chunk.origin)
        self.reject(chunk.unreadable, len(chunk.unreadable))
        if chunk.advance is not None:
            self.partials.extend_advances([chunk.advance])

    def fold_until_due(self, batches: Iterator[Events], settings: Settings) -> None:
        """Goes on until the partials are worth saving, and leaves the other batches.

        That is when enough rows wait and time has moved on from them. If events are out of order,
        later batches would only change the same rows again.
        """
        deadline, buckets = env.monotonic() + settings.save_seconds, self._newest_buckets()
        while self.partials.size_bytes < settings.max_bytes // 2 and env.monotonic() < deadline:
            has_moved_on = self._newest_buckets() != buckets
            if has_moved_on and self.partials.rows >= settings.save_rows:
                return
            if (batch := next(batches, None)) is None:
                return
            self.fold(batch)

    def _newest_buckets(self) -> list[int]:
        return [
            content.newest_micros // part.grain_micros
            for part, content in zip(self._plan.parts, self.partials.contents, strict=True)
            if isinstance(part, RollupPart) and isinstance(content, Groups) and part.time
        ]

    def reject(self, rejects: Iterable[Reject], count: int) -> None:
        self.partials.events += count
        self.partials.rejected += count
        room = range(MAX_REJECTS - len(self.partials.rejects))
        self.partials.rejects += [
            reject._replace(event=_storable(reject.event))
            for _, reject in zip(room, rejects, strict=False)
        ]

    def _explained(self, rows: Rows, source: str | None) -> Iterator[Reject]:
        names = [name for name, _ in self._plan.inputs]
        # After its inputs, a reject has the failed check, the kind found, and the flaw.
        columns = [rows.column(i)[0] for i in range(len(names) + 3)]
        for *values, check, kind, flaw in zip(*columns, strict=True):
            event = json.dumps(dict(zip(names, values, strict=True)), ensure_ascii=False)
            yield Reject(self._plan.reason(check, kind, flaw), event, source)


def joiner_of(plan: Plan) -> Joiner | None:
    if not plan.program.lookups:
        return None
    # This import is late because it loads pyarrow, which is slow.
    from corrie.stream.ingest.joining import Joiner

    return Joiner(plan)


def _sink(part: Part) -> Grouper | Appender:
    where = part.scope.where.index
    if not isinstance(part, RollupPart):
        return Appender(where, [node.index for node in part.columns.values()])
    keys = [node.index for node in part.keys.values()]
    time, weight = part.time.index if part.time else 0, part.weight.index if part.weight else None
    return Grouper(where, keys, time, part.grain_micros, weight)


def _compiled(check: Check) -> tuple[int, int, int, bool, int]:
    usable = check.usable.index if check.usable else 0
    return check.where.index, check.node.index, check.allowed, check.fixes_type, usable


def _storable(text: str) -> str:
    return text[:_SHOWN_CHARS].encode(errors="backslashreplace").decode().replace("\0", "\\x00")
