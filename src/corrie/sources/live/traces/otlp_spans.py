"""Calls from OTLP's spans, under the stable semantic conventions and those before them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from corrie.sources.live.traces.callers import Callers, Orphan, Parent
from corrie.sources.live.traces.calls import Call, Calls, shown_name
from corrie.sources.live.traces.decoding import decoded
from corrie.sources.live.traces.endpoints import Endpoints
from corrie.sources.live.traces.otlp_picking import GIST_FIELDS, SpanPicker
from corrie.sources.live.traces.sampling import adjusted_count
from corrie.stream.compiler.program import Path

_Attributes: TypeAlias = dict[str, Any]

_ENTRIES = frozenset((Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CONSUMER))
_EXITS = frozenset((Span.SPAN_KIND_CLIENT, Span.SPAN_KIND_PRODUCER))
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8
_SCHEME_AND_HOST = re.compile(r"^\w+://[^/?#]*/?")


class _Keys(NamedTuple):
    """All the attributes of a span that are read. Of each group, the first with a value counts."""

    method: Sequence[str] = ("http.request.method", "http.method")
    route: Sequence[str] = ("http.route",)
    path: Sequence[str] = ("url.path", "http.target", "url.full", "http.url")
    status: Sequence[str] = ("http.response.status_code", "http.status_code")
    caller: Sequence[str] = ("service.peer.name", "peer.service")


_KEYS = _Keys()


def span_picker(paths: Sequence[Path], endpoints: Endpoints) -> SpanPicker:
    """It finds the same calls as `span_calls` does without `callers`, many times as fast."""
    return SpanPicker(
        TracesData.DESCRIPTOR,  # On the wire, that is the same as a request.
        paths,
        _KEYS,
        lambda resource: _service_and_instance(decoded(Resource, resource)),
        partial(_of_gist, endpoints),
        lambda trace_state: (adjusted_count(trace_state.decode(errors="replace")),),
    )


def span_calls(request: Any, endpoints: Endpoints, callers: Callers | None) -> Calls:
    calls = Calls("otlp")
    parents: list[Parent] = []
    orphans: list[Orphan] = []
    for group in request.resource_spans:
        service, instance = _service_and_instance(group.resource)
        for scope in group.scope_spans:
            for span in scope.spans:
                if span.kind in _ENTRIES:
                    call = _add(calls, span, service, instance, endpoints)
                    if callers and call and not call["caller"] and (key := _parent_key(span)):
                        orphans.append(Orphan(key, span.span_id[:_SPAN_ID_BYTES], call))
                elif callers and span.kind in _EXITS and (key := _key(span.trace_id, span.span_id)):
                    parents.append(Parent(key, service))
    if callers:
        calls.late = callers.join(parents, orphans)
    return calls


def _of_gist(endpoints: Endpoints, gist: bytes) -> tuple[object, ...]:
    span = decoded(Span, gist)
    span.start_time_unix_nano = span.end_time_unix_nano = 1
    call: Any = _add(Calls("otlp"), span, "", "", endpoints)
    return tuple(call[name] for name in GIST_FIELDS)


def _add(calls: Calls, span: Any, service: str, instance: str, endpoints: Endpoints) -> Call | None:
    attributes = _attributes(span)
    return calls.add(
        service=service,
        instance=instance,
        endpoint=_endpoint(span, attributes, endpoints),
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        status=_text(attributes, *_KEYS.status),
        is_marked_failed=span.status.code == Status.STATUS_CODE_ERROR,
        caller=_text(attributes, *_KEYS.caller),
        trace_id=span.trace_id.hex(),
        adjusted_count=adjusted_count(span.trace_state),
    )


def _endpoint(span: Any, attributes: _Attributes, endpoints: Endpoints) -> str:
    if method := _text(attributes, *_KEYS.method):
        if template := _text(attributes, *_KEYS.route):
            return endpoints.of_template(method, template)
        if target := _text(attributes, *_KEYS.path):
            return endpoints.of_path(method, _SCHEME_AND_HOST.sub("/", target))
    return endpoints.of_name(method, span.name)


def _service_and_instance(resource: Any) -> tuple[str, str]:
    attributes = _attributes(resource)
    if not (instance := _text(attributes, "service.instance.id", "k8s.pod.name")):
        parts = _text(attributes, "host.name"), _text(attributes, "process.pid")
        instance = ":".join(filter(None, parts))
    return shown_name(_text(attributes, "service.name")), shown_name(instance)


def _parent_key(span: Any) -> bytes | None:
    if span.kind == Span.SPAN_KIND_CONSUMER and span.links:
        # A consumer links to the producer. Its parent, if it has one, may be its own poll.
        return _key(span.links[0].trace_id, span.links[0].span_id)
    return _key(span.trace_id, span.parent_span_id)


def _key(trace_id: bytes, span_id: bytes) -> bytes | None:
    is_valid = len(trace_id) == _TRACE_ID_BYTES and len(span_id) == _SPAN_ID_BYTES
    return trace_id + span_id if is_valid else None


def _attributes(owner: Any) -> _Attributes:
    # The values stay wrapped, as few of them are read.
    return {pair.key: pair for pair in owner.attributes}


def _text(attributes: _Attributes, *keys: str) -> str:
    """The first of these that is text or an integer, and not empty or 0."""
    for key in keys:
        if key in attributes:
            value = attributes[key].value
            if found := value.string_value or value.int_value:
                return str(found)
    return ""
