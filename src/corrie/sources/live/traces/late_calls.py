"""Resubmits a call whose caller was learned late, to the rollups that require a caller.

The other rollups have already counted the call, or left it out for another reason. So no rollup
counts a call twice.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from corrie.sources.live.traces.calls import Call
from corrie.stream.compiler.program import Node
from corrie.stream.ingest.arrow_events import arrow_batches
from corrie.stream.model.partials import IdempotencyKey
from corrie.stream.source_port import SourcePort


class LateCalls:
    """Any thread may use it."""

    def __init__(self, pipeline: SourcePort) -> None:
        self._pipeline = pipeline
        caller = pipeline.plan.program.inputs.get(("caller",))
        self._needs_caller = [_fails_without(caller, it.scope.where) for it in pipeline.plan.parts]

    def submit(self, calls: Sequence[Call], key: IdempotencyKey) -> None:
        """Does not wait. The calls are durable once anything that is submitted after them is."""
        if not any(self._needs_caller):
            return
        with self._pipeline.worker() as worker:
            for batch in arrow_batches(pa.RecordBatch.from_pylist(calls), self._pipeline.plan):
                worker.fold(batch, "otlp")
            for content, needs_caller in zip(
                worker.partials.contents, self._needs_caller, strict=True
            ):
                if not needs_caller:
                    content.clear()
            self._pipeline.submit(worker.partials, key)


def _fails_without(field: Node | None, test: Node) -> bool:
    """Whether `test` is never true while `field` is null."""
    if test.operation in ("and", "or"):
        quantifier = any if test.operation == "and" else all
        return quantifier(_fails_without(field, it) for it in test.operands)
    if test.operation == "not" and test.operands[0].operation == "is_null":
        return _is_null_without(field, test.operands[0].operands[0])
    return _is_null_without(field, test)


def _is_null_without(field: Node | None, node: Node) -> bool:
    if node is field or node.operation == "is_null":
        return node is field
    quantifier = all if node.operation in ("and", "or", "if", "coalesce") else any
    return quantifier(_is_null_without(field, it) for it in node.operands)
