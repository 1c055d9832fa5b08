"""Events from Kafka values, each of which starts with the id of its schema.

A message is rejected only for its own fault. If its schema cannot be fetched or understood, the
whole batch fails with `SchemaUnavailable`, and is read again later.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

from corrie.errors import DataError
from corrie.sources.events.json_events import JsonEvents
from corrie.sources.live.schemas.decoders import Decoder, Decoders, prefix_of, with_prefix
from corrie.sources.live.schemas.registry import RegistrySettings, UnknownSchema
from corrie.stream.compiler.program import Path
from corrie.stream.model.partials import Chunk, Reject

_Read: TypeAlias = Callable[[Iterable[bytes], str], Chunk]

_SHOWN_BYTES = 500


class RegisteredValues:
    """One thread uses it."""

    def __init__(self, settings: RegistrySettings, json: JsonEvents, paths: Sequence[Path]) -> None:
        self._json = json
        self._decoders = Decoders(settings, {str(path[0]) for path in paths})
        self._readers: dict[bytes, _Read] = {b"": json.messages}

    @staticmethod
    def value_of(message: Any) -> bytes | None:
        return with_prefix(message.value(), message, "value")

    def messages(self, values: Iterable[bytes], origin: str) -> Chunk:
        rows, rejects = self._json.rows_of([]), list[Reject]()
        unknown: dict[bytes, _Read] = {}
        for prefix, run in groupby(values, prefix_of):
            if (read := self._readers.get(prefix) or unknown.get(prefix)) is None:
                try:
                    read = self._readers[prefix] = self._reader(prefix)
                except UnknownSchema as error:
                    read = unknown[prefix] = partial(_rejected, str(error))
            chunk: Any = read(run, origin)
            if chunk.events:
                rows.merge(chunk.events)
                rows.non_events.extend(chunk.events.non_events)
            rejects += chunk.unreadable
        return Chunk(rows, None, rejects, origin)

    def _reader(self, prefix: bytes) -> _Read:
        decoder = self._decoders.fetch(prefix)
        if decoder.format == "JSON":
            return partial(self._json.messages, prefix_bytes=len(prefix))
        return partial(self._decoded, decoder)

    def _decoded(self, decoder: Decoder, values: Iterable[bytes], origin: str) -> Chunk:
        events, rejects = [], []
        for value in values:
            try:
                events.append(decoder.decode(value))
            except DataError as error:
                rejects.append(Reject(str(error), _shown(value), origin))
        return Chunk(self._json.rows_of(events), None, rejects, origin)


def _rejected(reason: str, values: Iterable[bytes], origin: str) -> Chunk:
    return Chunk((), None, [Reject(reason, _shown(it), origin) for it in values], origin)


def _shown(value: bytes) -> str:
    return repr(value[:_SHOWN_BYTES])
