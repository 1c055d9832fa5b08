"""What a record without a class becomes when it is copied or pickled."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from corrie.engine.views.hashing import hashable


class Detached:
    """A record's fields as attributes, with no dataset behind them."""

    __slots__ = ("__corrie_type__", "__dict__")

    def __init__(self, type_name: str, fields: Mapping[str, Any]) -> None:
        self.__corrie_type__ = type_name
        self.__dict__.update(fields)

    def __eq__(self, other: object) -> bool:
        if type(other) is not Detached:
            return NotImplemented
        return (self.__corrie_type__, vars(self)) == (other.__corrie_type__, vars(other))

    def __hash__(self) -> int:
        return hash(hashable(list(vars(self).values())))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{self.__corrie_type__}({fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Detached, (self.__corrie_type__, vars(self))
