"""A field changes its type."""

from dataclasses import dataclass, make_dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pytest

import corrie
from corrie import Float32, Inline, Int32
from tests.forms.support import publish, put, record_counts, row_of, state_of, values_in


@dataclass
class Size:
    width: int


WIDENINGS = [
    (Int32, int, 5, 5, 2**40),
    (Float32, float, 0.5, 0.5, 0.1),
    (int, float, 5, 5.0, 0.5),
    (int, Decimal, 2**62 + 1, Decimal(2**62 + 1), Decimal("0.1")),
    (int, int | str, 5, 5, "5"),
    (int, float | str, 5, 5.0, "5"),
    (Inline[str], str | int, "a", "a", 5),
    (str, Inline[str], "a", "a", "b"),
    (int | str, int | float | str, 5, 5, 5.0),
    (str, Any, "a", "a", {"a": 1}),
    (int | str, Any, 5, 5, [1]),
    (Size, dict[str, Any], Size(1), {"width": 1}, {}),
    (Size, Size | str, Size(1), Size(1), "big"),
    (list[Int32], list[float | None], [1, 2], [1.0, 2.0], [None]),
    (list[int | None], list[Decimal | None], [1, None], [Decimal(1), None], []),
    (dict[str, set[int]], dict[str, set[float]], {"a": {1}}, {"a": {1.0}}, {}),
    (tuple[int, str], tuple[float, str], (1, "a"), (1.0, "a"), (0.5, "b")),
]


@pytest.mark.parametrize(("before", "after", "value", "converted", "new"), WIDENINGS, ids=str)
def test_widening_converts_the_stored_values(tmp_path, before, after, value, converted, new):
    old_row, new_row = row_of(before | None), row_of(after | None)
    publish(tmp_path / "a", old_row, [old_row(1, value), old_row(2, None)])
    old_state = state_of(tmp_path / "a")
    put(tmp_path / "a", new_row, new_row(3, new))
    assert repr(values_in(tmp_path / "a", new_row)) == repr([converted, None, new])

    publish(tmp_path / "b", new_row, [new_row(1, converted), new_row(2, None), new_row(3, new)])
    assert record_counts(tmp_path / "a") == record_counts(tmp_path / "b")
    if before is not Size:
        changes = state_of(tmp_path / "a").diff(old_state)[new_row]
        assert (list(changes.added), changes.removed, changes.modified) == ([3], {}, {})


def test_a_value_that_would_lose_digits_is_refused_by_key(tmp_path):
    old_row, new_row = row_of(list[int]), row_of(list[float])
    version = publish(tmp_path, old_row, [old_row(1, [1]), old_row(42, [2**53 + 1])])
    with pytest.raises(corrie.DataError, match=rf"Row\.x\[\] of key 42 is {2**53 + 1}, which no"):
        put(tmp_path, new_row, new_row(2, [0.5]))
    assert state_of(tmp_path).version == version
    publish(tmp_path, new_row, [new_row(2, [0.5])])
    assert values_in(tmp_path, new_row) == [[0.5]]


def test_any_other_change_needs_all_of_the_type(tmp_path, caplog):
    old_row, new_row = row_of(str), row_of(int)
    publish(tmp_path, old_row, [old_row(1, "a")])
    with corrie.Producer(tmp_path, new_row) as producer:
        with (
            pytest.raises(corrie.SchemaError, match=r"Row\.x is stored as `String x`.* all of Row"),
            producer.update() as update,
        ):
            update.put(new_row(2, 2))
        producer.publish([new_row(2, 2)])
        with producer.update() as update:
            update.put(new_row(3, 3))
    assert values_in(tmp_path, new_row) == [2, 3]
    assert "Row.x changes from `String x` to `long x`" in caplog.text


def test_the_key_can_change_its_type(tmp_path):
    def keyed(annotation):
        return corrie.record(make_dataclass("Row", [("id", annotation), ("x", str)]), key="id")

    narrow, wide, text = keyed(Int32), keyed(int), keyed(str)
    publish(tmp_path, narrow, [narrow(key, "old") for key in range(3)])
    put(tmp_path, wide, wide(1, "new"), wide(2**64 - 1, "huge"))
    assert values_in(tmp_path, wide) == ["old", "new", "old", "huge"]
    assert state_of(tmp_path)[wide][2**64 - 1].x == "huge"
    publish(tmp_path, text, [text("a", "text")])
    assert list(state_of(tmp_path)[text]) == ["a"]


def test_an_older_producer_goes_on_updating_the_wider_field(tmp_path):
    narrow, wide = row_of(Int32), row_of(int | str)
    publish(tmp_path, wide, [wide(1, "a")])
    put(tmp_path, narrow, narrow(2, 2))
    assert values_in(tmp_path, wide) == ["a", 2]


def test_other_roots_and_new_defaults_go_through_a_change_of_type(tmp_path):
    other = corrie.record(make_dataclass("Other", [("id", int), ("x", str)]), key="id")
    old_row, new_row = row_of(int, ("lost", str)), row_of(float, ("tag", str, "new"))
    with corrie.Producer(tmp_path, old_row, other) as producer, producer.cycle() as cycle:
        cycle.add_all([old_row(1, 1, "kept"), old_row(2, 2, "too"), other(1, "kept")])
    put(tmp_path, new_row, new_row(2, 0.5, "given"))
    state = state_of(tmp_path)
    assert state[other][1].x == "kept"
    assert [corrie.to_dict(state["Row"][key]) for key in (1, 2)] == [
        {"id": 1, "x": 1.0, "tag": "new", "lost": "kept"},
        {"id": 2, "x": 0.5, "tag": "given", "lost": "too"},
    ]


def test_a_reader_whose_class_no_longer_fits_holds_its_version(tmp_path):
    old_row, new_row = row_of(int), row_of(int | str)
    first = publish(tmp_path, old_row, [old_row(1, 1)])
    with corrie.Consumer(tmp_path, follow=False) as consumer:
        table = consumer.table(old_row)
        put(tmp_path, new_row, new_row(1, "a"))
        with pytest.raises(corrie.SchemaError, match=r"Row\.x"):
            consumer.refresh()
        assert (consumer.state.version, table[1].x) == (first, 1)
        publish(tmp_path, old_row, [old_row(1, 2)])
        consumer.refresh()
        assert table[1].x == 2


@pytest.mark.parametrize(("after", "new", "restored"), [(float, 0.5, 1.0), (str, "a", 1)])
def test_rollback_and_diff_across_a_change(tmp_path, after, new, restored):
    old_row, new_row = row_of(int), row_of(after)
    first = publish(tmp_path, old_row, [old_row(1, 1)])
    second = publish(tmp_path, new_row, [new_row(1, new)])
    with corrie.Consumer(tmp_path, follow=False) as consumer:
        [(was, now)] = consumer.state.diff(consumer.at(first))[new_row].modified.values()
        assert (was.x, now.x) == (1, new)
    with corrie.Producer(tmp_path, new_row) as producer:
        producer.rollback(first)
        assert repr(values_in(tmp_path, "Row")) == repr([restored])
        producer.publish([new_row(1, new)])
        assert values_in(tmp_path, new_row) == [new]
    with corrie.Producer(tmp_path) as producer:
        producer.rollback(first)
        assert repr(values_in(tmp_path, "Row")) == "[1]"
        producer.rollback(second)
    assert values_in(tmp_path, new_row) == [new]


def test_a_stored_list_keeps_its_form_until_a_null_comes(tmp_path):
    strict, optional = row_of(list[float]), row_of(list[float | None])
    publish(tmp_path, strict, [strict(1, [1.0])])
    schemas = state_of(tmp_path).schemas
    publish(tmp_path, optional, [optional(1, [2.0])])
    assert state_of(tmp_path).schemas == schemas
    with corrie.Producer(tmp_path, optional) as producer, producer.update() as update:
        update.put(optional(2, [3.0]))
        update.delete(optional, 1)
        update.put(optional(3, [None]))
        update.put_if_absent(optional(2, []))
    assert values_in(tmp_path, optional) == [[3.0], [None]]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pa.array([1], pa.int32()), pa.array([2**40])),
        (pa.array([1]), pa.array([0.5])),
        (pa.array([1]), pa.array([2**64 - 1], pa.uint64())),
        (pa.array([[1]]), pa.array([[None, 2]])),
    ],
)
def test_without_a_class_widening_needs_alter(tmp_path, before, after):
    with corrie.Producer(tmp_path) as producer:
        producer.publish(pa.table({"id": [1], "x": before}), type="Row", key="id")
        with pytest.raises(corrie.DataError, match=r"Row\.x.*alter"), producer.update() as update:
            update.put_all(pa.table({"id": [2], "x": after}))
        with producer.update() as update:
            update.put_all(pa.table({"id": [2], "x": after}), alter=True)
    assert values_in(tmp_path, "Row") == before.to_pylist() + after.to_pylist()


def test_a_misfit_late_in_a_large_input_loses_and_repeats_nothing(tmp_path, caplog):
    values = [*range(40_000), 2**63, 7]
    keyless = make_dataclass("Row", [("x", int)])
    publish(tmp_path / "a", keyless, map(keyless, values))
    publish(tmp_path / "b", keyless, pa.table({"x": pa.array(values, pa.uint64())}))
    for store in "ab":
        assert {it.x for it in state_of(tmp_path / store)[keyless].records()} == set(values)
    assert caplog.text.count("and 1 were repeats") == 2


@pytest.mark.parametrize(
    ("before", "value", "after"), [(str, "{}", dict[str, Any]), (int, 5, list)]
)
def test_json_that_must_be_a_dict_or_a_list_is_no_widening(tmp_path, before, value, after):
    old_row, new_row = row_of(before), row_of(after)
    publish(tmp_path, old_row, [old_row(1, value)])
    with pytest.raises(corrie.SchemaError, match="publish all of Row anew"):
        put(tmp_path, new_row, new_row(2, after()))
    publish(tmp_path, new_row, [new_row(2, after())])
    assert values_in(tmp_path, new_row) == [after()]


@pytest.mark.parametrize(("before", "after", "value"), [it[:3] for it in WIDENINGS])
def test_the_wider_class_reads_the_data_before_it_is_converted(tmp_path, before, after, value):
    old_row = row_of(before)
    publish(tmp_path, old_row, [old_row(1, value)])
    assert corrie.to_dict(state_of(tmp_path)[row_of(after)][1].x) == corrie.to_dict(value)


def test_a_subclass_that_is_gone_does_not_keep_its_base_from_changing(tmp_path):
    pet = make_dataclass("Pet", [("name", str)])
    cat = make_dataclass("Cat", [("lives", int)], bases=(pet,))
    chipped = make_dataclass("Pet", [("name", str), ("chip", int)])
    old_row, new_row = row_of(pet), row_of(chipped)
    publish(tmp_path, old_row, [old_row(1, cat("a", 9))])
    publish(tmp_path, new_row, [new_row(1, chipped("b", 7))])
    assert values_in(tmp_path, new_row) == [chipped("b", 7)]


def test_a_subclass_with_a_key_can_be_put_unless_its_base_is_a_root(tmp_path, caplog):
    actor = corrie.record(make_dataclass("Actor", [("id", int), ("name", str)]), key="id")
    star, row = make_dataclass("Star", [("fee", int)], bases=(actor,)), row_of(actor)
    publish(tmp_path / "nested", row, [row(1, star(2, "old", 5))])
    put(tmp_path / "nested", row, star(2, "new", 7))
    assert values_in(tmp_path / "nested", row) == [star(2, "new", 7)]

    with corrie.Producer(tmp_path / "root", row, actor) as producer:
        producer.publish([row(1, star(2, "old", 5))])
        assert list(producer.state[actor].values()) == [actor(2, "old")]
    assert "Actor.fee is not stored" in caplog.text


def test_a_field_that_holds_subclasses_can_gain_a_dict_as_an_option(tmp_path):
    pet = make_dataclass("Pet", [("name", str)])
    cat = make_dataclass("Cat", [("price", Decimal)], bases=(pet,))
    old_row, new_row = row_of(pet), row_of(pet | dict[str, Any])
    publish(tmp_path, old_row, [old_row(1, cat("a", Decimal(9)))])
    put(tmp_path, new_row, new_row(2, {"any": 1}))
    assert values_in(tmp_path, new_row) == [cat("a", Decimal(9)), {"any": 1}]
