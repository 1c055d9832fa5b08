"""A worker aggregates events into partials of its own, so it needs no lock.

This is SkyWalking's first level of aggregation. One thread uses a worker at a time.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from corrie.stream.kernels.aggregator import Appender, EventAggregator, Grouper
from corrie.stream.kernels.batches import Events, Rows
from corrie.stream.kernels.frame import Frame
from corrie.stream.model.buckets import DAY, now_micros
from corrie.stream.model.definitions import Part, RollupPart
from corrie.stream.model.partials import MAX_REJECTS, Partials, Reject
from corrie.stream.model.plan import Plan

_SHOWN_REJECTS = 1000
_SHOWN_CHARS = 2000


class Worker:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.partials = Partials(plan.parts)
        self._sinks = [_sink(part) for part in plan.parts]
        for sink, part in zip(self._sinks, plan.parts, strict=True):
            sink.is_unfiltered = part.scope.where_text is None
        self._aggregator = EventAggregator(
            Frame(plan.program.nodes),
            [node.index for node in plan.program.inputs.values()],
            [(it.where.index, it.node.index, it.allowed, it.fixes_type) for it in plan.checks],
            plan.fixed_kinds_buffer,
            self._sinks,
            _SHOWN_REJECTS,
        )

    def fold(self, events: Events, source: str | None = None) -> None:
        """Adds the events to `partials`, either as aggregates or as rejects."""
        for sink, content in zip(self._sinks, self.partials.contents, strict=True):
            sink.content = content
        self._aggregator.frame.latest_micros = now_micros() + DAY
        self._aggregator.fold(events)
        self.partials.events += events.count
        if self._aggregator.rejected:
            self.partials.events -= self._aggregator.rejected
            self.reject(
                self._explained(self._aggregator.rejects, source), self._aggregator.rejected
            )
            self._aggregator.clear_rejects()
        if isinstance(events, Rows) and (non_events := events.non_events):
            reason = "an event is a dict or an object"
            self.reject(
                (Reject(reason, non_event, source) for non_event in non_events), len(non_events)
            )

    def reject(self, rejects: Iterable[Reject], count: int) -> None:
        self.partials.events += count
        self.partials.rejected += count
        room = range(MAX_REJECTS - len(self.partials.rejects))
        self.partials.rejects += [
            reject._replace(event=_storable(reject.event))
            for _, reject in zip(room, rejects, strict=False)
        ]

    def _explained(self, rows: Rows, source: str | None) -> Iterator[Reject]:
        names = [".".join(map(str, path)) for path in self._plan.paths]
        # After its inputs, a reject has the failed check, the kind found, and the flaw.
        columns = [rows.column(i)[0] for i in range(len(names) + 3)]
        for *values, check, kind, flaw in zip(*columns, strict=True):
            event = json.dumps(dict(zip(names, values, strict=True)), ensure_ascii=False)
            yield Reject(self._plan.reason(check, kind, flaw), event, source)


def _sink(part: Part) -> Grouper | Appender:
    where = part.scope.where.index
    if not isinstance(part, RollupPart):
        return Appender(where, [node.index for node in part.columns.values()])
    keys = [node.index for node in part.keys.values()]
    return Grouper(where, keys, part.time.index if part.time else 0, part.grain_micros)


def _storable(text: str) -> str:
    return text[:_SHOWN_CHARS].encode(errors="backslashreplace").decode().replace("\0", "\\x00")
