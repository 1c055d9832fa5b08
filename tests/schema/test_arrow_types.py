from dataclasses import make_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pytest

from corrie import Float32, Int32, Vector
from corrie.errors import SchemaError
from corrie.schema.arrow.types import shape_of_arrow
from corrie.schema.classes import shape_of
from corrie.schema.derive import schemas_of


@pytest.mark.parametrize(
    ("kind", "annotation"),
    [
        (pa.uint16(), Int32),
        (pa.int32(), Int32),
        (pa.uint32(), int),
        (pa.uint64(), int),
        (pa.float32(), Float32),
        (pa.float64(), float),
        (pa.bool8(), bool),
        (pa.null(), str),
        (pa.json_(), Any),
        (pa.time32("s"), time),
        (pa.dictionary(pa.int8(), pa.string_view()), str),
        (pa.large_binary(), bytes),
        (pa.list_(pa.float32(), 3), Vector[Float32, 3]),
        (pa.large_list(pa.int8()), list[Int32]),
        (pa.map_(pa.string(), pa.list_(pa.float64())), dict[str, list[float]]),
        (pa.timestamp("ns", "Asia/Tokyo"), datetime),
        (pa.date64(), date),
        (pa.duration("s"), timedelta),
        (pa.decimal256(50, 3), Decimal),
        (pa.uuid(), UUID),
    ],
    ids=str,
)
def test_a_column_gets_the_schema_of_the_same_field_in_a_class(kind, annotation):
    from_arrow = shape_of_arrow(pa.schema({"x": kind}), "Row")
    from_class = shape_of(make_dataclass("Row", [("x", annotation)]))
    assert schemas_of([from_arrow]) == schemas_of([from_class])


def test_structs_are_named_after_their_parent_and_column():
    person = pa.struct({"name": pa.string()})
    columns = {"cast": pa.list_(person), "made_by": person, "made by": pa.struct({"n": pa.int8()})}
    schemas = schemas_of([shape_of_arrow(pa.schema(columns), "Movie")])
    targets = [field.target for field in schemas["Movie"].fields]
    assert targets == ["ListOfMovieCast", "MovieMadeBy", "MovieMadeBy2"]


def test_a_key_on_a_logical_column_names_its_fields():
    schema = pa.schema({"id": pa.uuid(), "at": pa.timestamp("s")})
    shape = shape_of_arrow(schema, "Row", ("id", "at"))
    assert shape.key == ("id.mostSigBits", "id.leastSigBits", "at.micros")


def test_what_cannot_be_stored_is_refused_by_column():
    with pytest.raises(SchemaError, match=r"Row\.shift\.start is month_day_nano"):
        shape_of_arrow(
            pa.schema({"shift": pa.struct({"start": pa.month_day_nano_interval()})}), "Row"
        )
    with pytest.raises(SchemaError, match="no field 'key', only id"):
        shape_of_arrow(pa.schema({"id": pa.int8()}), "Row", "key")
    with pytest.raises(SchemaError, match="2 fields named 'id'"):
        shape_of_arrow(pa.schema([("id", pa.int8()), ("id", pa.int8())]), "Row")
