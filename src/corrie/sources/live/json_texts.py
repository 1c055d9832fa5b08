"""Events from JSON that arrives over the network, where parsing is most of the work.

msgspec parses valid JSON several times as fast as `json`. What it refuses goes to `json`, which
accepts NaN, so that a text means the same here as in a file.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import msgspec

from corrie.sources.events.json_events import json_events
from corrie.stream.model.partials import Chunk

PARSE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class JsonTexts:
    """Any thread may use it. Its decoders raise one of `PARSE_ERRORS`."""

    def __init__(self, fields: Collection[str]) -> None:
        """`fields` are the members of an event that are read."""
        event: Any = dict
        if all(name.isidentifier() and not name.startswith("_") for name in fields):
            # A struct is nearly twice as fast as a dict, as it makes no keys and skips other
            # members.
            event = msgspec.defstruct("Event", [(name, Any, None) for name in fields], gc=False)
        self.decode_one = msgspec.json.Decoder(event).decode
        self.decode_one_or_list = msgspec.json.Decoder(list[event] | event).decode

    def events(self, texts: list[bytes], origin: str, noun: str = "line") -> Chunk:
        """An event for each text that is not blank."""
        try:
            return Chunk(list(map(self.decode_one, texts)), origin=origin)
        except PARSE_ERRORS:
            return json_events(list(filter(None, map(bytes.strip, texts))), origin, noun)
