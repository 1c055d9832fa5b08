"""OTLP's JSON, which is protobuf's but for its ids: those are hexadecimal, not base 64."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def parse_json(kind: Any, body: bytes) -> Any:
    """`kind` is the class ExportTraceServiceRequest. Raises DecodeError."""
    try:
        document = _document(body)
        if not isinstance(document, dict):
            raise ValueError("expected an object with resourceSpans")
        for group in _objects(document, "resourceSpans"):
            for scope in _objects(group, "scopeSpans"):
                for span in _objects(scope, "spans"):
                    span.pop("events", None)  # They are never read, and are slow to parse.
                    for owner in (span, *_objects(span, "links")):
                        _respell_ids(owner)
        return json_format.ParseDict(document, kind(), ignore_unknown_fields=True)
    except (json_format.ParseError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DecodeError(ascii(str(error))[1:-1][:300]) from None


def _document(body: bytes) -> Any:
    """Bad bytes become U+FFFD, as does the half of a surrogate pair that ends a cut value."""
    text = body.decode(json.detect_encoding(body), errors="replace")
    if _ESCAPED_SURROGATE.search(text):
        # Reading joins the whole pairs, so only halves are left to replace.
        text = _SURROGATE.sub("\ufffd", json.dumps(json.loads(text), ensure_ascii=False))
    return json.loads(text)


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
