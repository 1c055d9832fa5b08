"""Which of a column's texts its collation may take for a given one.

Only the server can compare text. But under the common collations, two texts of printable ASCII
differ if they do so in more than their case and the spaces at their ends.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from corrie.engine.tables.table import Table
from corrie.replication.mysql.catalog import Column

_COMMON = re.compile(
    r"[a-z0-9]+_((general|unicode|unicode_520|swedish)_(nopad_)?ci|(nopad_|0900_)?bin"
    r"|(0900|uca1400)_(nopad_)?a[is]_c[is])"
)
_PRINTABLE = re.compile(rb"[ -~]*")


class Spellings:
    """It never forgets a text, which at worst costs a copy."""

    def __init__(self, column: Column) -> None:
        self._name = column.name
        self._is_decidable = bool(_COMMON.fullmatch(str(column.collation)))
        self._is_decidable &= column.data_type in ("char", "varchar")
        self._others: dict[bytes, set[bytes]] = {}
        """By their plain form, the texts that are not in that form."""
        self._has_published = False

    def note(self, texts: Iterable[bytes | None]) -> None:
        for text in filter(None, texts) if self._is_decidable else ():
            if not _PRINTABLE.fullmatch(text):
                self._is_decidable = False
            elif (plain := _plain(text)) != text:
                self._others.setdefault(plain, set()).add(text)

    def of(self, text: bytes, published: Table[Any]) -> set[bytes]:
        """It is empty if there is no telling."""
        if not self._has_published:
            distinct = published.to_arrow(columns=[self._name])[0].unique()
            self.note(it and it.encode() for it in distinct.to_pylist())
            self._has_published = True
        if not (self._is_decidable and _PRINTABLE.fullmatch(text)):
            return set()
        return {text, _plain(text), *self._others.get(_plain(text), ())}


def _plain(text: bytes) -> bytes:
    return text.lower().rstrip(b" ")
