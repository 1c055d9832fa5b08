"""Whether this process's code can read a version.

A consumer does not take a version that would break one of its live tables or their indexes.
Only schemas decide that, so the check reads no record, and needs no more than a version's header.
"""

from __future__ import annotations

from operator import methodcaller

from corrie.consumer.indexes import DeclaredIndexes, build_declared
from corrie.engine.state import State
from corrie.engine.tables.table import Table
from corrie.errors import FieldError, NotFoundError, SchemaError
from corrie.schema.binding import bind
from corrie.schema.classes import shape_of
from corrie.schema.paths import key_path
from corrie.schema.schemas import Schemas


class IncompatibleVersion(SchemaError):
    """The version is sound, but this process's classes or indexes cannot read it."""


class Requirements:
    """A model counts from its first live table on, since a request may ask for it again."""

    def __init__(self, indexes: DeclaredIndexes) -> None:
        self._indexes = indexes
        self._models: dict[type | str, None] = dict.fromkeys(model for model, _ in indexes)
        self._live_indexes: dict[tuple[type | str, str], methodcaller] = {}

    def add(self, model: type | str) -> None:
        self._models[model] = None

    def add_index(self, model: type | str, find: methodcaller) -> None:
        self._live_indexes[model, repr(find)] = find

    def check(self, held: State, schemas: Schemas) -> None:
        """Raises if something that can be read in `held` could not be read under `schemas`."""
        if schemas == held.stored_schemas:
            return
        new = held.emptied(schemas)
        try:
            for model in list(self._models):
                if _problem(held, model) is None:
                    _check_model(held, new, model)
            build_declared(new, self._indexes)
            # Without records, no index takes time to build.
            old = held.emptied(held.stored_schemas)
            for (model, _), find in list(self._live_indexes.items()):
                if _has_index(old, model, find):
                    find(new[model])
        except (FieldError, NotFoundError, SchemaError) as error:
            raise IncompatibleVersion(
                f"the consumer stays at version {held.version}, as it could not read the version "
                f"that it was to load: {error}"
            ) from None

    def build_live_indexes(self, state: State) -> None:
        """A field that changes its type needs another index than the one that was inherited."""
        for (model, _), find in list(self._live_indexes.items()):
            _has_index(state, model, find)

    def problem_with(self, state: State) -> str | None:
        """A table that was made before the first load may not fit even the state that is held."""
        return next(filter(None, (_problem(state, it) for it in list(self._models))), None)


def _problem(state: State, model: type | str) -> str | None:
    try:
        state[model]
    except (NotFoundError, SchemaError) as error:
        return str(error)
    return None


def _has_index(state: State, model: type | str, find: methodcaller) -> bool:
    try:
        find(state[model])
    except (FieldError, NotFoundError, SchemaError):
        return False
    return True


def _check_model(held: State, new: State, model: type | str) -> None:
    before, after = held[model].schema, new[model].schema
    if before.key and not after.key:
        raise SchemaError(f"{after.name} no longer has its key ({', '.join(before.key)})")
    if isinstance(model, str):
        return
    if _has_own_key(held, model) and _key(held, model) != _key(new, model):
        raise SchemaError(
            f"{model.__name__} has the key ({', '.join(before.key)}), "
            f"but the data has ({', '.join(after.key)})"
        )
    # With a filter, a table takes any missing field for one that the filter left out.
    if held.selection is not None and _binds(held.stored_schemas, before.name, model):
        bind(new.stored_schemas, after.name, model)


def _has_own_key(state: State, model: type) -> bool:
    """The paths are compared spelt out, since `name` and `name.value` are the same one."""
    schemas, schema = state.stored_schemas, state[model].schema
    try:
        own = [key_path(schemas, schema.name, path) for path in shape_of(model).key]
    except SchemaError:
        return False
    return bool(own) and own == [key_path(schemas, schema.name, path) for path in schema.key]


def _key(state: State, model: type) -> list[str]:
    table: Table[object] = state[model]
    return [part.name for part in table.key_parts] if table.schema.key else []


def _binds(schemas: Schemas, name: str, model: type) -> bool:
    try:
        bind(schemas, name, model)
    except SchemaError:
        return False
    return True
