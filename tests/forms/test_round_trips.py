"""Every form comes back as it went in, by every way in and out."""

import enum
import json
import pickle
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired
from uuid import UUID

import attrs
import msgspec
import pyarrow as pa
import pydantic
import pytest
from typing_extensions import TypeAliasType, TypedDict

import corrie
from tests.forms.support import publish, put, row_of, state_of, values_in


class Colour(enum.Enum):
    RED = 1


@dataclass
class Cat:
    name: str
    lives: int = 9


@dataclass
class Kitten(Cat):
    weeks: int = 1


@dataclass
class Dog:
    name: str
    tricks: list[str]


@dataclass
class Twin:
    name: str
    lives: int = 1


@dataclass
class Metres:
    value: float


@dataclass
class Feet:
    value: float


class Circle(pydantic.BaseModel):
    kind: Literal["circle"] = "circle"
    size: float


class Square(pydantic.BaseModel):
    kind: Literal["square"] = "square"
    size: float


class Get(msgspec.Struct, tag="get"):
    key: str


class Put(msgspec.Struct, tag="put"):
    key: str


class Options(TypedDict):
    size: int
    note: NotRequired[str]
    limit: NotRequired[int | None]


@dataclass
class Tree:
    label: str
    children: list["Tree"]


Nested = TypeAliasType("Nested", "int | str | list[Nested]")
EAST = timezone(timedelta(hours=5, minutes=30))
JSON = [{"b": [1, 1.0, "1", None, True], "a": {"é": {}}}, [], "text", 5, 5.0, False, 10**30, None]

CASES = {
    "Any": (Any, JSON),
    "JsonValue": (pydantic.JsonValue, JSON),
    "dict of Any": (dict[str, Any], [JSON[0], {}]),
    "bare list": (list, [JSON, []]),
    "list of JSON objects": (list[dict | None], [[JSON[0], None]]),
    "plain values": (int | float | str | bool | None, [5, 5.0, "5", True, None, 2**64 - 1]),
    "logical values": (
        date | datetime | timedelta | UUID | Colour | Decimal,
        [date.max, datetime(2026, 1, 1, tzinfo=UTC), timedelta(-1.5), UUID(int=7), Colour.RED],
    ),
    "collections": (
        list[float] | list[int] | dict[str, int] | str,
        [[1], [1.0], [], {"a": 1}, "a", [2**63]],
    ),
    "models": (Cat | Dog | Twin | int, [Cat("a"), Dog("b", ["sit"]), Twin("c"), 4]),
    "discriminated": (
        Annotated[Circle | Square, pydantic.Field(discriminator="kind")],
        [Square(size=1), Circle(size=1)],
    ),
    "tagged": (list[Get | Put], [[Put("a"), Get("a")]]),
    "subclass": (Cat, [Cat("a"), Kitten("b", weeks=3)]),
    "subclass in a list": (list[Cat | None], [[Cat("a"), None, Kitten("b")]]),
    "subclass in a union": (Cat | str, ["a", Kitten("b")]),
    "None in a list": (list[int | None], [[1, None], [None], []]),
    "None in a map": (dict[str, Cat | None], [{"a": None, "b": Cat("b")}]),
    "None in a set": (frozenset[str | None], [frozenset([None])]),
    "tuple": (tuple[int, str | None, tuple[bytes, date]], [(1, None, (b"\xff", date.min))]),
    "TypedDict": (Options, [{"size": 1, "note": "a", "limit": 3}]),
    "tree": (Tree, [Tree("a", [Tree("b", []), Tree("c", [Tree("b", [])])])]),
    "alias": (Nested, [1, ["a", [2, []]]]),
    "optional alias": (list[Nested | None], [[None, [1, ["a"]]]]),
    "alias in a union": (Nested | bool, [True, [1, ["a"]]]),
    "options of one field": (Metres | Feet | float, [Metres(1.0), Feet(1.0), 1.0]),
    "two widths": (corrie.Float32 | float, [0.1]),
    "time": (time, [time(0), time(23, 59, 59, 999999)]),
    "time with offset": (time, [time(1, tzinfo=EAST), time(23, tzinfo=UTC), time(4)]),
    "Path": (list[Path], [[Path("/a/b"), Path("c")]]),
    "addresses": (dict[IPv4Address, IPv6Network], [{IPv4Address(1): IPv6Network("fe80::/64")}]),
    "either address": (IPv4Address | IPv6Address, [IPv6Address(1), IPv4Address(1)]),
    "any address": (pydantic.IPvAnyAddress, [IPv4Address("10.0.0.1")]),
    "HttpUrl": (pydantic.HttpUrl, [pydantic.HttpUrl("https://example.com/a?b=c")]),
    "AwareDatetime": (pydantic.AwareDatetime, [datetime(2026, 1, 1, tzinfo=UTC)]),
    "unsigned": (int, [1, 2**64 - 1, 2**63]),
    "both ends": (dict[int, list[int]], [{1: [-(2**63), 2**64 - 1]}]),
    "least Int32": (corrie.Int32, [1, -(2**31)]),
}
each_case = pytest.mark.parametrize(("annotation", "values"), CASES.values(), ids=CASES)


def assert_same(found, values):
    """`repr` tells 5 from 5.0 and a list from a tuple, and equality tells the rest."""
    assert found == values
    assert sorted(repr(found)) == sorted(repr(values))


@each_case
def test_objects_come_back_and_are_no_change_after_a_restart(tmp_path, annotation, values):
    row = row_of(annotation)
    records = [row(*pair) for pair in enumerate(values)]
    version = publish(tmp_path, row, records)
    assert_same(values_in(tmp_path, row), values)
    table = state_of(tmp_path)[row]
    assert [table[it.id] for it in records] == records
    assert len(set(table.values())) == len(records)
    assert publish(tmp_path, row, records) == version
    assert publish(tmp_path, row, table.values()) == version


@each_case
def test_values_that_arrive_one_update_at_a_time(tmp_path, annotation, values):
    row = row_of(annotation)
    with corrie.Producer(tmp_path, row) as producer, producer.update() as update:
        for pair in enumerate(values):
            update.put(row(*pair))
    for key, value in enumerate(values, len(values)):
        put(tmp_path, row, row(key, value))
    assert_same(values_in(tmp_path, row), values * 2)


@each_case
def test_arrow_out_and_in_is_no_change(tmp_path, annotation, values):
    row = row_of(annotation)
    version = publish(tmp_path, row, [row(*pair) for pair in enumerate(values)])
    for model in (row, "Row"):
        table = state_of(tmp_path)[model].to_arrow()
        table.validate(full=True)
        with corrie.Producer(tmp_path, model) as producer:
            assert producer.publish(table) == version


@each_case
def test_dicts_out_and_in_are_no_change(tmp_path, annotation, values):
    row = row_of(annotation)
    version = publish(tmp_path, row, [row(*pair) for pair in enumerate(values)])
    for model in (row, "Row"):
        records = state_of(tmp_path)[model].records()
        assert len(json.loads(corrie.to_json(records))) == len(values)
        with corrie.Producer(tmp_path, model) as producer:
            assert producer.publish(corrie.to_dict(records)) == version


FIELDS = {"id": int, "rule": int | Cat, "attrs": dict[str, Any], "pair": tuple[int, time]}
KINDS = {
    "dataclass": lambda: make_dataclass("Row", FIELDS.items()),
    "attrs": lambda: attrs.make_class("Row", {k: attrs.field(type=v) for k, v in FIELDS.items()}),
    "msgspec": lambda: msgspec.defstruct("Row", list(FIELDS.items())),
    "pydantic": lambda: pydantic.create_model("Row", **{k: (v, ...) for k, v in FIELDS.items()}),
    "NamedTuple": lambda: NamedTuple("Row", FIELDS.items()),
    "TypedDict": lambda: TypedDict("Row", FIELDS),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_class_holds_the_forms(tmp_path, kind):
    row = corrie.record(KINDS[kind](), key="id")
    record = row(id=1, rule=Cat("a"), attrs={"a": [1]}, pair=(1, time(2)))
    publish(tmp_path, row, [record])
    found = state_of(tmp_path)[row][1]
    assert found == record
    assert corrie.to_object(found) == record


def test_a_typed_dict_tells_an_absent_key_from_none(tmp_path):
    values = [{"size": 1}, {"size": 1, "limit": None}, {"size": 1, "note": "", "limit": 0}]
    row = row_of(Options)
    publish(tmp_path, row, [row(*pair) for pair in enumerate(values)])
    assert values_in(tmp_path, row) == values


def test_lists_of_paths_and_of_text_stay_apart_in_a_union(tmp_path):
    row, values = row_of(list[Path] | list[str]), [["a"], [Path("a")]]
    publish(tmp_path, row, [row(*pair) for pair in enumerate(values)])
    assert values_in(tmp_path, row) == values


def test_json_may_have_a_type_name(tmp_path):
    row = row_of(Annotated[list[Any], corrie.TypeName("Things")])
    publish(tmp_path, row, [row(1, [1, {"a": None}])])
    assert values_in(tmp_path, row) == [[1, {"a": None}]]


def test_records_without_their_class_can_be_pickled(tmp_path):
    row = row_of(tuple[Cat | Dog, Any])
    publish(tmp_path, row, [row(1, (Cat("a"), {"b": [1]}))])
    record = state_of(tmp_path)["Row"][1]
    copy = pickle.loads(pickle.dumps(record))
    assert copy == record and hash(copy) == hash(record)


def test_arrow_has_a_type_of_its_own_for_what_it_can_hold(tmp_path):
    fields = [("at", time), ("big", int), ("some", list[int | None]), ("attrs", Any)]
    row = row_of(int | str, *fields)
    publish(tmp_path, row, [row(1, "a", time(1), 2**63, [None], {"a": 1})])
    table = state_of(tmp_path)[row].to_arrow()
    kinds = [pa.json_(), pa.time64("us"), pa.uint64(), pa.list_(pa.int64()), pa.json_()]
    assert table.schema.types[1:] == kinds
    assert list(table.to_pylist()[0].values()) == [1, '"a"', time(1), 2**63, [None], '{"a":1}']


def test_dicts_without_a_class_keep_mixed_values_and_many_keys(tmp_path):
    rows = [
        {"id": 1, "mixed": 5, "some": [1, None], "counts": {f"k{n}": n for n in range(101)}},
        {"id": 2, "mixed": {"a": "5"}, "some": [2**63], "counts": {}},
    ]
    with corrie.Producer(tmp_path) as producer:
        producer.publish(rows, type="Row", key="id")
    state = state_of(tmp_path)
    assert [corrie.to_dict(state["Row"][key]) for key in (1, 2)] == rows
    assert "MapOfStringToLong" in state.schemas


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (Any, {"a": [1, date.min]}, r"x\['a'\]\[1\] of key 7 .* not JSON"),
        (Any, {1: 2}, r"x\.keys\(\)\[\] of key 7 is 1, but the keys of JSON are text"),
        (Any, [float("nan")], r"x\[0\] of key 7 is nan"),
        (dict[str, Any], [1], "x of key 7 .* where a dict is declared"),
        (int | str, b"a", "x of key 7 .* one of Long, String"),
        (Cat | Dog, {"wings": 2}, "x of key 7 .* fit none of Cat, Dog"),
        (list[int] | list[str], [1, b""], r"x\[1\] of key 7 is b''"),
        (tuple[int, str], (1,), "x of key 7 .* a tuple of 2"),
        (tuple[int, str], (1, 2), r"x\[1\] of key 7 is 2"),
        (Options, {"note": "a"}, r"x\.size of key 7 is missing"),
        (IPv4Address, "1.2.3", "x of key 7 .* not a valid IPv4Address"),
        (IPv4Address, IPv4Interface("1.2.3.4/24"), "x of key 7 .* not a valid IPv4Address"),
        (int, 2**64, "x of key 7 .* Decimal"),
        (corrie.Int32, 2**31, "x of key 7 .* declare the field as int"),
    ],
    ids=str,
)
def test_a_value_that_does_not_fit_is_refused_with_its_path(tmp_path, annotation, value, message):
    row = row_of(annotation)
    with pytest.raises(corrie.DataError, match=message) as raised:
        publish(tmp_path, row, [row(7, value)])
    assert raised.type is corrie.DataError
