"""What pydantic and msgspec can serialise is held, or refused by field with a way out."""

import enum
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Generic, Literal, LiteralString, NewType, Self, TypeVar

import msgspec
import pydantic
import pytest
from typing_extensions import TypeAliasType, TypedDict

import corrie
from corrie import Inline
from tests.forms.support import publish, put, row_of, state_of, values_in

T = TypeVar("T")
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


@dataclass
class Box(Generic[T]):
    item: T
    inner: "Box[T] | None" = None


@dataclass
class DateBox(Box[date]):
    note: str = ""


class Parcel(msgspec.Struct, Generic[T]):
    item: T


class Entry(TypedDict, Generic[T]):
    item: T


class Tags(pydantic.RootModel[list[str]]):
    pass


class Node(pydantic.BaseModel):
    next: Self | None = None


class Kind(enum.StrEnum):
    A = "a"
    B = "b"


class First(pydantic.BaseModel):
    version: Literal[1] = 1
    kind: Literal[Kind.A] = Kind.A


class Second(pydantic.BaseModel):
    version: Literal[2] = 2
    kind: Literal[Kind.B] = Kind.B


CASES = {
    "pydantic generic": (Page[int] | Page[str], [Page[int](items=[1]), Page[str](items=["1"])]),
    "generic dataclass": (Box[int] | Box[float], [Box(1, Box(2)), Box(1.0)]),
    "no type argument": (Box, [Box({"a": [1]})]),
    "heir of a generic": (DateBox, [DateBox(date.min, Box(date.max))]),
    "generic struct": (Parcel[list[date]], [Parcel([date.min])]),
    "generic TypedDict": (Entry[bytes], [{"item": b"a"}]),
    "generic alias": (Pair[date], [(date.min, date.max)]),
    "RootModel": (Tags, [Tags(["a"])]),
    "Self": (Node, [Node(next=Node())]),
    "constrained": (pydantic.conlist(pydantic.PositiveInt, min_length=1), [[1]]),
    "Json": (pydantic.Json, [{"a": 1}]),
    "number as tag": (
        Annotated[First | Second, pydantic.Discriminator("version")],
        [Second(), First()],
    ),
    "enum as tag": (Annotated[First | Second, pydantic.Discriminator("kind")], [Second(), First()]),
    "deque": (deque[int], [deque([1, 2])]),
    "Iterable": (Iterable[int], [[1]]),
    "NewType": (NewType("Id", int) | LiteralString, [1, "1"]),
    "text": ("int | list[str] | None", [1, ["a"], None]),
    "maps of numbers": (dict[str, float] | dict[str, int], [{"a": 1}, {"a": 1.0}]),
    "lists of numbers": (list[float] | list[int | float], [[1, 1.5], [1.5]]),
    "alike names": (
        tuple[list[int | str], list[int] | str, tuple[tuple[int], int], tuple[tuple[int, int]]],
        [([1, "a"], "a", ((1,), 2), ((1, 2),))],
    ),
    "inline in a tuple": (tuple[tuple[str], tuple[Inline[str]]], [(("a",), ("b",))]),
}


@pytest.mark.parametrize(("annotation", "values"), CASES.values(), ids=CASES)
def test_it_comes_back_exactly(tmp_path, annotation, values):
    row = row_of(annotation)
    records = [row(*pair) for pair in enumerate(values)]
    version = publish(tmp_path, row, records)
    assert repr(values_in(tmp_path, row)) == repr(values)
    table = state_of(tmp_path)[row]
    assert [table[it.id] for it in records] == records
    assert publish(tmp_path, row, corrie.to_dict(table.records())) == version


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Counter[str], Counter("aab")),
        (defaultdict[str, list[int]], defaultdict(list, a=[1])),
        (bytearray, bytearray(b"a")),
    ],
    ids=str,
)
def test_it_comes_back_equal_as_a_plainer_class(tmp_path, annotation, value):
    row = row_of(annotation)
    publish(tmp_path, row, [row(1, value)])
    assert values_in(tmp_path, row) == [value]


def test_a_generic_class_gains_a_field_and_widens(tmp_path):
    @corrie.record(name="Box")
    @dataclass
    class Labelled(Generic[T]):
        item: T
        label: str = "none"

    old, new = row_of(Box[int]), row_of(Labelled[int])
    publish(tmp_path, old, [old(1, Box(1))])
    put(tmp_path, new, new(2, Labelled(2**64 - 1, "huge")))
    assert values_in(tmp_path, new) == [Labelled(1), Labelled(2**64 - 1, "huge")]


@pytest.mark.parametrize(
    ("annotation", "way_out"),
    [
        (OrderedDict[str, int], r"no order; declare it as dict, or as list\[tuple"),
        (int | msgspec.UnsetType, r"X \| None = None"),
        (msgspec.Raw, "declare it as Any"),
        (pydantic.SecretStr, "declare it as str"),
        (complex, "convert it"),
    ],
    ids=str,
)
def test_it_is_refused_by_field(tmp_path, annotation, way_out):
    with pytest.raises(corrie.SchemaError, match=rf"Row\.x cannot be stored: .*{way_out}"):
        corrie.Producer(tmp_path, row_of(annotation))
