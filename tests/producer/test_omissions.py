"""Values that do not reach the dataset are named in a warning, once."""

import enum
from dataclasses import dataclass
from typing import Annotated

import pydantic
import pytest

import corrie
from corrie import Producer
from tests.producer.movies import fresh, put, rows


@dataclass
class Pet:
    name: str


@dataclass
class Dog(Pet):
    breed: str
    bark: Annotated[object, corrie.Transient] = None


@corrie.record(key="id")
@dataclass
class Owner:
    id: int
    pets: list[Pet]


@dataclass
class Breeder(Owner):
    licence: str


def named(caplog):
    return sorted(it.getMessage().split()[0] for it in caplog.records)


def test_the_fields_of_a_subclass_that_is_given_by_itself(tmp_path, caplog):
    with Producer(tmp_path, Owner) as producer:
        producer.publish([Owner(1, [Pet("Tom"), Dog("Rex", "pug")]), Breeder(2, [], "x")])
        put(producer, Breeder(3, [Dog("Bo", "pug")], "y"))
    assert named(caplog) == ["Owner.licence"]
    assert rows(fresh(tmp_path), "Owner")[3] == {"id": 3, "pets": [{"name": "Bo", "breed": "pug"}]}


class Loose(pydantic.BaseModel, extra="allow"):
    id: int


@pydantic.dataclasses.dataclass(config=pydantic.ConfigDict(extra="allow"))
class LooseData:
    id: int


@pytest.mark.parametrize("cls", [Loose, LooseData])
def test_pydantics_extras(tmp_path, caplog, cls):
    with Producer(tmp_path, cls) as producer:
        producer.publish([cls(id=1), cls(id=2, colour="red"), cls(id=3, colour="red", size=2)])
    assert named(caplog) == [f"{cls.__name__}.colour", f"{cls.__name__}.size"]


def test_the_fields_that_a_dict_leaves_out_of_a_stored_type_with_no_class(tmp_path, caplog):
    with Producer(tmp_path) as producer:
        producer.publish([{"id": 1, "a": 1, "b": 2}, {"id": 2}], type="T", key="id")
        put(producer, {"id": 1, "a": 1, "b": None})
        assert named(caplog) == []
        put(producer, {"id": 1, "b": 5}, {"id": 2, "b": 5})
    assert named(caplog) == ["T.a"]


def test_the_fields_of_a_record_from_wider_data(tmp_path, caplog):
    with Producer(tmp_path / "wide") as producer:
        producer.publish([{"name": "Rex", "breed": "pug"}], type="Pet")
    with Producer(tmp_path / "narrow", Pet) as producer:
        producer.publish(fresh(tmp_path / "wide")["Pet"])
    assert named(caplog) == ["Pet.breed"]


@pytest.mark.parametrize(
    "Kind",
    [
        enum.StrEnum("Kind", {"A": "B", "B": "A"}),
        enum.Enum("Kind", {"A": "B", "B": "A"}),
        enum.IntEnum("Kind", {"A": 2, "B": 1}),
        enum.Enum("Kind", {"A": 2, "B": 1}),
    ],
)
def test_a_model_that_holds_enum_values_stores_their_members(tmp_path, Kind):
    @corrie.record(key="kind")
    class Ticket(pydantic.BaseModel, use_enum_values=True):
        kind: Kind
        others: list[Kind]

    ticket = Ticket(kind=Kind.A, others=[Kind.B])
    with Producer(tmp_path, Ticket) as producer:
        version = producer.publish([ticket])
        assert producer.publish([ticket.model_dump()]) == version
        assert producer.publish(producer.state[Ticket]) == version
    assert rows(fresh(tmp_path), "Ticket") == {"A": {"kind": "A", "others": ["B"]}}
    assert corrie.to_object(fresh(tmp_path)[Ticket][ticket.kind]) == ticket
