"""Whether this process's code can read a version.

A consumer does not take a version that would break one of its live tables or declared indexes.
Only schemas decide that, so the check reads no record, and needs no more than a version's header.
"""

from __future__ import annotations

from corrie.consumer.declared import Declared, build_declared
from corrie.engine.state import State
from corrie.engine.table import Table
from corrie.errors import NotFoundError, SchemaError
from corrie.schema.binding import bind
from corrie.schema.classes import shape_of
from corrie.schema.schemas import Schemas


class IncompatibleVersion(SchemaError):
    """The version is sound, but this process's classes or indexes cannot read it."""


class Requirements:
    """A model counts from its first live table on, since a request may ask for it again."""

    def __init__(self, indexes: Declared) -> None:
        self._indexes = indexes
        self._models: dict[type | str, None] = dict.fromkeys(model for model, _ in indexes)

    def add(self, model: type | str) -> None:
        self._models[model] = None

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
        except (NotFoundError, SchemaError) as error:
            raise IncompatibleVersion(
                f"the consumer stays at version {held.version}, as it could not read the version "
                f"that it was to load: {error}"
            ) from None

    def problem_with(self, state: State) -> str | None:
        """A table that was made before the first load may not fit even the state that is held."""
        return next(filter(None, (_problem(state, it) for it in list(self._models))), None)


def _problem(state: State, model: type | str) -> str | None:
    try:
        state[model]
    except (NotFoundError, SchemaError) as error:
        return str(error)
    return None


def _check_model(held: State, new: State, model: type | str) -> None:
    before, after = held[model].schema, new[model].schema
    if isinstance(model, str):
        return
    if before.key and before.key == shape_of(model).key and _key(held, model) != _key(new, model):
        raise SchemaError(
            f"{model.__name__} has the key ({', '.join(before.key)}), "
            f"but the data has ({', '.join(after.key)})"
        )
    # With a filter, a table takes any missing field for one that the filter left out.
    if held.selection is not None and _binds(held.stored_schemas, before.name, model):
        bind(new.stored_schemas, after.name, model)


def _key(state: State, model: type) -> list[str]:
    table: Table[object] = state[model]
    return [part.name for part in table.key_parts] if table.schema.key else []


def _binds(schemas: Schemas, name: str, model: type) -> bool:
    try:
        bind(schemas, name, model)
    except SchemaError:
        return False
    return True
