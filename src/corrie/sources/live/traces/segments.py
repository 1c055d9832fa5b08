"""Calls from SkyWalking's segments."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from corrie.sources.live.traces.calls import Calls
from corrie.sources.live.traces.decoding import decoded
from corrie.sources.live.traces.endpoints import Endpoints

# A compiled descriptor loads in every version of protobuf, as generated Python does not. The pool
# is our own, so that an agent in this process can load its definitions too.
_COMPILED = descriptor_pb2.FileDescriptorSet.FromString(
    files(__package__).joinpath("segments.binpb").read_bytes()
)
_MESSAGES = message_factory.GetMessages(_COMPILED.file, descriptor_pool.DescriptorPool())
_Collection, _Segment, _Span, _Reference = (
    _MESSAGES[f"corrie.skywalking.{name}"]
    for name in ("SegmentCollection", "Segment", "Span", "Reference")
)


def split_collection(message: bytes) -> list[bytes]:
    """Raises DecodeError."""
    return list(_Collection.FromString(message).segments)


def segment_calls(messages: Iterable[bytes], endpoints: Endpoints) -> Calls:
    calls = Calls("skywalking")
    for message in messages:
        try:
            segment = decoded(_Segment, message)
        except DecodeError:
            calls.reject("it is not a SkyWalking segment", repr(message[:500]))
            continue
        for span in _entry_spans(segment):
            tags = {tag.key: tag.value for tag in span.tags}
            endpoint = endpoints.of_name(tags.get("http.method", ""), span.name)
            for caller in _callers(span):
                calls.add(
                    service=segment.service,
                    instance=segment.instance,
                    endpoint=endpoint,
                    start_ns=span.start_ms * 1_000_000,
                    end_ns=span.end_ms * 1_000_000,
                    status=tags.get("http.status_code") or tags.get("status_code"),
                    is_marked_failed=span.is_error,
                    caller=caller,
                    trace_id=segment.trace_id,
                )
    return calls


def _callers(span: Any) -> list[str | None]:
    """Returns a caller for each call. A span that consumes a batch refers to each message."""
    return [it.service for it in span.references if it.kind == _Reference.CROSS_PROCESS] or [None]


def _entry_spans(segment: Any) -> list[Any]:
    entries = [it for it in segment.spans if it.kind == _Span.ENTRY and not it.skip_analysis]
    # A web server and the framework in it may each open a span for the same request.
    wrappers = {(it.parent_id, it.layer) for it in entries if it.parent_id != it.id}
    return [it for it in entries if (it.id, it.layer) not in wrappers]
