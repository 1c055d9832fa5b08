"""Where a dataset's memory goes.

Text, collections and other plain values are types of their own, in which equal values are stored
once. Each such type's bytes are split among the fields that lead to it, by how much each uses.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from corrie.engine.arrow import gathering
from corrie.engine.base.memory import Buffer
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.storage.extents import Extents
from corrie.engine.storage.stack import TypeStack
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import ObjectSchema, targets
from corrie.schema.shapes import Struct


class TypeMemory(NamedTuple):
    records: int
    holes: int
    data_bytes: int
    index_bytes: int
    """Of the indexes that this process has built so far."""


class FieldMemory(NamedTuple):
    own_bytes: int
    """In the records themselves, where a reference is only an ordinal."""
    shared_bytes: dict[str, int]
    """Its share of each type of plain values that it leads to."""

    @property
    def total_bytes(self) -> int:
        return self.own_bytes + sum(self.shared_bytes.values())

    @property
    def shared_text(self) -> str:
        return ", ".join(f"{size_text(size)} of {name}" for name, size in self.shared_bytes.items())


def type_memory(state: State) -> dict[str, TypeMemory]:
    return {
        name: TypeMemory(
            stack.count,
            stack.limit() - stack.count,
            _data_bytes(stack),
            state.data.indexes.size_bytes(name),
        )
        for name, stack in state.data.by_name.items()
    }


def record_types(state: State) -> list[str]:
    """Those that do not read as plain values."""
    shapes = map(Recogniser(state.schemas).reference, state.schemas)
    return [it.name for it in shapes if isinstance(it, Struct) and it.reads_as is not tuple]


def field_memory(state: State) -> dict[str, dict[str, FieldMemory]]:
    """By object type and field. It reads every reference in the dataset."""
    stacks, records = state.data.by_name, record_types(state)
    plain = stacks.keys() - set(records)
    memory = {name: _own_memory(stack) for name, stack in stacks.items()}
    uses: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for name in records:
        for field, target, held in _references(stacks[name], stacks[name].ordinals()):
            for used, picked in _reached(state, plain, target, held).items():
                extents = Extents(stacks[used].type)
                extents.add(stacks[used].rows(picked))
                uses[used][name, field] = extents.size_bytes(ordinals.count(picked))
    for used, weights in uses.items():
        scale = _data_bytes(stacks[used]) / max(1, weights.total())
        for (name, field), weight in weights.items():
            memory[name][field].shared_bytes[used] = round(weight * scale)
    return memory


def _data_bytes(stack: TypeStack) -> int:
    return sum(segment.size_bytes for segment in stack.segments)


def _own_memory(stack: TypeStack) -> dict[str, FieldMemory]:
    blocks = [block for segment in stack.segments for block in segment.blocks]
    memory = {}
    for position, field in enumerate(getattr(stack.type.schema, "fields", ())):
        bits = sum(block.widths[position] * block.slot_count for block in blocks)
        runs = [block.runs[position] for block in blocks]
        run_bytes = sum(run.size for run in runs if run is not None)
        memory[field.name] = FieldMemory(-(-bits // 8) + run_bytes, {})
    return memory


def _references(stack: TypeStack, picked: Buffer) -> Iterator[tuple[str, str, Buffer]]:
    """Each field or side that refers to a type, with that type and the ordinals in it."""
    schema = stack.type.schema
    if isinstance(schema, ObjectSchema):
        for position, field in enumerate(schema.fields):
            if field.target is not None:
                yield field.name, field.target, gathering.numbers(stack, picked, position)[1]
    else:
        sides = gathering.members(stack, picked)[1:]
        yield from zip(("key", "value"), targets(schema), sides, strict=False)


def _reached(state: State, plain: set[str], name: str, held: Buffer) -> dict[str, Buffer]:
    """The plain values in `held`, and those within them. Records count for themselves."""
    reached: dict[str, Buffer] = {}
    pending = [(name, held)]
    while pending:
        name, held = pending.pop()
        if name in plain:
            stack, known = state.data.by_name[name], reached.get(name, Buffer())
            present = ordinals.union([stack.partition(held)[0]])
            if (merged := ordinals.union([known, present])).size > known.size:
                reached[name] = merged
                pending += (it[1:] for it in _references(stack, present))
    return reached


def size_text(size_bytes: int | None) -> str:
    if size_bytes is None:
        return "-"
    for unit, step in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size_bytes >= step:
            return f"{size_bytes / step:.1f} {unit}"
    return f"{size_bytes} B"
