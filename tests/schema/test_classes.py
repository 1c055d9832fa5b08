from __future__ import annotations

import enum
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Final, Literal, NewType
from uuid import UUID

import pytest

import corrie
from corrie import FieldName, Float32, HashKey, Inline, Int32, Transient, TypeName, Vector
from corrie.errors import SchemaError
from corrie.schema.classes import shape_of
from corrie.schema.derive import schemas_of, shards_of
from corrie.schema.text import format_field, parse_schemas
from tests.producer.movies import Actor

UserId = NewType("UserId", int)


class Genre(enum.IntEnum):
    DRAMA = 1


class Access(enum.Flag):
    READ = 1


@corrie.record(key=("film", "day"))
@dataclass
class Release:
    film: int
    day: date


@dataclass
class Node:
    children: list[Node]


def row(annotation, key=None):
    return corrie.record(make_dataclass("Row", [("x", annotation)]), key=key)


def schemas(*classes):
    return schemas_of(map(shape_of, classes))


@pytest.mark.parametrize(
    ("annotation", "stored"),
    [
        (int, "long"),
        (Int32 | None, "int"),
        (Float32, "float"),
        (float, "double"),
        (bool, "boolean"),
        (bytes, "bytes"),
        (str, "String"),
        (Inline[str] | None, "string"),
        (Inline[str | None], "string"),
        (Vector[Float32, 3] | None, "bytes"),
        (Final[UserId], "long"),
        (Literal["a", "b", None], "String"),
        (Literal[Genre.DRAMA], "Genre"),
        (Access, "Access"),
        (Annotated[int, "other metadata"], "long"),
        (Annotated[Int32, TypeName("Integer")], "Integer"),
        (datetime, "DateTime"),
        (timedelta, "Duration"),
        (date, "LocalDate"),
        (Decimal, "Decimal"),
        (UUID, "UUID"),
        (tuple[Int32, ...], "ListOfInteger"),
        (Sequence[Inline[str]], "ListOfString"),
        (list[float | None], "ListOfDoubleOrNull"),
        (Any, "JsonValue"),
        (list[Any], "JsonValue"),
        (int | str | None, "LongOrString"),
        (Literal["a", 1], "LongOrString"),
        (tuple[int, str], "TupleOfLongAndString"),
        (time, "TimeOfDay"),
        (Node, "Node"),
        (Set[Genre], "SetOfGenre"),
        (Mapping[str, list[float]], "MapOfStringToListOfDouble"),
        (list[Annotated[Actor, TypeName("Star")]], "ListOfStar"),
    ],
    ids=str,
)
def test_a_field_is_stored_under_javas_name_for_its_type(annotation, stored):
    assert format_field(schemas(row(annotation))["Row"].fields[0]) == f"{stored} x"


@pytest.mark.parametrize(
    ("annotation", "hash_key"),
    [
        (set[str], ("value",)),
        (frozenset[Genre], ("_name",)),
        (dict[Actor, str], ("id",)),
        (set[UUID], ()),
        (set[make_dataclass("One", [("n", int)])], ("n",)),
        (set[make_dataclass("One", [("n", str)])], ()),
        (Annotated[set[Actor], HashKey("name", "id")], ("name", "id")),
        (Annotated[set[Actor], HashKey()], ()),
    ],
    ids=str,
)
def test_hash_keys_default_as_in_java(annotation, hash_key):
    assert shape_of(row(annotation)).members[0].shape.hash_key == hash_key


@pytest.mark.parametrize(
    ("annotation", "key"),
    [
        (str, "x"),
        (Actor, "x"),
        (UUID, "x.mostSigBits x.leastSigBits"),
        (datetime, "x.micros"),
        (Release, "x.film x.day.year x.day.month x.day.day"),
        (Annotated[int, FieldName("id")], "id"),
    ],
    ids=str,
)
def test_a_key_is_stored_as_paths_that_java_can_follow(annotation, key):
    assert shape_of(row(annotation, key="x")).key == tuple(key.split())


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Callable[[], int], "Row.x .* no stored form"),
        (Vector, "Row.x .* needs a type and a length"),
        (Inline[Actor], "Row.x .* can be Inline"),
        (Annotated[list[int], HashKey("value")], "Row.x .* for a set or a map"),
        (Annotated[set[Actor], HashKey("age")], "Row.x .* no field 'age'"),
        ("Missing", "Row.x .* 'Missing' is not defined"),
        (make_dataclass("String", [("text", bytes)]), "Row.x .* kept for plain values"),
        (dict[Actor, make_dataclass("Actor", [("id", int)])], "two classes .* Actor.*Row.x"),
        (dict[UUID, make_dataclass("UUID", [("id", int)])], "two types .* UUID.*Row.x"),
    ],
    ids=str,
)
def test_what_cannot_be_stored_is_refused_by_field(annotation, message):
    with pytest.raises(SchemaError, match=message):
        shape_of(row(annotation))


def test_a_key_that_does_not_resolve_is_refused():
    with pytest.raises(SchemaError, match=r"'x\.age' of Row .* no field 'age', only id, name"):
        shape_of(row(Actor, key="x.age"))
    with pytest.raises(SchemaError, match="ListOfLong is a collection"):
        shape_of(row(list[int], key="x"))


@pytest.mark.parametrize("options", [{"key": 1}, {"key": ["a", ""]}, {"name": ""}, {"shards": 3}])
def test_record_refuses_a_wrong_option(options):
    with pytest.raises(SchemaError, match=f"{next(iter(options))}="):
        corrie.record(**options)


def test_a_subclass_inherits_fields_and_key_but_not_the_name():
    @dataclass(slots=True)
    @corrie.record(key="id", name="Thing", shards=4)
    class Base:
        id: int
        count: ClassVar[int] = 0
        cache: Annotated[Any, Transient] = field(default=None)

    @dataclass
    class Child(Base):
        price: float = 0.0

    assert schemas(Base, Child) == parse_schemas(
        "Thing @PrimaryKey(id) { long id; } Child @PrimaryKey(id) { long id; double price; }"
    )
    assert shards_of([shape_of(Base), shape_of(Child)]) == {"Thing": 4}


def test_a_later_call_of_record_changes_the_classes_that_hold_its_class():
    inner = make_dataclass("Inner", [("id", int), ("n", int)])
    outer = row(set[inner])
    assert shape_of(outer) is shape_of(outer)
    corrie.record(key="id")(inner)
    assert schemas(outer)["SetOfInner"].hash_key == ("id",)


def test_text_annotations_find_the_local_names_of_running_and_finished_functions():
    def define():
        @dataclass
        class Leaf:
            date: date | None = None

        @dataclass
        class Branch:
            leaf: Leaf

        @corrie.record
        @dataclass
        class Tree:
            branches: list[Branch]

        return Tree

    Tree = define()

    @dataclass
    class Wood:
        tree: Tree

    assert set(schemas(Wood)) == {"Wood", "Tree", "ListOfBranch", "Branch", "Leaf", "LocalDate"}


def test_reading_a_dataclass_imports_no_other_library():
    program = (
        "import sys, dataclasses, corrie.schema.binding, corrie.schema.arrow.rows\n"
        "corrie.schema.classes.shape_of(dataclasses.make_dataclass('A', [('x', int)]))\n"
        "print(*{'attr', 'msgspec', 'numpy', 'pyarrow', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_a_refusal_is_of_the_public_class():
    with pytest.raises(SchemaError) as raised:
        shape_of(make_dataclass("Row", [("anything", Callable)]))
    assert raised.type is SchemaError


@pytest.mark.parametrize(
    "annotation", [frozenset[corrie.Vector[float, 2]], dict[corrie.Vector[float, 2], int]]
)
def test_a_vector_is_refused_where_python_would_hash_it(annotation):
    model = make_dataclass("Model", [("seen", annotation)])
    with pytest.raises(corrie.SchemaError, match=r"Model\.seen .* Vector cannot be in a set"):
        corrie.Producer("memory://vectors", model)
