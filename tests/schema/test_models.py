from __future__ import annotations

from dataclasses import InitVar, dataclass, field
from typing import Annotated, NamedTuple

import attrs
import msgspec
import pydantic
import pytest

from corrie import Int32, Transient
from corrie.schema.classes import shape_of
from corrie.schema.derive import schemas_of
from corrie.schema.text import parse_schemas


@dataclass(frozen=True, kw_only=True)
class Dataclass:
    id: Int32
    note: str | None = None
    tags: tuple[str, ...] = field(default_factory=tuple)


@attrs.frozen
class Attrs:
    id: Int32
    note: str | None = None
    tags: tuple[str, ...] = attrs.Factory(tuple)


class Msgspec(msgspec.Struct, rename="upper"):
    id: Int32
    note: str | None = None
    tags: tuple[str, ...] = msgspec.field(default_factory=tuple)


class Pydantic(pydantic.BaseModel):
    id: Int32
    note: str | None = pydantic.Field(None, alias="Note")
    tags: tuple[str, ...] = pydantic.Field(default_factory=tuple)


@pydantic.dataclasses.dataclass
class PydanticDataclass:
    id: Int32
    note: str | None = pydantic.Field(None, alias="Note")
    tags: tuple[str, ...] = pydantic.Field(default_factory=tuple)


class Tuple(NamedTuple):
    id: Int32
    note: str | None = None
    tags: tuple[str, ...] = ()


@pytest.mark.parametrize("cls", [Dataclass, Attrs, Msgspec, Pydantic, PydanticDataclass, Tuple])
def test_every_kind_of_class_gives_its_fields_defaults_and_instances(cls):
    shape, name = shape_of(cls), cls.__name__
    expected = parse_schemas(f"{name} {{ int id; String note; ListOfString tags; }}")
    assert schemas_of([shape])[name] == expected[name]
    assert [member.nullable for member in shape.members] == [False, True, False]
    assert shape.members[0].default is None
    assert [member.default() for member in shape.members[1:]] == [None, ()]

    made = shape.build({"id": 1, "note": "a", "tags": ("b",)})
    assert (type(made), made.id, made.note, made.tags) == (cls, 1, "a", ("b",))


def test_post_init_derives_what_is_not_stored_and_does_not_change_what_is():
    @dataclass
    class Price:
        cents: int
        stamp: int = field(init=False)
        label: Annotated[str, Transient] = field(init=False)

        def __post_init__(self):
            self.label = "derived"
            self.cents *= 100

    made = shape_of(Price).build({"cents": 300, "stamp": 5})
    assert (made.cents, made.stamp, made.label) == (300, 5, "derived")


def test_a_constructor_that_needs_more_than_is_stored_is_not_run():
    @dataclass
    class Login:
        password: InitVar[str]
        digest: bytes = b""

    assert shape_of(Login).build({"digest": b"x"}) == Login("", b"x")


def test_attrs_private_names_are_kept_and_converters_not_run_twice():
    @attrs.define
    class Private:
        _secret: int

    @attrs.define
    class Converted:
        words: list[str] = attrs.field(converter=str.split)

    assert shape_of(Private).build({"_secret": 1}) == Private(secret=1)
    assert shape_of(Converted).build({"words": ["a", "b"]}) == Converted("a b")


def test_pydantic_validators_are_not_run_twice():
    class Doubled(pydantic.BaseModel):
        n: Annotated[int, pydantic.AfterValidator(lambda n: 2 * n)]

    assert shape_of(Doubled).build({"n": 4}) == Doubled(n=2)
