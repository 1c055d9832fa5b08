"""OTLP's JSON, which is protobuf's but for its ids: those are hexadecimal, not base 64."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError


def parse_json(body: bytes, request: Any) -> None:
    """Fills an ExportTraceServiceRequest, or raises DecodeError."""
    try:
        document = json.loads(body)
        if not isinstance(document, dict):
            raise ValueError("expected an object with resourceSpans")
        for group in _objects(document, "resourceSpans"):
            for scope in _objects(group, "scopeSpans"):
                for span in _objects(scope, "spans"):
                    span.pop("events", None)  # Never read, and slow to parse.
                    for owner in (span, *_objects(span, "links")):
                        _respell_ids(owner)
        json_format.ParseDict(document, request, ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DecodeError(ascii(str(error))[1:-1][:300]) from None


def _objects(owner: dict[str, Any], key: str) -> Iterator[dict[str, Any]]:
    items = owner.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"{key} is not a list of objects")
    return iter(items)


def _respell_ids(owner: dict[str, Any]) -> None:
    for key in ("traceId", "spanId", "parentSpanId"):
        if spelt := owner.get(key):
            try:
                owner[key] = base64.b64encode(bytes.fromhex(spelt)).decode()
            except (ValueError, TypeError):
                raise ValueError(f"{key} is not hexadecimal text") from None
