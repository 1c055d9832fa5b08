"""Free-form JSON, to and from the text that stores it.

Python's encoder would quietly make text of a number that is a key, and write a NaN that no other
parser reads. So a value is checked first, and what is not JSON is refused with its path.
"""

from cpython.float cimport PyFloat_AS_DOUBLE
from libc.math cimport isfinite

import json
from collections.abc import Mapping, Sequence

from corrie.engine.base.refusal import Refused, shown
from corrie.schema.limits import MAX_NESTING

cdef Py_ssize_t max_nesting = MAX_NESTING
cdef object decode = json.JSONDecoder().decode
cdef object encode = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False
).encode


cdef str json_text(object value, object cls):
    """`cls` is `dict` or `list` if the model allows nothing else."""
    plain = checked(value, set())
    if cls is not None and plain is not None and type(plain) is not cls:
        raise Refused.wrong_type(value, f"a {cls.__name__}")
    try:
        return encode(plain)
    except ValueError:
        raise Refused(value, "which has an integer too long for Python to print") from None


cdef object json_value(str text):
    return decode(text)


cdef object checked(object value, set around):
    """A copy made of dicts and lists. `around` has the identities of those that hold `value`."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        if not isfinite(PyFloat_AS_DOUBLE(value)):
            raise Refused(value, "which JSON has no number for; give None or text in its place")
        return value
    identity = id(value)
    if identity in around:
        raise Refused.cycle(value)
    if len(around) == max_nesting:
        raise Refused.too_deep(value)
    around.add(identity)
    if type(value) is list:
        plain = checked_list(value, around)
    elif type(value) is dict or isinstance(value, Mapping):
        plain = checked_dict(value, around)
    elif isinstance(value, Sequence) and not isinstance(value, (bytes, bytearray, memoryview)):
        plain = checked_list(value, around)
    else:
        kind = type(value).__name__
        raise Refused(value, f"of type {kind}, which is not JSON; convert it, or declare its type")
    around.discard(identity)
    return plain


cdef list checked_list(object items, set around):
    cdef list plain = []
    try:
        for item in items:
            plain.append(checked(item, around))
    except Refused as refused:
        raise refused.inside(f"[{len(plain)}]")
    return plain


cdef dict checked_dict(object entries, set around):
    cdef dict plain = {}
    for key, item in entries.items():
        if not isinstance(key, str):
            raise Refused(key, "but the keys of JSON are text; convert it").inside(".keys()[]")
        try:
            plain[key] = checked(item, around)
        except Refused as refused:
            raise refused.inside(f"[{shown(key)}]")
    return plain
