"""The records that hold a record, through whatever has no page worth opening."""

from __future__ import annotations

from corrie.engine.arrow.taking import find_each
from corrie.engine.base.memory import Buffer
from corrie.engine.state import State
from corrie.engine.storage import ordinals
from corrie.engine.write.referrers import referrers_of
from corrie.errors import NotFoundError
from corrie.producer.model import stored_roots
from corrie.schema.schemas import ObjectSchema, targets
from corrie.tools.explorer.request import PageRequest
from corrie.tools.keys import parse_key


def named_record(request: PageRequest, type_name: str) -> Buffer:
    """The ordinal of the record that `key=` or `ordinal=` names."""
    table = request.state[type_name]
    if "key" in request.query:
        key = parse_key(table, request.query.getlist("key"))
        table[key]  # This raises a helpful error if the key is absent.
        return find_each(table.key_index(), table.key_codec(), [key])
    picked = ordinals.of([request.number("ordinal", 0)])
    if request.state.data.by_name[type_name].partition(picked)[1].size:
        raise NotFoundError(f"this version of {type_name} has no such record")
    return picked


def holders_of(request: PageRequest, name: str, held: Buffer) -> dict[str, Buffer]:
    """On each way up, the first record with a key; and any record of a root type before it."""
    state = request.state
    found: dict[str, Buffer] = {}
    pending = [(name, held)]
    while pending:
        target, picked = pending.pop()
        for holder, schema in state.schemas.items():
            if target in targets(schema):
                direct = referrers_of(state.data, holder, target, picked)
                known = found.get(holder, Buffer())
                if (merged := ordinals.union([known, direct])).size > known.size:
                    found[holder] = merged
                    if not _has_key(state, holder):
                        pending.append((holder, direct))
    keyless = [it for it in found if _is_object(state, it) and not _has_key(state, it)]
    # Finding the roots of Java's data takes a pass over it.
    roots = request.remembered(stored_roots, lambda: stored_roots(state)) if keyless else ()
    return {
        it: picked
        for it, picked in found.items()
        if _has_key(state, it) or (it in keyless and it in roots)
    }


def _is_object(state: State, name: str) -> bool:
    return isinstance(state.schemas[name], ObjectSchema)


def _has_key(state: State, name: str) -> bool:
    schema = state.schemas[name]
    return isinstance(schema, ObjectSchema) and bool(schema.key)
