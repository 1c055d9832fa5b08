"""Events from a body of JSON or JSON Lines."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from corrie.errors import DataError
from corrie.sources.events.json_events import JsonEvents
from corrie.sources.files.encodings import is_utf8
from corrie.sources.live.decompression import TooLarge, check_count, most_events
from corrie.stream.kernels.batches import Rows
from corrie.stream.model.partials import Chunk, Reject

_MOST_UNREADABLE = 1000
_NOT_UTF8 = "the body is not UTF-8; if it is compressed, say so in Content-Encoding"
_SPACE = re.compile(r"[ \t\r\n]*")


class JsonBodies:
    """Any thread may use it."""

    def __init__(self, events: JsonEvents, limit: int) -> None:
        self._events, self._limit = events, limit

    def document(self, body: bytes, origin: str) -> Chunk:
        """Reads an event, an array, or several in a row, as `curl -d @file` makes of JSON Lines."""
        if (rows := self._events.document(body, most_events(self._limit))) is None:
            values = []
            for value in _values_in_a_row(body, self._events.decoder):
                values.append(value)
                check_count(len(values), self._limit)
            events = list(chain.from_iterable(it if type(it) is list else [it] for it in values))
            check_count(len(events), self._limit)
            rows = self._events.rows_of(events)
        return Chunk(rows, origin=origin)

    def lines(self, body: bytes, origin: str) -> Chunk:
        if len(body) > most_events(self._limit):
            check_count(body.count(b"\n"), self._limit)
        if (whole := self._mislabelled(body, origin)) is not None:
            return whole
        chunk = self._events.lines(body, origin, _MOST_UNREADABLE)
        rows, unreadable = chunk.events, chunk.unreadable
        assert isinstance(rows, Rows)
        if len(unreadable) > _MOST_UNREADABLE:
            raise _not_lines(f"over {_MOST_UNREADABLE:,} lines cannot be read", unreadable[0])
        if unreadable and not rows.count and not rows.non_events:
            raise _not_lines("no line can be read", unreadable[0])
        return chunk

    def _mislabelled(self, body: bytes, origin: str) -> Chunk | None:
        """Reads an array or indented JSON that was sent as JSON Lines, or returns `None`."""
        if self._events.document(io.BytesIO(body).readline(), 0) is not None:
            return None
        try:
            return self.document(body, origin)
        except TooLarge:
            raise
        except DataError:
            return None


def _not_lines(cause: str, first: Reject) -> DataError:
    return DataError(
        f"{cause} ({first.event!r:.60}: {first.reason}); send one JSON object a line, or set "
        "Content-Type or Content-Encoding"
    )


def _values_in_a_row(body: bytes, decoder: json.JSONDecoder) -> Iterator[Any]:
    try:
        text, end = body.decode(encoding := json.detect_encoding(body), "surrogateescape"), 0
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            yield value
    except UnicodeError:
        raise DataError(_NOT_UTF8) from None
    except RecursionError:
        raise DataError("the body's JSON is nested too deeply") from None
    except ValueError as error:
        if encoding == "utf-8" and not is_utf8(body):
            raise DataError(_NOT_UTF8) from None
        place = (
            f", at {text[error.pos :][:30]!r}" if isinstance(error, json.JSONDecodeError) else ""
        )
        raise DataError(f"the body is not JSON: {error}{place}") from None
