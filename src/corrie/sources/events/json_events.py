"""Events from texts that should each be one JSON object. A bad text rejects only itself.

The `Picker` reads nearly all of them. What it refuses goes to Python's `json`, which is slow, but
accepts NaN and says what is wrong.
"""

from __future__ import annotations

import codecs
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import groupby, islice
from operator import getitem, itemgetter
from typing import Any, Self

from corrie.sources.events.json_picking import DOUBLE_CHARS, Picked, Picker
from corrie.stream.compiler.program import Path
from corrie.stream.kernels.batches import Rows
from corrie.stream.kernels.intake import EventBuffer
from corrie.stream.model.partials import Chunk, Reject

_TEXTS_AT_ONCE = 1000


class JsonEvents:
    """Any thread may use it."""

    def __init__(self, paths: Sequence[Path], uses: Mapping[str, str | None]) -> None:
        """The arguments are those of the `SourcePort`."""
        self._paths = paths
        self._decimals = [it for it in paths if uses.get(".".join(map(str, it))) == "decimal"]
        self._picker = Picker(paths, self._decimals)
        self.decoder = json.JSONDecoder(parse_float=_Spelled if self._decimals else None)
        """Its values are for `rows_of`."""

    def lines(self, data: bytes, origin: str, most_unreadable: float = math.inf) -> Chunk:
        """It gives up soon after more than `most_unreadable` lines were not JSON."""
        return self._chunk(self._picker.lines(data), origin, "line", most_unreadable)

    def messages(self, values: Iterable[bytes], origin: str, prefix_bytes: int = 0) -> Chunk:
        return self._chunk(self._picker.texts(values, prefix_bytes), origin, "message", math.inf)

    def document(self, data: bytes, most_events: int) -> Rows | None:
        """The events of one object or one array of them, or `None` if that needs the `decoder`."""
        return self._picker.document(data, most_events)

    def rows_of(self, values: Sequence[Any]) -> Rows:
        for path in self._decimals:
            for value in values:
                _keep_digits(value, path)
        buffer = EventBuffer(self._paths, decimal_paths=self._decimals)
        buffer.add_each(values)
        buffer.seal()
        return buffer.filled[0] if buffer.filled else Rows(len(self._paths))

    def _chunk(self, picked: Picked, origin: str, noun: str, most_unreadable: float) -> Chunk:
        if picked.is_whole:
            return Chunk(picked.rows, origin=origin)
        rows, copied, bad_texts = Rows(len(self._paths)), 0, list[tuple[str, str]]()
        for rows_before, texts in _refused_runs(picked):
            picked.copy_rows(copied, rows_before, rows)
            copied, more = rows_before, self.rows_of(self._values(texts, bad_texts))
            rows.merge(more)
            rows.non_events.extend(more.non_events)
            if len(bad_texts) > most_unreadable:
                break
        picked.copy_rows(copied, picked.rows.count, rows)
        rejects = [Reject(f"the {noun} is not JSON: {why}", it, origin) for why, it in bad_texts]
        return Chunk(rows, None, rejects, origin)

    def _values(self, texts: list[bytes], bad_texts: list[tuple[str, str]]) -> list[Any]:
        values = []
        for text in texts:
            while text.startswith(codecs.BOM_UTF8):
                text = text.removeprefix(codecs.BOM_UTF8)
            try:
                # A stray byte then rejects only an event that needs its member.
                values += (
                    [self.decoder.decode(text.decode(errors="surrogateescape"))] if text else []
                )
            except (ValueError, RecursionError) as error:
                bad_texts.append((_cause(error), text[:2000].decode(errors="backslashreplace")))
        return values


class _Spelled(float):
    """A number that remembers its digits."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def _keep_digits(event: Any, path: Path) -> None:
    """Replaces a number that neither a double nor 64 bits may hold with its text."""
    with suppress(LookupError, TypeError):
        holder = reduce(getitem, path[:-1], event)
        value = holder[path[-1]]
        if type(value) is _Spelled and len(value.text) > DOUBLE_CHARS:
            holder[path[-1]] = value.text
        elif type(value) is int and not -(1 << 63) <= value < 1 << 63:
            holder[path[-1]] = str(value)


def _refused_runs(picked: Picked) -> Iterator[tuple[int, list[bytes]]]:
    for rows_before, run in groupby(picked.refused(), itemgetter(0)):
        texts = (text.strip() for _, text in run)
        while some := list(islice(texts, _TEXTS_AT_ONCE)):
            yield rows_before, some


def _cause(error: Exception) -> str:
    cause = getattr(error, "msg", None)
    return "it is not one value" if cause in (None, "Extra data") else str(cause)
