import enum
import itertools
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from corrie import Float32, Int32, Vector
from corrie.errors import DataError
from corrie.schema.arrow.columns import stored_type
from corrie.schema.arrow.rows import BATCH_ROWS, conformed, is_arrow, open_arrow, row_batches
from corrie.schema.arrow.types import shape_of_arrow
from corrie.schema.binding import bind
from corrie.schema.classes import shape_of
from corrie.schema.text import parse_schemas

ID = UUID("fedcba98-7654-3210-0123-456789abcdef")
ID_STORED = {"mostSigBits": 0xFEDCBA9876543210 - 2**64, "leastSigBits": 0x0123456789ABCDEF}


class Genre(enum.Enum):
    DRAMA = 1
    PLAY = DRAMA
    COMEDY = 2


@dataclass(frozen=True)
class Actor:
    id: int
    name: str = "nobody"


def conform(reader, shape):
    for batch in row_batches(reader, shape.name):
        with conformed(batch, shape, set()) as stored:
            yield stored


def rows(table, shape):
    batches = list(conform(open_arrow(table), shape))
    for batch in batches:
        batch.validate(full=True)
        assert batch.type in (stored_type(shape), pa.struct({"x": pa.float32()}))
    return [row for batch in batches for row in batch.to_pylist()]


def stored(column, annotation=None):
    """The column's stored values, for a field with that annotation or else for the column's own."""
    table = pa.table({"x": column})
    if annotation is None:
        shape = shape_of_arrow(table.schema, "Row")
    else:
        shape = shape_of(make_dataclass("Row", [("x", annotation)]))
    return [row["x"] for row in rows(table, shape)]


def moment(value):
    epoch = datetime(1970, 1, 1, tzinfo=UTC if value.tzinfo else None)
    offset = value.utcoffset().total_seconds() if value.tzinfo else None
    return {"micros": (value - epoch) // timedelta(microseconds=1), "offset_seconds": offset}


def floats(*numbers):
    return pa.array(numbers, pa.float32()).buffers()[1].to_pybytes()


CASES = [
    (pa.int8(), -128, -128),
    (pa.uint64(), 2**63 - 1, 2**63 - 1),
    (pa.float16(), np.float16(1.5), 1.5),
    (pa.float32(), 0.25, 0.25),
    (pa.bool_(), False, False),
    (pa.string(), "é", "é"),
    (pa.string_view(), "longer than twelve bytes", "longer than twelve bytes"),
    (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
    (pa.binary(2), b"ab", b"ab"),
    (pa.binary_view(), b"", b""),
    (pa.uuid(), ID.bytes, ID_STORED),
    (pa.list_(pa.float32(), 2), [1.0, 2.0], floats(1, 2)),
    (pa.list_(pa.int16(), 2), [1, 2], [1, 2]),
    (pa.list_(pa.list_(pa.string())), [["a"], []], [["a"], []]),
    (pa.large_list_view(pa.int32()), [3], [3]),
    (pa.map_(pa.string(), pa.int8()), [("a", 1)], [{"key": "a", "value": 1}]),
    (pa.struct({"a": pa.string_view()}), {"a": None}, {"a": None}),
    (pa.struct([]), {}, {}),
    (pa.date32(), date(1, 1, 1), {"year": 1, "month": 1, "day": 1}),
    (pa.date64(), date(9999, 12, 31), {"year": 9999, "month": 12, "day": 31}),
    (pa.timestamp("ns"), -1000, {"micros": -1, "offset_seconds": None}),
    (pa.timestamp("s", "-03:30"), 1, {"micros": 10**6, "offset_seconds": -12_600}),
    (pa.duration("ms"), -1, {"seconds": -1, "nanos": 999_000_000}),
    (pa.decimal128(9, 2), Decimal("-1.50"), {"value": "-1.50"}),
]


@pytest.mark.parametrize(("kind", "value", "expected"), CASES, ids=[str(c[0]) for c in CASES])
def test_a_sliced_column_with_nulls_takes_its_stored_form(kind, value, expected):
    column = pa.array([value, None, value, None, value, value], kind)
    assert stored(column[1:5]) == [None, expected, None, expected]
    assert stored(column[4:]) == [expected, expected]
    assert stored(column[1:2]) == [None]


def test_runs_and_dictionaries_of_views_are_decoded():
    runs = pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None])
    views = pa.DictionaryArray.from_arrays([0, None], pa.array(["a"], pa.string_view()))
    assert stored(runs[1:]) == stored(views) == ["a", None]


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe", "America/St_Johns"])
def test_a_zoned_timestamp_stores_its_true_offset_also_after_2037(zone):
    starts = [datetime(year, 1, 1, tzinfo=UTC) for year in (1847, 2024, 2050)]
    values = [start + timedelta(minutes=97 * n) for start in starts for n in range(5400)]
    expected = [moment(value.astimezone(ZoneInfo(zone))) for value in values]
    assert stored(pa.array(values, pa.timestamp("us", zone))) == expected


def test_decimals_are_stored_as_python_prints_them():
    for scale in (0, 3, 7, 12):
        column = pa.array([Decimal(n).scaleb(-scale) for n in (0, 1, -25, 10**9)])
        assert stored(column) == [{"value": str(value)} for value in column.to_pylist()]
    texts = ["1.50", "+1", "1e3", "0.0000001", "-0", "007", ".5", "NaN"]
    assert stored(texts, Decimal) == [{"value": str(Decimal(text))} for text in texts]


def test_logical_values_are_read_from_their_text():
    times = [
        "2024-03-31T01:30:00.5+05:30",
        "2024-03-31 01:30:00Z",
        "1969-12-31T23:59",
        "2024-03-31",
    ]
    assert stored([*times, None], datetime) == [
        *(moment(datetime.fromisoformat(text)) for text in times),
        None,
    ]
    assert stored([str(ID), None, ID.hex.upper()], UUID) == [ID_STORED, None, ID_STORED]
    assert stored(["2024-02-29"], date) == [{"year": 2024, "month": 2, "day": 29}]
    assert stored(["PLAY", None], Genre) == [{"_name": "DRAMA"}, None]
    access = enum.Flag("Access", "READ WRITE")
    assert stored(["WRITE|READ", ""], access) == [{"_name": "READ|WRITE"}, {"_name": ""}]


def test_exact_conversions_pass():
    assert stored([2**53], float) == [2.0**53]
    assert stored([Decimal("12.00")], int) == [12]
    assert stored([[1, 2], None], Vector[Float32, 2]) == [floats(1, 2), None]
    assert stored([datetime(2024, 2, 29)], date) == [{"year": 2024, "month": 2, "day": 29}]
    assert stored(pa.nulls(1, pa.float64()), list[Actor] | None) == [None]
    assert stored([[], None], dict[str, int]) == [[], None]


def test_json_objects_become_maps():
    assert stored([{"a": 1, "b": 2}, None, {}, {"b": 3}], dict[str, int]) == [
        [{"key": "a", "value": 1}, {"key": "b", "value": 2}],
        None,
        [],
        [{"key": "b", "value": 3}],
    ]


@pytest.mark.parametrize(
    ("column", "annotation", "shown"),
    [
        (pa.array([1, 2**63, 2], pa.uint64()), int, "9223372036854775808"),
        ([None, 1.5], int, "1.5"),
        ([1, 2**53 + 1], float, "9007199254740993"),
        (["42"], int, "'42'"),
        ([42], str, "42"),
        ([True], int, "True"),
        ([Decimal("1.5")], int, "1.5"),
        ([0.1], Decimal, "0.1"),
        (["1,5"], Decimal, "'1,5'"),
        (["DRAMA", "NOIR"], Genre, "'NOIR'"),
        (["fedcba98"], UUID, "'fedcba98'"),
        ([b"short"], UUID, "b'short'"),
        (pa.array([2**40], pa.timestamp("s")), datetime, "outside the years"),
        (pa.array([2**31 - 1], pa.date32()), date, "outside the years"),
        (["soon"], datetime, "'soon'"),
        ([datetime(2024, 1, 1, 9)], date, "09:00"),
        (pa.array([2**62], pa.duration("s")), timedelta, "too long"),
        ([[1.0]], Vector[Float32, 2], r"\[1.0\]"),
        ([[1.0, None]], Vector[Float32, 2], "None"),
        ([[1e300, 0.0]], Vector[Float32, 2], r"1e\+300"),
        ([[2**40]], Vector[Int32, 1], "1099511627776"),
        (["a"], list[str], "'a'"),
        ([[1]], dict[str, int], r"\[1\]"),
    ],
)
def test_a_lossy_value_is_refused_by_type_field_and_value(column, annotation, shown):
    with pytest.raises(DataError, match=f"Row.x is .*{shown}"):
        stored(column, annotation)


def test_what_lies_under_a_null_is_not_judged():
    hidden = pa.StructArray.from_arrays(
        [pa.array([2**63, 1], pa.uint64())], ["id"], mask=pa.array([True, False])
    )
    assert stored(hidden, Actor | None) == [None, {"id": 1, "name": "nobody"}]


def test_java_instants_and_dates_are_written_where_the_model_has_datetimes():
    schemas = parse_schemas(
        "Row { Instant a; Date b; } Instant { long seconds; int nanos; } Date { long value; }"
    )
    shape = bind(schemas, "Row", make_dataclass("Row", [("a", datetime), ("b", datetime)]))
    column = pa.array([-1], pa.timestamp("ms", "UTC"))
    assert rows(pa.table({"a": column, "b": column}), shape) == [
        {"a": {"seconds": -1, "nanos": 999_000_000}, "b": {"value": -1}}
    ]
    with pytest.raises(DataError, match=r"Row.a .* no time zone"):
        rows(pa.table({"a": column.cast(pa.timestamp("ms")), "b": column}), shape)


def test_columns_are_matched_by_name_and_missing_ones_take_their_defaults():
    when = datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2)))

    @dataclass
    class Movie:
        id: int
        note: str | None
        year: int
        genre: Genre = Genre.COMEDY
        seen: datetime = when
        cast: tuple[Actor, ...] = (Actor(1, "Ada"),)
        weeks: dict[str, int] = field(default_factory=lambda: {"a": 1})
        serial: int = field(default_factory=itertools.count().__next__)

    found = rows(pa.table({"year": [1990] * 3, "id": [7] * 3}), shape_of(Movie))
    assert [row.pop("serial") for row in found] == [0, 1, 2]
    assert found[2] == {
        "id": 7,
        "note": None,
        "year": 1990,
        "genre": {"_name": "COMEDY"},
        "seen": moment(when),
        "cast": [{"id": 1, "name": "Ada"}],
        "weeks": [{"key": "a", "value": 1}],
    }


def test_a_missing_unknown_or_repeated_column_is_refused():
    classless = shape_of_arrow(pa.schema({"id": pa.int64(), "name": pa.string()}), "Actor")
    with pytest.raises(DataError, match=r"no column for Actor\.name"):
        rows(pa.table({"id": [1]}), classless)
    with pytest.raises(DataError, match=r"no column for Actor\.id"):
        rows(pa.table({"name": ["Ada"]}), shape_of(Actor))
    with pytest.raises(DataError, match="column 'nmae'"):
        rows(pa.table({"id": [1], "nmae": ["Ada"]}), shape_of(Actor))
    with pytest.raises(DataError, match="2 columns named 'id'"):
        rows(pa.table([[1], [2]], ["id", "id"]), shape_of(Actor))


def test_a_large_batch_is_cut_up_and_pandas_row_labels_are_dropped():
    numbers = range(BATCH_ROWS + 1)
    table = pa.table({"id": numbers, "__index_level_0__": numbers})
    assert [len(batch) for batch in conform(open_arrow(table), shape_of(Actor))] == [BATCH_ROWS, 1]


def test_arrow_is_known_by_its_protocols():
    batch = pa.record_batch({"id": [1]})
    for source in (batch, batch.to_struct_array(), pa.table(batch).to_reader()):
        assert is_arrow(source)
        assert rows(source, shape_of(Actor)) == [{"id": 1, "name": "nobody"}]
    assert not is_arrow([{"id": 1}])
    with pytest.raises(DataError, match="cannot be read as an Arrow table"):
        open_arrow(pa.chunked_array([[1]]))
