import enum
from dataclasses import dataclass, make_dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from corrie import Inline
from corrie.errors import SchemaError
from corrie.schema.binding import bind
from corrie.schema.limits import MAX_DEPTH
from corrie.schema.shapes import Logical, Scalar, Struct, Unloaded, Wrapper
from corrie.schema.text import parse_schemas

VECTORS = Path(__file__).parents[1] / "compat" / "vectors"
JAVA = parse_schemas((VECTORS / "17-object-mapper/schema.txt").read_text())


class Rated(enum.Enum):
    PG = 1


def describe(shape):
    if isinstance(shape, Logical):
        return shape.kind.name
    if isinstance(shape, Wrapper):
        return f"Wrapper {shape.scalar.type.name}"
    return shape.type.name if isinstance(shape, Scalar) else type(shape).__name__


def bound(field, annotation):
    return bind(JAVA, "Movie", make_dataclass("Film", [(field, annotation)])).members[0].shape


def test_javas_types_are_recognised_without_a_class():
    found = {member.name: describe(member.shape) for member in bind(JAVA, "Movie").members}
    expected = {
        "slogan": "Wrapper STRING",
        "opened": "Wrapper LONG",
        "uuid": "UUID",
        "edited": "Struct",
        "day": "DATE",
        "rating": "ENUM",
        "cast": "SetOf",
    }
    assert {name: found[name] for name in expected} == expected


def test_a_name_or_a_key_tells_types_with_the_same_fields_apart():
    schemas = parse_schemas("""
        Row { Decimal a; Keyed b; Duration c; }
        Decimal { string value; }  Keyed @PrimaryKey(value) { string value; }  Duration { int a; }
    """)
    shapes = [describe(member.shape) for member in bind(schemas, "Row").members]
    assert shapes == ["DECIMAL", "Struct", "Struct"]


def test_a_wrapper_is_a_record_at_the_top_or_with_a_model_of_its_own():
    assert isinstance(bind(JAVA, "String"), Struct)
    slogan = make_dataclass("Slogan", [("value", Inline[str])])
    assert bound("slogan", slogan).model is slogan


@pytest.mark.parametrize(
    ("field", "annotation", "expected"),
    [
        ("minutes", int, "INT"),
        ("year", int, "Wrapper INT"),
        ("ratio", float, "Wrapper FLOAT"),
        ("code", str, "STRING"),
        ("title", Inline[str], "Wrapper STRING"),
        ("opened", datetime, "JAVA_DATE"),
        ("edited", datetime, "JAVA_INSTANT"),
        ("rating", Rated, "ENUM"),
        ("rating", str, "ENUM"),
        ("weeks", dict[str, tuple[int, ...]], "MapOf"),
    ],
)
def test_a_harmless_difference_reads_as_what_is_stored(field, annotation, expected):
    assert describe(bound(field, annotation)) == expected


@pytest.mark.parametrize(
    ("field", "annotation"),
    [
        ("id", str),
        ("share", int),
        ("silent", int),
        ("title", Decimal),
        ("budget", datetime),
        ("edited", timedelta),
        ("genres", list[str]),
        ("weeks", dict[str, list[str]]),
    ],
)
def test_a_real_difference_is_refused_by_name(field, annotation):
    with pytest.raises(SchemaError, match=f"Film.{field} is declared as .* the data has"):
        bound(field, annotation)


def test_the_models_fields_come_first_and_say_whether_they_are_stored():
    @dataclass
    class Star:
        nickname: str | None
        born: int
        awards: int = 3

    shape = bind(JAVA, "Actor", Star)
    assert (shape.name, shape.key, shape.model) == ("Actor", ("name",), Star)
    assert [(m.name, m.stored, m.declared) for m in shape.members] == [
        ("nickname", False, True),
        ("born", True, True),
        ("awards", False, True),
        ("name", True, False),
    ]
    assert [m.default() for m in shape.members if not m.stored] == [None, 3]
    with pytest.raises(SchemaError, match=r"Film\.studio is not in the data.* give it a default"):
        bound("studio", str)


def test_a_field_that_a_filter_may_have_left_out_needs_no_default():
    model = make_dataclass("Film", [("studio", str)])
    studio = bind(JAVA, "Movie", model, allow_absent=True).members[0]
    assert (studio.stored, studio.default) == (False, None)


def test_a_recursive_schema_gives_a_cycle_and_an_absent_type_is_unloaded():
    node = bind(parse_schemas("Node { Nodes next; Art art; } Nodes List<Node>;"), "Node")
    assert node.members[0].shape.element is node
    assert isinstance(node.members[1].shape, Unloaded)


@pytest.mark.parametrize("far_end_first", [False, True])
def test_deep_nesting_is_refused(far_end_first):
    depth = 20 * MAX_DEPTH
    chain = "T0 {}" + "".join(f"T{n + 1} {{ T{n} next; }}" for n in range(depth))
    fields = "".join(f"T{n} f{n};" for n in (range(depth) if far_end_first else [depth]))
    with pytest.raises(SchemaError, match="more than 100 deep"):
        bind(parse_schemas(f"{chain} Top {{ {fields} }}"), "Top")


def test_only_a_stored_object_type_can_be_bound():
    with pytest.raises(SchemaError, match="no type Film, only Actor"):
        bind(JAVA, "Film")
    with pytest.raises(SchemaError, match="is a collection"):
        bind(JAVA, "SetOfActor")
