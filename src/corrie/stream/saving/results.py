"""Finishes groups as the columns of a rollup's measures."""

from __future__ import annotations

import json
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from corrie.engine.base.memory import Buffer
from corrie.stream.compiler.measures import Measures, Output
from corrie.stream.kernels import codec
from corrie.stream.kernels.frame import Frame
from corrie.stream.kernels.groups import Groups
from corrie.stream.kernels.kinds import KIND_OF_TYPE, Kinds
from corrie.stream.model.buckets import SECOND
from corrie.stream.reporting import Warnings
from corrie.stream.saving.catalog import Description


class Results:
    """One thread uses it at a time."""

    def __init__(self, table: str, measures: Measures, span_micros: int) -> None:
        """`span_micros` is how much time a row stands for. It is 0 for a running total."""
        self._table, self._measures = table, measures
        self._warnings = Warnings()
        seconds = SimpleNamespace(operation="constant", operands=(), value=span_micros / SECOND)
        nodes = measures.results.nodes
        self._frame = Frame([seconds if it.value == ("seconds",) else it for it in nodes])
        # A measure that was added after its row began is null, because it has seen only some of the
        # events. The rows of a running total never end, so there it shows what it has seen.
        self._needs = {
            it.name: it.needs if span_micros or it.is_derived else 0 for it in measures.outputs
        }

    def columns(
        self, groups: Groups, selection: Buffer, description: Description
    ) -> dict[str, list[Any]]:
        """Also records in the description what kinds of value the columns hold."""
        measures, needs, columns = self._measures, self._needs, {}
        plain = {it.name: (it.node.index, needs[it.name]) for it in measures.outputs if it.node}
        found = codec.measures_of(
            groups, selection, self._frame, measures.finishes, list(plain.values())
        )
        for name, (values, kinds) in zip(plain, found, strict=True):
            columns[name] = values
            description.observe(name, kinds)
            if kinds & Kinds.DECIMAL:
                places = max(len(it.partition(".")[2]) for it in values if it)
                description.places[name] = max(places, description.places.get(name, 0))
            if kinds & Kinds.BAD:
                problem = "is null where it does not fit in 64 bits, or mixes types"
                self._warnings.warn(name, f"{self._table}.{name} {problem}; try sum(float(x))")
        for output in measures.outputs:
            if output.node is None:
                accumulator = measures.accumulators[output.needs.bit_length() - 1]
                lists = codec.listings_of(groups, selection, accumulator, needs[output.name])
                columns[output.name] = _as_json(output, lists, description)
        return columns


def _as_json(
    output: Output, lists: Sequence[list[Any] | None], description: Description
) -> list[str | None]:
    if output.function == "histogram":
        return [str(counts) if counts else None for counts in lists]
    for part in ("value", "label"):
        for kind in {type(entry[part]) for entries in lists for entry in entries or ()}:
            description.observe(f"{output.name}.{part}", KIND_OF_TYPE.get(kind, 0))
    return [json.dumps(it, ensure_ascii=False) if it else None for it in lists]
