"""Records: a row and its state, which pass for an instance of the model.

A record's class does not derive from the model. It copies the model's methods and properties,
and reports the model as its `__class__`, which is enough for `isinstance` and `super()`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partialmethod
from operator import attrgetter
from types import FunctionType
from typing import Any, NoReturn

from corrie.errors import FieldError, UsageError
from corrie.orm.description import Model
from corrie.orm.rows import Tables

_COPIED_SPECIALS = re.compile(r"__(str|format|html|bool|len|iter|contains|getitem|[lg][te])__")


class Record:
    """Its own names have a prefix, so that a model may use any other."""

    __slots__ = ("_corrie_row", "_corrie_state")

    _corrie_row: Any
    _corrie_state: Tables
    _corrie_model: Model
    _corrie_key: Callable[[Any], Any]
    """Gives the key of a record, or of an instance of the model."""

    def __init__(self, row: Any, state: Tables) -> None:
        _set_row(self, row)
        _set_state(self, state)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FieldError(
            f"{self._corrie_model.label}.{name} cannot be set, as a record is read-only; "
            "load the row through the ORM to change it"
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, self._corrie_model.concrete):
            return NotImplemented
        return bool(self._corrie_key(self) == self._corrie_key(other))

    def __hash__(self) -> int:
        return hash(self._corrie_key(self))

    def __repr__(self) -> str:
        return f"<{self._corrie_model.label} record {self._corrie_key(self)!r}>"

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise UsageError(f"{self!r} cannot be pickled or copied; pass its key instead")


_set_row, _set_state = (vars(Record)[it].__set__ for it in Record.__slots__)


def record_class(
    model: Model, getters: dict[str, Callable[[Any], Any]], stored: list[str]
) -> type[Record]:
    """`getters` has the fields and relations, and `stored` names the fields that can be read."""
    namespace = dict(_copied_attributes(model))
    namespace |= {name: refusal(model, name, why) for name, why in model.unreadable.items()}
    namespace |= model.attributes
    namespace |= {name: property(get) for name, get in getters.items()}
    namespace |= {
        "__slots__": (),
        "__module__": model.cls.__module__,
        "__class__": property(lambda _: model.cls),
        "__dict__": property(lambda record: {name: getattr(record, name) for name in stored}),
        "_corrie_model": model,
        "_corrie_key": staticmethod(attrgetter(*(it.name for it in model.key))),
    }
    return type(model.cls.__name__, (Record,), namespace)


def refusal(model: Model, name: str, reason: str) -> property:
    return property(refusing(model, name, reason))


def refusing(model: Model, name: str, reason: str) -> Callable[[Any], NoReturn]:
    def refuse(record: Record) -> NoReturn:
        raise FieldError(f"{model.label}.{name} cannot be read from a record: {reason}")

    return refuse


def _copied_attributes(model: Model) -> Iterator[tuple[str, Any]]:
    own = {name: value for it in model.cls.__mro__[-2::-1] for name, value in vars(it).items()}
    for name, value in own.items():
        if name.startswith("__") and not _COPIED_SPECIALS.fullmatch(name):
            continue
        if isinstance(value, classmethod):
            yield name, staticmethod(getattr(model.cls, name))
        elif isinstance(value, property):
            yield name, property(value.fget)
        elif type(value).__name__ == "cached_property":  # Python's, Django's or another's.
            yield name, property(value.func)
        elif isinstance(value, FunctionType | staticmethod | partialmethod) or not hasattr(
            type(value), "__get__"
        ):
            yield name, value
        else:
            reason = f"it is a {type(value).__name__}, which needs an instance from the ORM"
            yield name, refusal(model, name, reason)
