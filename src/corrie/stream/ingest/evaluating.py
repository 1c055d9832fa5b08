"""Computes the values of expressions for a batch of events, with no check and no aggregation."""

from __future__ import annotations

from collections.abc import Sequence

from corrie.engine.base.memory import Buffer
from corrie.stream.compiler.program import Node, Program
from corrie.stream.kernels.aggregator import Appender, EventAggregator
from corrie.stream.kernels.batches import Events, Rows
from corrie.stream.kernels.frame import Frame


class Evaluator:
    """One thread uses it at a time."""

    def __init__(
        self, program: Program, inputs: Sequence[Node | None], outputs: Sequence[Node]
    ) -> None:
        """`inputs` has the node of each field of the events, or `None` where none reads it."""
        self._sink = Appender(0, [node.index for node in outputs])
        self._sink.content, self._sink.is_unfiltered = Rows(len(outputs)), True
        indexes = [None if node is None else node.index for node in inputs]
        frame = Frame(program.nodes)
        self._aggregator = EventAggregator(frame, indexes, [], Buffer(), [self._sink], 0)

    def values(self, events: Events) -> Rows:
        """A row for each event, which the next call overwrites."""
        self._sink.content.clear()
        self._aggregator.fold(events)
        return self._sink.content
