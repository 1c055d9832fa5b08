"""What a table gives can be returned from a FastAPI route as it is."""

import json
from dataclasses import dataclass

import pydantic
import pytest
from fastapi.encoders import jsonable_encoder

import corrie
from corrie.testing import state_of


@dataclass(frozen=True)
class Tag:
    name: str


@corrie.record(key="id")
@dataclass
class Place:
    id: int
    country: str
    codes: list[str]
    tags: frozenset[Tag]
    keys: dict[str, list[int]]


OSLO = {"id": 1, "country": "NO", "codes": ["no"], "tags": [{"name": "a"}], "keys": {"k": [1, 2]}}


@pytest.mark.parametrize("model", ["Place", Place])
def test_records_and_their_collections_are_encoded_as_json(model):
    table = state_of([Place(1, "NO", ["no"], {Tag("a")}, {"k": [1, 2]})])[model]
    assert jsonable_encoder(table[1]) == OSLO
    assert jsonable_encoder({"found": table.by("country")["NO"]}) == {"found": [OSLO]}
    assert jsonable_encoder(table.by_range("id")[5:]) == []
    assert jsonable_encoder(table.records()[:1]) == jsonable_encoder(table.values()) == [OSLO]
    assert jsonable_encoder([table[1].codes, table[1].tags]) == [OSLO["codes"], OSLO["tags"]]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_route_may_declare_a_dataclass_with_collections_as_its_response():
    table = state_of([Place(1, "NO", ["no"], {Tag("a")}, {"k": [1, 2]})])[Place]
    response = pydantic.TypeAdapter(list[Place])  # This is what FastAPI does with the annotation.
    matches = response.validate_python(table.by("country")["NO"], from_attributes=True)
    assert json.loads(response.dump_json(matches)) == [OSLO]
