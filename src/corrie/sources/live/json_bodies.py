"""Events from a body of JSON or JSON Lines."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from corrie.errors import DataError
from corrie.sources.live.decompression import TooLarge, check_count
from corrie.sources.live.json_texts import PARSE_ERRORS, JsonTexts
from corrie.stream.model.partials import Chunk, Reject

_BLOCK_BYTES = 64 << 10
"""Lines are parsed a block at a time, so that their objects stay in the cache and few at once."""
_MOST_UNREADABLE = 1000
_SPACE = re.compile(r"[ \t\r\n]*")


class JsonBodies:
    """Any thread may use it."""

    def __init__(self, fields: Collection[str], limit: int) -> None:
        """`fields` are the members of an event that are read."""
        self._texts, self._limit = JsonTexts(fields), limit

    def document(self, body: bytes, origin: str) -> Chunk:
        """Reads an event, an array, or several in a row, as `curl -d @file` makes of JSON Lines."""
        try:
            values = [self._texts.decode_one_or_list(body)]
        except PARSE_ERRORS:
            values = []
            for value in _values_in_a_row(body):
                values.append(value)
                check_count(len(values), self._limit)
        events = list(chain.from_iterable(it if type(it) is list else [it] for it in values))
        check_count(len(events), self._limit)
        return Chunk(events, origin=origin)

    def lines(self, body: bytes, origin: str) -> Chunk:
        """Reads JSON Lines lazily, so `unreadable` is complete only after the events are read."""
        check_count(body.count(b"\n"), self._limit)
        if (whole := self._mislabelled(body, origin)) is not None:
            return whole
        unreadable: list[Reject] = []
        events = chain.from_iterable(self._blocks(body, origin, unreadable))
        return Chunk(events, None, unreadable, origin)

    def _mislabelled(self, body: bytes, origin: str) -> Chunk | None:
        """Reads an array or indented JSON that was sent as JSON Lines, or returns `None`."""
        with suppress(*PARSE_ERRORS):
            self._texts.decode_one(io.BytesIO(body).readline())
            return None
        try:
            return self.document(body, origin)
        except TooLarge:
            raise
        except DataError:
            return None

    def _blocks(self, body: bytes, origin: str, unreadable: list[Reject]) -> Iterator[list[Any]]:
        file, has_events = io.BytesIO(body), False
        while lines := file.readlines(_BLOCK_BYTES):
            chunk = self._texts.events(lines, origin)
            events = list(chunk.events)
            unreadable += chunk.unreadable
            if len(unreadable) > _MOST_UNREADABLE:
                raise _not_lines(f"over {_MOST_UNREADABLE:,} lines cannot be read", unreadable[0])
            has_events = has_events or bool(events)
            yield events
        if unreadable and not has_events:
            raise _not_lines("no line can be read", unreadable[0])


def _not_lines(cause: str, first: Reject) -> DataError:
    return DataError(
        f"{cause} ({first.event!r:.60}: {first.reason}); send one JSON object a line, or set "
        "Content-Type or Content-Encoding"
    )


def _values_in_a_row(body: bytes) -> Iterator[Any]:
    try:
        text, decoder, end = body.decode(json.detect_encoding(body)), json.JSONDecoder(), 0
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            yield value
    except UnicodeError:
        raise DataError(
            "the body is not UTF-8; if it is compressed, say so in Content-Encoding"
        ) from None
    except RecursionError:
        raise DataError("the body's JSON is nested too deeply") from None
    except ValueError as error:
        place = (
            f", at {text[error.pos :][:30]!r}" if isinstance(error, json.JSONDecodeError) else ""
        )
        raise DataError(f"the body is not JSON: {error}{place}") from None
