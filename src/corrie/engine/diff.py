"""What changed between two states, by key. Each type is compared when it is first asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from corrie.engine.base.memory import Buffer
from corrie.engine.blobs.blob import changed_ordinals
from corrie.engine.storage import ordinals
from corrie.engine.storage.digests import Digests
from corrie.schema.recognise import Recogniser
from corrie.schema.schemas import ObjectSchema
from corrie.schema.shapes import Struct

if TYPE_CHECKING:
    from corrie.engine.state import State

Model = TypeVar("Model")


@dataclass(frozen=True)
class Changes(Generic[Model]):
    """One type's changes. A record of a type without a key stands for its own key."""

    added: dict[Any, Model]
    removed: dict[Any, Model]
    modified: dict[Any, tuple[Model, Model]]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.modified)


class Diff(Mapping[Any, Changes[Any]]):
    """`Changes` by type name or class. Iterating gives the names of the types that are records."""

    def __init__(self, old: State, new: State) -> None:
        self.old, self.new = old, new
        self._changes: dict[str | type, Changes[Any]] = {}

    @overload
    def __getitem__(self, model: type[Model]) -> Changes[Model]: ...
    @overload
    def __getitem__(self, model: str) -> Changes[Any]: ...
    def __getitem__(self, model: type[Model] | str) -> Changes[Any]:
        if model not in self._changes:
            self._changes[model] = self._compare(model)
        return self._changes[model]

    def __contains__(self, model: object) -> bool:
        return isinstance(model, str | type) and (model in self.old or model in self.new)

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(_record_types(self.old) | _record_types(self.new)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Diff {self.old.version} to {self.new.version}>"

    def _compare(self, model: type | str) -> Changes[Any]:
        name = (self.old if model in self.old else self.new)[model].schema.name
        suspects = self._suspects(name)
        before, after = (
            Digests(self.old.data, name, suspects),
            Digests(self.new.data, name, suspects),
        )
        removed = _by_key(self.old, model, before.absent_from(after))
        added = _by_key(self.new, model, after.absent_from(before))
        modified = {
            key: (removed.pop(key), added.pop(key)) for key in list(added) if key in removed
        }
        return Changes(added, removed, modified)

    def _suspects(self, name: str) -> Buffer | None:
        """The ordinals that can differ; None for all. Across two deltas, one may be two records."""
        old, new = self.old, self.new
        if old.data.layouts is not new.data.layouts:
            return None
        for later, earlier in ((new, old), (old, new)):
            if (named := later.history.named_since(earlier.state_tag, name)) is not None:
                return named
        before, after = old.data.by_name[name].segments, new.data.by_name[name].segments
        if before[0] is not after[0]:
            return None
        layers = set(before).symmetric_difference(after)
        return ordinals.union(named for layer in layers for named in changed_ordinals(layer))


def _by_key(state: State, model: type | str, ordinals: Buffer) -> dict[Any, Any]:
    if not ordinals.size:
        return {}
    table = state[model]
    records = table.at(ordinals)
    keys = table.keys_at(ordinals) if table.schema.key else records
    return dict(zip(keys, records, strict=True))


def _record_types(state: State) -> set[str]:
    """Leaves out what reads as a plain value, such as `String`."""
    recogniser = Recogniser(state.schemas)
    return {
        name
        for name, schema in state.schemas.items()
        if isinstance(schema, ObjectSchema) and isinstance(recogniser.reference(name), Struct)
    }
