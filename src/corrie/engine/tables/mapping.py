"""The base of tables, which are a `Mapping` to everyone but Polars.

`polars.DataFrame(table)` should read the table's Arrow stream. But Polars first asks whether it is
a `Mapping`, and would then make a column of each key. So a table has a mapping's methods without
deriving from it, and answers `isinstance` through `__class__`, which can see who is asking.
"""

from __future__ import annotations

import sys
from abc import ABCMeta
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Model = TypeVar("Model")

if TYPE_CHECKING:

    class TableMapping(Mapping[Any, Model]): ...

else:

    class TableMapping(Generic[Model]):
        keys, items, values = Mapping.keys, Mapping.items, Mapping.values
        __eq__, __reversed__ = Mapping.__eq__, None

        @property
        def __class__(self):
            # The frame between this and the one who asks is that of `ABCMeta.__instancecheck__`.
            asker = sys._getframe(1).f_back
            is_polars = asker and asker.f_globals.get("__name__", "").startswith("polars.")
            return type(self) if is_polars else _as_mapping(type(self))


@cache
def _as_mapping(cls: type) -> type:
    return ABCMeta(cls.__name__, (cls, Mapping), {"__module__": cls.__module__})
