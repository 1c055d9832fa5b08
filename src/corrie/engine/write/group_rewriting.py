"""Rewriting within types that contain themselves, where no order of the types puts leaves first.

The records still form no cycles. So all that must be rewritten are found first, and then each is
rewritten once those that it holds have been.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import cycle
from typing import TypeAlias

from corrie.engine.base.memory import Buffer
from corrie.engine.storage import ordinals
from corrie.engine.storage.dataset import Dataset
from corrie.engine.write import rewriting
from corrie.engine.write.conflict import Conflict, Rule
from corrie.engine.write.input_batch import stored_row
from corrie.engine.write.type_draft import TypeDraft
from corrie.errors import DataError
from corrie.schema.limits import MAX_NESTING
from corrie.schema.schemas import ObjectSchema, targets

FindReferrers: TypeAlias = Callable[[str, str, Buffer], Buffer]
"""Gives the records of one type that refer to those ordinals of another."""

_Record: TypeAlias = tuple[str, int]

_MAX_LEVELS = 2 * MAX_NESTING
"""There may be a union between each level of a value and the next."""


def rewrite_group(
    names: Sequence[str], drafts: Mapping[str, TypeDraft], data: Dataset, referrers: FindReferrers
) -> None:
    winners = {
        (name, old): new for name in names for old, new in rewriting.superseded(drafts[name])
    }
    below = {target for name in names for target in targets(data.layouts.schemas[name])}
    replaced = {name: drafts[name].replaced for name in below.difference(names)}
    affected = _holders(names, data, referrers, replaced | _by_type(winners)).union(winners)

    order = TopologicalSorter[_Record]()
    for record in sorted(affected):
        needed = [(record[0], winners[record])] if record in winners else _held_by(data, record)
        order.add(record, *affected.intersection(needed))
    try:
        order.prepare()
    except CycleError as error:
        # A record that was put holds the very record that it replaces.
        name, old = next(record for record in error.args[1] if record in winners)
        raise Conflict(Rule.ONE_RECORD_A_KEY, name, winners[name, old], old) from None
    levels = 0
    while ready := order.get_ready():
        for name, picked in _by_type(it for it in ready if it not in winners).items():
            rewriting.rewrite(drafts[name], picked)
        for name, old in filter(winners.__contains__, ready):
            rewriting.supersede(drafts[name], [(old, winners[name, old])])
        order.done(*ready)
        levels += not winners.keys() >= set(ready)
        if levels > _MAX_LEVELS:
            raise DataError(f"this update would nest {names[0]} more than {MAX_NESTING} deep")


def _holders(
    names: Sequence[str], data: Dataset, referrers: FindReferrers, held: Mapping[str, Buffer]
) -> set[_Record]:
    """The group's records that hold any of `held`, at any depth."""
    found: set[_Record] = set()
    while held:
        level = {
            (name, ordinal)
            for name in names
            for target in held.keys() & set(targets(data.layouts.schemas[name]))
            if held[target].size
            for ordinal in ordinals.listed(referrers(name, target, held[target]))
        }
        held = _by_type(level - found)
        found |= level
    return found


def _held_by(data: Dataset, record: _Record) -> Iterator[tuple[str | None, object]]:
    schema, row = data.layouts.schemas[record[0]], stored_row(data, *record)
    if isinstance(schema, ObjectSchema):
        return zip((field.target for field in schema.fields), row, strict=True)
    return zip(cycle(targets(schema)), row, strict=False)


def _by_type(records: Iterable[_Record]) -> dict[str, Buffer]:
    found = defaultdict(list)
    for name, ordinal in sorted(records):
        found[name].append(ordinal)
    return {name: ordinals.of(members) for name, members in found.items()}
