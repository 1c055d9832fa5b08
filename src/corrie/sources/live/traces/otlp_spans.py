"""Calls from OTLP's spans, under the stable semantic conventions and those before them."""

from __future__ import annotations

import re
from typing import Any, TypeAlias

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from corrie.sources.live.traces.callers import Callers, Orphan, Parent
from corrie.sources.live.traces.calls import Call, Calls, service_name
from corrie.sources.live.traces.endpoints import Endpoints

_Attributes: TypeAlias = dict[str, Any]

_ENTRIES = frozenset((Span.SPAN_KIND_SERVER, Span.SPAN_KIND_CONSUMER))
_EXITS = frozenset((Span.SPAN_KIND_CLIENT, Span.SPAN_KIND_PRODUCER))
_TRACE_ID_BYTES, _SPAN_ID_BYTES = 16, 8
_SCHEME_AND_HOST = re.compile(r"^\w+://[^/?#]*/?")


def span_calls(request: Any, endpoints: Endpoints, callers: Callers | None) -> Calls:
    calls = Calls("otlp")
    parents: list[Parent] = []
    orphans: list[Orphan] = []
    for group in request.resource_spans:
        resource = _attributes(group.resource)
        service, instance = service_name(_text(resource, "service.name")), _instance(resource)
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


def _add(calls: Calls, span: Any, service: str, instance: str, endpoints: Endpoints) -> Call | None:
    attributes = _attributes(span)
    return calls.add(
        service=service,
        instance=instance,
        endpoint=_endpoint(span, attributes, endpoints),
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        status=_text(attributes, "http.response.status_code", "http.status_code"),
        is_marked_failed=span.status.code == Status.STATUS_CODE_ERROR,
        caller=_text(attributes, "service.peer.name", "peer.service"),
        trace_id=span.trace_id.hex(),
    )


def _endpoint(span: Any, attributes: _Attributes, endpoints: Endpoints) -> str:
    if method := _text(attributes, "http.request.method", "http.method"):
        if template := _text(attributes, "http.route"):
            return endpoints.of_template(method, template)
        if target := _text(attributes, "url.path", "http.target", "url.full", "http.url"):
            return endpoints.of_path(method, _SCHEME_AND_HOST.sub("/", target))
    return endpoints.of_name(method, span.name)


def _instance(resource: _Attributes) -> str:
    if name := _text(resource, "service.instance.id", "k8s.pod.name"):
        return name
    return ":".join(filter(None, (_text(resource, "host.name"), _text(resource, "process.pid"))))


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
