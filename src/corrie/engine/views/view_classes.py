"""The class of a type's records, with the methods and properties of its model.

It does not derive from the model, which slots, attrs, msgspec, pydantic and NamedTuple would not
survive. It copies what the user wrote, and names the model as its `__class__`, which is all that
`isinstance` and `match` ask. Anything else is looked up on the model when it is needed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from types import FunctionType
from typing import Any

from corrie.engine.views.display import record_html
from corrie.engine.views.records import Record, field_values, record_class
from corrie.schema.shapes import Struct

_LIBRARIES = {"abc", "attr", "attrs", "builtins", "collections", "msgspec", "pydantic", "typing"}

# A view does these itself, or cannot do them at all.
_NOT_COPIED = {
    f"__{name}__"
    for name in (
        *("init", "new", "del", "init_subclass", "annotate", "dir"),
        *("eq", "ne", "hash", "getattr", "getattribute", "setattr", "delattr"),
        *("getstate", "setstate", "reduce", "reduce_ex", "copy", "deepcopy"),
    )
}

# Libraries look for these on an object's real type.
_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__match_args__")

_DISPLAY: dict[str, Any] = {"_repr_html_": record_html}

_TUPLE_METHODS: dict[str, Callable[..., Any]] = {
    "__len__": len,
    "__iter__": iter,
    "__getitem__": operator.getitem,
    **{f"__{name}__": getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
}


def view_class(shape: Struct) -> type[Record]:
    model = shape.model
    if model is None:
        names = tuple(member.attribute for member in shape.members)
        return record_class(shape.name, {"__match_args__": names, **_DISPLAY})
    namespace = _DISPLAY | {name: getattr(model, name) for name in _MARKS if hasattr(model, name)}
    if issubclass(model, tuple):
        namespace |= {name: _on_values(method) for name, method in _TUPLE_METHODS.items()}
    namespace |= _written_by_the_user(model)
    if any(not member.stored and member.default is None for member in shape.members):
        namespace.pop("__repr__", None)  # It would read a field that is not loaded.
    return record_class(model.__name__, namespace)


def _written_by_the_user(model: type) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for base in reversed(model.__mro__):
        for name, value in vars(base).items():
            found.pop(name, None)
            if _is_library(base) or name in _NOT_COPIED:
                continue
            if isinstance(value, cached_property):  # It needs a __dict__ to cache in.
                found[name] = property(value.func)
            elif isinstance(value, property) or (
                isinstance(value, FunctionType) and not _is_library(value)
            ):
                found[name] = value
    return found


def _is_library(thing: object) -> bool:
    return (thing.__module__ or "").partition(".")[0] in _LIBRARIES


def _on_values(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda record, *args: method(tuple(field_values(record).values()), *args)
