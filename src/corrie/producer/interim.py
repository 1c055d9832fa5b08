"""The stored records under new schemas, for a change that cannot be made in place."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from corrie.engine.state import State
from corrie.engine.write.draft import Draft
from corrie.engine.write.write_state import WriteState
from corrie.producer.model import Model
from corrie.schema.shapes import Struct


def interim_state(
    source: State, model: Model, left_out: Collection[str], defaults: Mapping[str, Struct]
) -> tuple[WriteState, State]:
    """All root types but `left_out`, converted. The result is never stored as it is."""
    write_state = WriteState(model.schemas, model.roots, None)
    draft = Draft(write_state, None)
    for name in sorted(model.roots.difference(left_out).intersection(source.schemas)):
        draft.copy(source.data, name, defaults=defaults)
    state = State.of(draft.finish().applied())
    draft.commit()
    return write_state, state
