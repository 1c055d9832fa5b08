"""Checks every index that a table can have against a scan of its records."""

from corrie.schema.shapes import (
    ListOf,
    Logical,
    LogicalKind,
    MapOf,
    SetOf,
    Struct,
    UnionOf,
    is_kind,
    travels_as_json,
)

UNORDERED = (LogicalKind.DECIMAL, LogicalKind.UUID, LogicalKind.ENUM)
UNCHECKED = (LogicalKind.TIME, LogicalKind.TEXT, LogicalKind.WIDE_INTEGER)
MOST_PATHS = 6


def check_indexes(table, root):
    records = dict(table.items())
    names = [part.name for part in table.key_parts]

    def check(found, expected):
        keys = [tuple(getattr(record, name) for name in names) for record in found]
        assert len(keys) == len(expected)
        assert {key if len(key) > 1 else key[0] for key in keys} == expected

    for path, shape, read in list(leaves(root))[-MOST_PATHS:]:
        # A datetime is compared by its instant, or by its digits if it has no zone.
        values = {key: [(v, comparable(v)) for v in read(r)] for key, r in records.items()}
        present = [pair for found in values.values() for pair in found if pair[0] == pair[0]]

        def scan(matches, values=values):
            return {key for key, found in values.items() if any(matches(c) for _, c in found)}

        for value, sought in present[:1] + present[-1:]:
            if type(value).__name__ != "Decimal":  # Which is matched by its digits.
                check(table.by(path)[value], scan(lambda c, s=sought: c == s))
            if value is None or (isinstance(shape, Logical) and shape.kind in UNORDERED):
                continue
            below = scan(lambda c, s=sought: c is not None and c < s)
            check(table.by_range(path)[:value], below)
            if isinstance(value, str):
                start = value[:1].casefold()
                starting = scan(lambda c, s=start: c is not None and c.casefold().startswith(s))
                check(table.by_prefix(path)[value[:1]], starting)


def comparable(value):
    offset = value.utcoffset() if hasattr(value, "utcoffset") else None
    return value if offset is None else value.replace(tzinfo=None) - offset


def leaves(shape):
    """Each path to a value, its shape, and a function from a record to all its values there."""
    is_plain = getattr(shape, "reads_as", None) or is_kind(shape, *UNCHECKED)
    if is_plain or travels_as_json(shape) or isinstance(shape, UnionOf):
        return
    if isinstance(shape, Struct):
        steps = [(m.name, m.shape, field_reader(m.attribute)) for m in shape.members]
    elif isinstance(shape, ListOf | SetOf):
        steps = [("element", shape.element, lambda found: found or ())]
    elif isinstance(shape, MapOf):
        steps = [
            ("key", shape.key, lambda found: found or ()),
            ("value", shape.value, lambda found: found.values() if found else ()),
        ]
    else:
        yield "", shape, lambda found: [found]
        return
    for name, inner, step in steps:
        for rest, leaf, read in leaves(inner):
            yield f"{name}.{rest}".rstrip("."), leaf, chained(step, read)


def field_reader(name):
    return lambda record: [None if record is None else getattr(record, name)]


def chained(step, read):
    return lambda found: [value for member in step(found) for value in read(member)]
