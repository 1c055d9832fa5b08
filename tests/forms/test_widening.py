"""A field widens when a value needs it, wherever in a cycle that value comes."""

from dataclasses import dataclass, make_dataclass
from typing import Annotated

import pyarrow as pa
import pytest

import corrie
from corrie import HashKey, Int32, blobs
from tests.forms.support import publish, put, row_of, state_of, values_in

HUGE = 2**64 - 1


@dataclass(frozen=True)
class Cat:
    name: str


@dataclass(frozen=True)
class Kitten(Cat):
    weeks: int


@corrie.record(key="id")
@dataclass
class Owner:
    id: int
    name: str


@corrie.record(key="id")
@dataclass
class Shop:
    id: int
    owner: Owner
    sales: int = 0


@corrie.record(key="id")
@dataclass
class Home:
    id: int
    owner: Owner


def test_an_update_may_be_inconsistent_when_it_widens(tmp_path):
    old, between, new = (Owner(1, name) for name in ("old", "between", "new"))
    publish(tmp_path, Shop, [Shop(1, old), Shop(2, old), Shop(3, Owner(2, "gone"))])
    with corrie.Producer(tmp_path, Shop) as producer, producer.update() as update:
        update.delete(Owner, 2)
        update.put_all([between])
        update.put_all([Shop(1, between), Shop(4, new), new])
        update.put(Shop(5, new, HUGE))
        update.delete(Shop, 3)
    shops = state_of(tmp_path)[Shop]
    assert dict(shops) == {n: Shop(n, new, HUGE if n == 5 else 0) for n in (1, 2, 4, 5)}


def test_a_cycle_may_widen_before_its_other_types_are_given(tmp_path):
    with corrie.Producer(tmp_path, Shop, Home) as producer:
        for name, sales in (("old", 0), ("new", HUGE)):
            owner = Owner(1, name)
            with producer.cycle() as cycle:
                cycle.add_all([Shop(1, owner), Shop(2, owner, sales), Home(1, owner)])
    state = state_of(tmp_path)
    assert (state[Shop][2], state[Home][1]) == (Shop(2, owner, HUGE), Home(1, owner))


def test_deleting_a_key_that_no_record_has_needed_room_for_is_no_change(tmp_path):
    version = publish(tmp_path, Owner, [Owner(1, "")])
    with corrie.Producer(tmp_path, Owner) as producer, producer.update() as update:
        update.delete(Owner, HUGE)
    assert update.version == version


def test_an_option_with_floats_in_it_widens_too(tmp_path):
    row = row_of(dict[int, float] | str)
    publish(tmp_path, row, [row(1, {HUGE: 0.5})])
    assert values_in(tmp_path, row) == [{HUGE: 0.5}]


@pytest.mark.parametrize(
    ("before", "value", "after", "new"),
    [
        (Cat, Kitten("a", 1), Cat | str, "b"),
        (Cat | str, Kitten("a", 1), Cat | str | int, 5),
        (list[Cat], [Kitten("a", 1)], list[Cat | int], [5]),
        (int, HUGE, int | float, 0.5),
        (int | str, HUGE, int | str | bool, True),
        (Int32, -(2**31), Int32 | str, "b"),
        (
            tuple[int, Cat, str],
            (HUGE, Kitten("a", 1), "a"),
            tuple[int, Cat, str | int],
            (1, Cat("b"), 5),
        ),
    ],
    ids=str,
)
def test_a_widened_field_can_still_take_a_wider_class(tmp_path, before, value, after, new):
    old_row, new_row = row_of(before), row_of(after)
    publish(tmp_path, old_row, [old_row(1, value)])
    put(tmp_path, new_row, new_row(2, new))
    schemas = state_of(tmp_path).schemas
    put(tmp_path, old_row, old_row(3, value))
    assert state_of(tmp_path).schemas == schemas
    assert repr(values_in(tmp_path, new_row)) == repr([value, new, value])


@pytest.mark.parametrize(
    ("before", "rare", "usual"),
    [(int, HUGE, 5), (list[Cat], [Kitten("a", 1)], [Cat("a")])],
    ids=str,
)
def test_a_converted_value_equals_the_same_one_from_the_input(tmp_path, before, rare, usual):
    old_row, new_row = row_of(before), row_of(before | str)
    publish(tmp_path, old_row, [old_row(1, rare), old_row(2, usual)])
    version = put(tmp_path, new_row, new_row(3, "a"))
    assert put(tmp_path, new_row, new_row(2, usual)) == version
    assert publish(tmp_path, new_row, map(new_row, (1, 2, 3), (rare, usual, "a"))) == version


@pytest.mark.parametrize("other", [str, None])
def test_a_stored_subclass_gains_a_field_and_widens(tmp_path, other):
    base = make_dataclass("Base", [("name", str)])
    row = row_of(base | other)
    first = make_dataclass("Heir", [("n", int)], bases=(base,))
    publish(tmp_path, row, [row(1, first("a", 1))])
    heir = make_dataclass("Heir", [("n", int), ("note", str, "none")], bases=(base,))
    put(tmp_path, row, row(2, heir("b", HUGE, "new")))
    assert values_in(tmp_path, row) == [heir("a", 1), heir("b", HUGE, "new")]


def test_a_record_can_become_a_tuple_or_another_record(tmp_path):
    for annotation, value in (
        (Cat, Cat("a")),
        (tuple[int], (1,)),
        (Owner, Owner(1, "")),
        (Cat, Cat("b")),
    ):
        row = row_of(annotation)
        publish(tmp_path, row, [row(1, value)])
        assert values_in(tmp_path, row) == [value]


def test_a_set_with_a_hash_key_has_no_room_for_none(tmp_path):
    row = row_of(Annotated[set[Cat | None], HashKey("name")])
    publish(tmp_path, row, [row(1, {Cat("a")})])
    assert state_of(tmp_path).schemas["SetOfCat"].hash_key
    with pytest.raises(corrie.DataError, match="of key 1 is None"):
        publish(tmp_path, row, [row(1, {None})])


def test_a_blob_writer_goes_on_with_a_list_that_has_no_room_for_none():
    strict, optional = row_of(list[float]), row_of(list[float | None])
    prior = blobs.Writer(strict).write([strict(1, [1.0])])
    state = blobs.Writer(optional, prior=prior).write([optional(1, [2.0])])
    assert (state.schemas, state[optional][1].x) == (prior.schemas, [2.0])


def publish_twice(store, first, second):
    with corrie.Producer(store) as producer:
        producer.publish(first, type="Row", key="id")
        before = producer.state.schemas
        producer.publish(second, type="Row", alter=True)
        return before, producer.state.schemas


def table_of(column):
    return pa.table({"id": [1], "x": column})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pa.array([1]), pa.nulls(1)),
        (pa.array(["a"]), pa.nulls(1, pa.float64())),
        (pa.array([[1.0, 2.0]]), pa.array([[1.0, 3.0]], pa.list_(pa.float32(), 2))),
        (pa.array([b"a"]), pa.array([bytes(16)], pa.uuid())),
        (pa.array(["a"]), pa.array(['{"a": 1}'], pa.json_())),
    ],
)
def test_alter_keeps_a_type_that_holds_the_column(tmp_path, before, after):
    old, new = publish_twice(tmp_path, table_of(before), table_of(after))
    assert old == new


@pytest.mark.parametrize("form", [table_of, lambda column: [{"id": 1, "x": column[0]}]])
def test_alter_makes_text_of_a_number(tmp_path, form):
    publish_twice(tmp_path, form([1]), form(["a"]))
    assert values_in(tmp_path, "Row") == ["a"]


def test_a_stored_record_stays_one_past_the_limits_for_new_types(tmp_path):
    deep, wide = 1, {f"k{n}": n for n in range(150)}
    for _ in range(15):
        deep = {"a": deep}
    given = {"id": 1, "deep": deep, "wide": wide}
    second = given | {"wide": wide | {"new": 1}}
    before, after = publish_twice(tmp_path, pa.Table.from_pylist([given]), [second])
    assert before.keys() == after.keys()
    assert corrie.to_dict(state_of(tmp_path)["Row"][1]) == second
