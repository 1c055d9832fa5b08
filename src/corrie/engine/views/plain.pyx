"""Copies of records that no longer need their dataset: dicts, JSON, or the model's own objects."""

from cpython.float cimport PyFloat_AS_DOUBLE
from libc.math cimport isfinite

from corrie.engine.views.readers cimport Field, View, is_loaded, is_vector, read_field
from corrie.engine.views.records cimport Record, RecordReader

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

from corrie.engine.base.refusal import shown
from corrie.engine.views.detached import Detached
from corrie.errors import BlobError, UsageError
from corrie.schema.classes import shape_of
from corrie.schema.models import model_of
from corrie.schema.shapes import Logical, LogicalKind, Wrapper, is_kind
from corrie.schema.value_types import is_text_class


cdef enum Form:
    DICTS
    JSON
    OBJECTS

cdef enum:
    MAX_DEPTH = 1200  # The deepest types, values and JSON that can be stored, inside one another.

cdef tuple SCALARS = (bytes, date, time, Enum, timedelta, Decimal, UUID, str, int, float)

cdef object encode_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False
).encode


def to_dict(value):
    """A record as plain dicts, lists and scalars. A set becomes a sorted list."""
    return convert(value, DICTS, 0)


def to_json(value):
    """A record as UTF-8 JSON."""
    # A lone surrogate has no UTF-8 form, and its backslash form is the JSON escape for it.
    return encode_json(convert(value, JSON, 0)).encode("utf-8", "backslashreplace")


def to_object(value):
    """A record as a real instance of its class, with real lists, sets and dicts in it."""
    return convert(value, OBJECTS, 0)


cdef object convert(object value, Form form, int depth):
    kind = type(value)
    if value is None or kind is str or kind is int or kind is bool:
        return value
    if kind is float:
        if form != JSON or isfinite(PyFloat_AS_DOUBLE(value)):
            return value
        return "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"
    if depth > MAX_DEPTH:
        raise BlobError(f"records nest more than {MAX_DEPTH} deep, or hold themselves")
    depth += 1
    if isinstance(value, Record):
        return convert_record(value, form, depth)
    if kind is not list and kind is not dict and not isinstance(value, View) and is_scalar(value):
        return json_scalar(value) if form == JSON else value
    if is_vector(value):
        if form == OBJECTS and not isinstance(value, memoryview):
            return value.copy()
        value = value.tolist()
    elif kind is Detached and form != OBJECTS:
        value = vars(value)
    elif form != OBJECTS and not isinstance(value, (View, list, dict)) and model_of(kind):
        value = {member.name: getattr(value, member.attribute) for member in shape_of(kind).members}
    if isinstance(value, Mapping):
        return convert_map(value, form, depth)
    if isinstance(value, (Sequence, Set)):
        return convert_members(value, form, depth)
    if form == JSON:
        raise UsageError(f"{shown(value)} has no JSON form; to_json takes records and their values")
    return value


cdef object convert_record(Record record, Form form, int depth):
    cdef Field field
    shape = record.reader.shape
    by_attribute = form == OBJECTS and shape.model is not None
    values = {}
    for field in (<RecordReader>record.reader).declared:
        if is_loaded(field):
            name = field.member.attribute if by_attribute else field.member.name
            values[name] = convert(read_field(field, record.data, record.row), form, depth)
    if form != OBJECTS:
        # The tag tells the options of a union apart, so that the dict can be published again.
        return values if shape.tag is None else {shape.tag[0]: shape.tag[1], **values}
    return shape.build(values) if by_attribute else Detached(shape.name, values)


cdef object convert_members(object members, Form form, int depth):
    if form != OBJECTS and isinstance(members, Set):
        members = in_order(members)
    items = [convert(member, form, depth) for member in members]
    if form == OBJECTS and isinstance(members, View):
        return (<View>members).reader.shape.container(items)
    if form == OBJECTS and type(members) in (tuple, set, frozenset):
        return type(members)(items)
    return items


cdef object convert_map(object entries, Form form, int depth):
    pairs = entries.items()
    if form != OBJECTS and isinstance(entries, View):
        pairs = in_order(pairs)
    if form != OBJECTS and not has_plain_keys(entries):
        return [[convert(k, form, depth), convert(v, form, depth)] for k, v in pairs]
    return {convert(key, form, depth): convert(item, form, depth) for key, item in pairs}


cdef bint has_plain_keys(object entries) except -1:
    if isinstance(entries, View):
        key = (<View>entries).reader.shape.key
        return isinstance(key, (Wrapper, Logical)) and not is_kind(key, LogicalKind.JSON)
    return all([key is None or is_scalar(key) for key in entries])


cdef bint is_scalar(object value) except -1:
    return isinstance(value, SCALARS) or is_text_class(type(value))


cdef list in_order(object members):
    """Sorted, so that equal records give equal output however they are stored."""
    members = list(members)
    try:
        return sorted(members)
    except TypeError:
        return sorted(members, key=repr)


cdef object json_scalar(object value):
    if isinstance(value, Enum):
        return value.name or ""
    if isinstance(value, bytes):
        return b64encode(value).decode()
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, timedelta):
        return iso_duration(value)
    return value if isinstance(value, (str, int, float)) else str(value)


cdef str iso_duration(span):
    whole, micros = divmod(abs(span) // timedelta(microseconds=1), 1_000_000)
    fraction = f".{micros:06}".rstrip("0") if micros else ""
    return f"{'-' if span < timedelta(0) else ''}PT{whole}{fraction}S"
