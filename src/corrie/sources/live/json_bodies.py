"""Events from a body of JSON or JSON Lines.

msgspec reads what is sound, several times as fast as `json`. All else goes to `json`, which knows
NaN, so that a text means the same here as in a file.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from corrie.errors import DataError
from corrie.sources.json_events import json_events
from corrie.sources.live.inflating import check_count
from corrie.stream.partials import Chunk, Reject

_BLOCK_BYTES = 64 << 10
"""Lines are parsed a block at a time, so that their objects stay in the cache and few at once."""
_MOST_UNREADABLE = 1000
_SPACE = re.compile(r"[ \t\r\n]*")

_decode = msgspec.json.Decoder().decode


def document_events(body: bytes, origin: str, limit: int) -> Chunk:
    """An event, an array of them, or several such in a row, as `curl -d @file` makes of lines."""
    try:
        values = [_decode(body)]
    except (ValueError, RecursionError):
        values = list(_values_in_a_row(body))
    events = list(chain.from_iterable(it if type(it) is list else [it] for it in values))
    check_count(len(events), limit)
    return Chunk(events, origin=origin)


def line_events(body: bytes, origin: str, limit: int) -> Chunk:
    """Its `unreadable` is complete once its events have been read."""
    check_count(body.count(b"\n"), limit)
    unreadable: list[Reject] = []
    return Chunk(chain.from_iterable(_blocks(body, origin, unreadable)), None, unreadable, origin)


def _blocks(body: bytes, origin: str, unreadable: list[Reject]) -> Iterator[list[Any]]:
    file, has_events = io.BytesIO(body), False
    while lines := file.readlines(_BLOCK_BYTES):
        try:
            events = list(map(_decode, lines))
        except (ValueError, RecursionError):
            chunk = json_events(list(filter(None, map(bytes.strip, lines))), origin)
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
        text, decoder, end = body.decode("utf-8-sig"), json.JSONDecoder(), 0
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
        raise DataError(f"the body is not JSON: {error}") from None
