"""Indexes whose paths go into JSON, unions, tuples and trees."""

import random
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, TypedDict
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest

import corrie
from tests.forms.support import publish, put, row_of, state_of
from tests.forms.test_round_trips import (
    EAST,
    Cat,
    Colour,
    Dog,
    Kitten,
    Nested,
    Options,
    Tree,
    each_case,
)


@dataclass
class Compare:
    op: str
    value: int | str


@dataclass
class AllOf:
    op: str
    args: "list[Compare | AllOf]"


def table_of(store, annotation, values):
    row = row_of(annotation)
    publish(store, row, [row(*pair) for pair in enumerate(values)])
    return state_of(store)[row]


def ids(records):
    return sorted(record.id for record in records)


def in_order(records):
    return [record.id for record in records]


def test_json_values_are_equal_by_value_within_their_kind(tmp_path):
    values = [5, 5.0, "5", True, 1, None, [5, [6]], [], 10**30, -0.0, 0.1, {"five": 5}]
    table = table_of(tmp_path, Any, [*({"a": it} for it in values), {}, "text", None])
    index = table.by("x.a")
    assert ids(index[5]) == ids(index[5.0]) == ids(index[np.int8(5)]) == [0, 1, 6]
    expected = {"5": [2], True: [3], None: [5, 12, 13, 14], 6: [6], 10**30: [8], "five": [11]}
    assert {value: ids(index[value]) for value in expected} == expected
    assert (ids(index[1]), ids(index[0]), ids(index[Decimal("0.10")])) == ([4], [9], [10])
    assert not any(value in index for value in (False, b"5", date.min, [5], {}, object()))
    assert ids(table.by("x.a.five")[5]) == [11]
    assert ids(table.by("x")["text"]) == [13]


@pytest.mark.parametrize(
    ("annotation", "wrap", "path"),
    [
        (list[dict], lambda it: [it], "x.a"),
        (dict[int, dict], lambda it: {1: it}, "x.a"),
        (dict[int, dict], lambda it: {1: it}, "x.value.a"),
        (Cat | dict, lambda it: it, "x.a"),
        (tuple[int, dict], lambda it: (1, it), "x.1.a"),
        (list, lambda it: [[{"b": it}]], "x.b.a"),
    ],
)
def test_json_inside_other_forms(tmp_path, annotation, wrap, path):
    table = table_of(tmp_path, annotation, [wrap({"a": it}) for it in ("Red é", "blue", 3)])
    assert table.by(path, unique=True)["blue"].id == 1
    assert in_order(table.by_range(path)["A":]) == [0, 1]
    assert ids(table.by_prefix(path)["red"]) == ids(table.by_prefix(path, words=True)["É"]) == [0]
    assert ids(table.by_prefix(path).longest("blues")) == [1]


def test_paths_through_one_json_list_stay_on_one_element(tmp_path):
    items = [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}]
    table = table_of(tmp_path, dict, [{"items": items}, {"items": [{"sku": "a", "n": 2}]}])
    assert ids(table.by("x.items.sku", "x.items.n")["a", 2]) == [1]
    assert ids(table.by("id", "x.items.sku")[0, "b"]) == [0]
    assert not table.by("id", "x.items.sku")[0]
    with pytest.raises(corrie.DataError, match="not unique"):
        table.by("x.items.sku", unique=True)["a"]
    with pytest.raises(corrie.SchemaError, match="select that record"):
        table.by("x.items.sku", select="x.items")


def test_a_range_keeps_to_the_kind_of_its_bounds(tmp_path):
    index = table_of(tmp_path, Any, [10, "9", 9.5, True, None, -3, "10"]).by_range("x")
    assert in_order(index[0:]) == [2, 0]
    assert in_order(index[:10]) == [5, 2]
    assert in_order(index[:"z"]) == [6, 1]
    assert in_order(index[:]) == [3, 5, 2, 0, 6, 1]
    assert in_order(index[10.0]) == [0]
    for bounds in (slice(1, "a"), slice(date.min, None), slice(float("nan"), 1), None):
        with pytest.raises(corrie.UsageError, match="compared"):
            index[bounds]


def test_a_path_goes_through_every_option_that_has_the_field(tmp_path):
    eq, lt = Compare("eq", 5), Compare("lt", "5")
    rules = [eq, AllOf("and", [lt, AllOf("or", [eq])]), AllOf("and", []), 5, None]
    table = table_of(tmp_path, Compare | AllOf | int | None, rules)
    assert ids(table.by("x.op")["and"]) == [1, 2]
    assert ids(table.by("x.op")[None]) == [3, 4]
    assert ids(table.by("x.value")[5]) == [0]
    assert ids(table.by("x.args.value")["5"]) == ids(table.by("x.args.args.value")[5]) == [1]
    assert not table.by("x.args.op", "x.args.value")["or", "5"]
    assert table.by("x.args.op", select="x.args")["lt"] == [lt]
    assert table.by("id", select="x")[0] == [eq]
    assert (ids(table.by("x")[5]), ids(table.by("x")[None])) == ([3], [4])
    assert not table.by("x" + ".args" * 60 + ".op")["eq"]
    with pytest.raises(corrie.FieldError, match="did you mean 'args'"):
        table.by("x.arg")


def test_subclasses_are_options_too(tmp_path):
    table = table_of(tmp_path, Cat, [Cat("a"), Kitten("a", weeks=3)])
    assert ids(table.by("x.name")["a"]) == [0, 1]
    assert ids(table.by_range("x.weeks")[1:]) == [1]
    with pytest.raises(corrie.SchemaError, match="add one of its fields"):
        table.by("x")
    with pytest.raises(corrie.SchemaError, match="not text"):
        table.by_prefix("x.lives")


def test_each_value_of_a_union_finds_only_itself(tmp_path):
    values = [1, "1", True, b"1", 0.1, Colour.RED, UUID(int=1), date(1, 1, 1), timedelta(1)]
    values += [time(1), datetime(1970, 1, 1, 1, tzinfo=UTC), Path("a"), float("nan"), None]
    plain = int | str | bool | bytes | corrie.Float32 | None
    annotation = plain | Colour | UUID | date | timedelta | time | datetime | Path
    index = table_of(tmp_path, annotation, values).by("x")
    assert [ids(index[value]) for value in values] == [[n] for n in range(len(values))]


@pytest.mark.parametrize(
    ("annotation", "values", "path", "sought"),
    [
        (list[int | None], [[1], [2, None]], "x", None),
        (list[Dog | None], [[None], [Dog("a", ["sit"])]], "x.tricks", "sit"),
        (dict[str, str | None], [{"a": None}, {"a": "b"}], "x.value", "b"),
        (tuple[int, str], [(1, "a"), (2, "b")], "x.0", 2),
        (tuple[int, str], [(1, "a"), (2, "b")], "x.item1", "b"),
        (Options, [{"size": 1}, {"size": 1, "limit": 3}], "x.limit", 3),
        (Tree, [Tree("b", []), Tree("a", [Tree("b", [])])], "x.children.label", "b"),
        (Nested, [[1], ["a", [[2]]]], "x", 2),
        (list[Path], [[], [Path("/a")]], "x", Path("/a")),
        (int, [1, 2**64 - 1], "x", 2**64 - 1),
        (time, [time(1), time(2)], "x", time(2)),
    ],
)
def test_the_other_forms_with_and_without_their_class(tmp_path, annotation, values, path, sought):
    table = table_of(tmp_path, annotation, values)
    assert ids(table.by(path)[sought]) == [1]
    if sought is not None:
        assert ids(table.by_range(path)[sought]) == [1]
        assert ids(state_of(tmp_path)["Row"].by_range(path)[sought]) == [1]


def test_decimals_are_in_the_order_of_their_values(tmp_path):
    rng = random.Random(1)
    values = [Decimal(rng.randint(-999, 999)).scaleb(rng.randint(-4, 3)) for _ in range(500)]
    values += map(
        Decimal, ["1.10", "1.1", "-0", "Infinity", "-Infinity", "1E+400", "1." + "1" * 50]
    )
    index = table_of(tmp_path, Decimal | None, [*values, Decimal("NaN"), None]).by_range("x")
    assert [it.x for it in index[:]] == sorted(values)
    assert [it.x for it in index[-9 : Decimal(10)]] == sorted(v for v in values if -9 <= v < 10)
    assert {500, 501} <= set(ids(index[1.1])) == set(ids(index[Decimal("1.100")]))
    with pytest.raises(corrie.UsageError, match="compared with '1'"):
        index["1":]


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (int, [-(2**63), 9, 10, 2**63, 2**64 - 1]),
        (time, [time(0), time(0, 0, 0, 1), time(9), time(23)]),
        (time, [time(1, tzinfo=EAST), time(0, tzinfo=UTC), time(9, tzinfo=EAST)]),
        (Path, [Path("/a"), Path("/a/b"), Path("/b")]),
        (IPv4Address, [IPv4Address("1.0.0.1"), IPv4Address("1.0.0.2")]),
    ],
)
def test_new_kinds_as_keys_and_in_ranges(tmp_path, annotation, values):
    row = corrie.record(make_dataclass("Row", [("x", annotation), ("id", int)]), key="x")
    publish(tmp_path, row, [row(value, n) for n, value in enumerate(values)])
    table, numbers = state_of(tmp_path)[row], list(range(len(values)))
    assert sorted(table) == values
    assert in_order(table.get_many(values)) == table.take(values)["id"].to_pylist() == numbers
    keys = table.to_arrow()
    assert table.take(keys["x"])["id"] == keys["id"]
    assert in_order(table.by_range("x")[values[1] :]) == numbers[1:]


def test_wide_keys_are_taken_by_any_integer_array(tmp_path):
    row = row_of(int)
    publish(tmp_path, row, [row(1, 1), row(2**63, 2)])
    table = state_of(tmp_path)[row]
    assert table.take(np.array([2**63, 1, 5], np.uint64))["x"].to_pylist() == [2, 1, None]
    assert table.take(pa.array([1.0, None]))["x"].to_pylist() == [1, None]
    assert table.take(pa.array([Decimal(2**63)]))["x"].to_pylist() == [2]


def test_a_path_is_text_for_prefixes(tmp_path):
    index = table_of(tmp_path, Path, [Path("/a"), Path("/a/b"), Path("/c")]).by_prefix("x")
    assert ids(index["/a"]) == ids(index[Path("/a")]) == [0, 1]
    assert ids(index.longest(Path("/a/b/c"))) == [1]


@pytest.mark.parametrize("is_shared", [False, True])
def test_live_indexes_follow_deltas(tmp_path, is_shared):
    row, rng, store = row_of(Any), random.Random(1), tmp_path / "store"
    model = {key: key % 50 for key in range(3000)}
    indexes = {row: ["x.n", ("id", "x.n"), corrie.ByRange("x.n"), corrie.ByPrefix("x.s")]}
    settings = {"shared": True, "cache_dir": tmp_path / "cache"} if is_shared else {}
    with corrie.Producer(store, row) as producer:
        producer.publish(row(key, {"n": n, "s": f"s{n}."}) for key, n in model.items())
        with (
            corrie.Consumer(store, follow=False, indexes=indexes, **settings) as first,
            corrie.Consumer(store, follow=False, indexes=indexes, **settings) as second,
        ):
            for _ in range(12):
                changes = {rng.randrange(4000): rng.randrange(50) for _ in range(100)}
                model |= changes
                with producer.update() as update:
                    update.put_all(row(k, {"n": n, "s": f"s{n}."}) for k, n in changes.items())
                wanted = sorted(key for key, n in model.items() if n == 7)
                for consumer in first, second:
                    sizes, table = consumer.refresh().sizes(), consumer.table(row)
                    assert ids(table.by("x.n")[7]) == ids(table.by_range("x.n")[7:8]) == wanted
                    assert ids(table.by_prefix("x.s")["S7."]) == wanted
                    assert consumer.state.sizes() == sizes


@each_case
def test_shared_mode_reads_every_form(tmp_path, annotation, values):
    table = table_of(tmp_path / "store", annotation, values)
    settings = {"follow": False, "shared": True, "cache_dir": tmp_path / "cache"}
    with corrie.Consumer(tmp_path / "store", **settings) as consumer:
        found = consumer.state[table.reader.shape.model]
        assert [corrie.to_object(found[key].x) for key in range(len(values))] == values


def named_list(element):
    return Annotated[list[element], corrie.TypeName("Things")]


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("before", "old", "after", "new", "sought"),
    [
        (corrie.Int32, 5, int, 5, 5),
        (int, 5, float, 5.0, 5),
        (int, 5, Decimal, Decimal(5), 5),
        (int, 5, int | str, 5, 5),
        (int, 5, Any, [5], 5),
        (int | str, 5, int | str | float, 5.0, 5),
        (Any, 5, int, 5, 5),
        (int, 5, str, "5", "5"),
        (named_list(int), [5], named_list(str), ["5"], "5"),
        (named_list(int | str), [5], named_list(int), [5], 5),
    ],
)
def test_an_index_is_ready_and_right_after_a_change_of_type(
    tmp_path, is_shared, before, old, after, new, sought
):
    store, first, second = tmp_path / "store", row_of(before), row_of(after)
    settings = {"shared": True, "cache_dir": tmp_path / "cache"} if is_shared else {}
    publish(store, first, [first(1, old)])
    with corrie.Consumer(store, follow=False, **settings) as consumer:
        indexes = consumer.table("Row").by("x"), consumer.table("Row").by_range("x")
        publish(store, second, [second(1, new)])
        sizes = consumer.refresh().sizes()
        assert [ids(index[sought]) for index in indexes] == [[1], [1]]
        assert consumer.state.sizes() == sizes
        put(store, second, second(2, new))
        consumer.refresh()
        assert [ids(index[sought]) for index in indexes] == [[1, 2], [1, 2]]


def test_a_table_of_typed_dicts(tmp_path):
    row = corrie.record(TypedDict("Row", {"id": int, "attrs": dict[str, Any]}), key="id")
    records = [{"id": 1, "attrs": {"a": "<b>"}}, {"id": 2, "attrs": {}}]
    publish(tmp_path, row, records[:1])
    with corrie.Consumer(tmp_path, follow=False, indexes={row: ["attrs.a"]}) as consumer:
        table, old = consumer.table(row), consumer.state
        put(tmp_path, row, records[1])
        assert consumer.refresh().diff(old)[row].added == {2: records[1]}
        assert table.by("attrs.a")["<b>"] == records[:1]
        assert dict(table) == dict(enumerate(records, 1))
        assert "2 records" in repr(table)
        assert "<th>attrs</th>" in table._repr_html_() and "<b>" not in table._repr_html_()
