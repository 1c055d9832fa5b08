"""All the records that a type's page lists, as a file that is written while it is sent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from corrie.engine.views.plain import to_json
from corrie.engine.views.records import field_values
from corrie.errors import UsageError
from corrie.tools.csv_lines import record_lines
from corrie.tools.explorer.listing import Listing
from corrie.tools.explorer.members import shown_members
from corrie.tools.explorer.request import PageRequest

_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_CHUNK_BYTES = 1 << 16


def download(request: PageRequest) -> Response:
    format = request.query.get("format", "csv")
    if format not in _MEDIA_TYPES:
        raise UsageError(f"format= takes {' or '.join(_MEDIA_TYPES)}, not {format!r}")
    table, listing = request.table, Listing(request)
    records: Iterable[Any] = table.at(listing.between(0, listing.total))
    members = shown_members(table.reader.shape)
    if len(members) < len(table.reader.shape.members):
        records = ({it.name: row[it.name] for it in members} for row in map(field_values, records))
    if format == "csv":
        lines = record_lines(members, records, raw=False)
    else:
        lines = (to_json(it) + b"\n" for it in records)
    name = quote(f"{table.schema.name}-{request.state.version}.{format}", safe="", errors="replace")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
    return StreamingResponse(_chunks(lines), headers=headers, media_type=_MEDIA_TYPES[format])


def _chunks(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Each costs a trip to a thread, which a line alone is not worth."""
    chunk = bytearray()
    for line in lines:
        chunk += line
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)
