"""Patches, and deleting by a query, against a dict of the same records."""

import random
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pytest

import corrie


@corrie.record(key="id")
@dataclass(frozen=True)
class Brand:
    id: int
    name: str


@corrie.record(key="id")
@dataclass
class Product:
    id: int
    name: str
    stock: int | None
    price: Decimal
    brand: Brand | None = None
    tags: list[str] = field(default_factory=list)
    seen: datetime = datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=3)))


def product(key):
    return Product(key, f"p{key}", key % 5, Decimal("1.50"), Brand(key % 3, "b"), ["t"] * (key % 2))


@pytest.fixture
def producer(tmp_path):
    with corrie.Producer(tmp_path, Product) as producer:
        producer.publish(map(product, range(5)))
        yield producer


@pytest.mark.parametrize("seed", range(3))
def test_steps_take_effect_in_order(producer, tmp_path, seed):
    rng, model = random.Random(seed), {key: product(key) for key in range(5)}
    choices = {"name": ["a", "é" * 40], "stock": [None, 0, 3], "tags": [[], ["x", "y"]]}
    for _ in range(12):
        with producer.update() as update:
            for step in rng.choices(["put", "put", "patch", "dicts", "arrow", "query"], k=6):
                names = rng.sample(sorted(choices), rng.randint(1, 2))
                keys = rng.choices(range(12), k=4)
                rows = [{"id": key} | {it: rng.choice(choices[it]) for it in names} for key in keys]
                if step == "put":
                    update.put_all(map(product, keys))
                    model |= {key: product(key) for key in keys}
                elif step == "query":
                    query = update.prior[Product].where(stock__lte=0)
                    update.delete_all(query.order_by("-id")[:2])
                    for key in sorted(key for key, it in model.items() if it.stock == 0)[-2:]:
                        del model[key]
                else:
                    rows = [it for it in rows if step != "patch" or it["id"] in model]
                    for row in rows:
                        if step == "patch":
                            update.patch(Product, row["id"], **{it: row[it] for it in names})
                        if row["id"] in model:
                            model[row["id"]] = replace(model[row["id"]], **row)
                    if step != "patch":
                        given = rows if step == "dicts" else pa.Table.from_pylist(rows)
                        update.patch_all(given, skip_missing=True)
        found = corrie.Consumer(tmp_path, follow=False).state[Product]
        assert {key: repr(corrie.to_object(it)) for key, it in found.items()} == {
            key: repr(it) for key, it in model.items()
        }


def test_a_large_frame_changes_only_its_columns(producer):
    producer.publish(map(product, range(5000)))
    with producer.update() as update:
        update.patch_all(pa.table({"stock": range(4500), "id": range(4500)}))
    expected = [replace(product(it), stock=it) if it < 4500 else product(it) for it in range(5000)]
    assert producer.state[Product].get_many(range(5000)) == expected


def test_a_reader_may_fill_one_dict_again_for_each_row(producer):
    def rows():
        row = {}
        for key in (0, 2**63, 1):
            row.update(id=key, name=f"new {key}")
            yield row

    with producer.update() as update:
        update.patch_all(rows(), skip_missing=True)
    assert [it.name for it in producer.state[Product].get_many([0, 1])] == ["new 0", "new 1"]


def test_a_patch_of_a_nested_record_shows_in_all_that_hold_it(producer):
    with producer.update() as update:
        update.patch(Brand, 1, name="new")
        update.patch(Product, 1, stock=9)
        update.patch(Product, 2, brand=None)
    brands = [it.brand for it in producer.state[Product].get_many([1, 2, 4])]
    assert brands == [Brand(1, "new"), None, Brand(1, "new")]


def test_a_patch_to_the_same_values_makes_no_version(producer):
    version = producer.version
    with producer.update() as update:
        update.patch(Product, 1, name="p1")
    assert producer.version == version


def test_a_patch_widens_a_field_as_a_put_does(producer):
    with producer.update() as update:
        update.patch_all([{"id": 1, "stock": 7}, {"id": 2, "stock": 2**63}, {"id": 3, "stock": 8}])
    assert producer.state[Product].get_many([1, 2, 3]) == [
        replace(product(key), stock=stock) for key, stock in [(1, 7), (2, 2**63), (3, 8)]
    ]


def test_a_patch_works_while_the_class_is_ahead_of_the_data_and_behind_it(producer, tmp_path):
    producer.close()

    @corrie.record(key="id", name="Product")
    @dataclass
    class Next:
        id: int
        stock: int | None
        rank: int = 5

    with corrie.Producer(tmp_path, Next) as producer, producer.update() as update:
        update.put(Next(2, 0, rank=1))
        update.patch_all([{"id": 1, "stock": 9}, {"id": 2, "stock": 9}])
    found = corrie.Consumer(tmp_path, follow=False).state["Product"].get_many([1, 2, 3])
    assert [(it.name, it.stock, it.rank) for it in found] == [
        ("p1", 9, 5),
        ("p2", 9, 1),
        ("p3", 3, 5),
    ]


@pytest.mark.parametrize("key", [("day", "shop"), ("day", "owner.id")])
def test_a_key_may_have_several_parts(tmp_path, key):
    day = date(2026, 1, 2)
    row = {"day": day, "shop": 4, "owner": {"id": 4, "name": "x"}, "sold": 1, "left": 1}
    with corrie.Producer(tmp_path) as producer:
        producer.publish([row], type="Sale", key=key)
        with producer.update() as update:
            update.patch("Sale", (day, 4), sold=2)
            update.patch_all(pa.table({"day": [day], key[1]: [4], "left": [3]}))
            update.patch_all([{"day": day, key[1]: 4, "sold": 5}])
        assert corrie.to_dict(producer.state["Sale"][day, 4]) == row | {"sold": 5, "left": 3}


def test_a_query_of_an_old_state_deletes_only_what_meets_it_now(producer):
    expired = producer.state[Product].where(stock__lt=2)
    assert len(expired) == 2
    with producer.update() as update:
        update.patch(Product, 0, stock=9)
    with producer.update() as update:
        update.delete_all(Product, expired)
    assert sorted(producer.state[Product]) == [0, 2, 3, 4]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("patch(Product, 9, stock=1)", "Product has no key 9 to patch"),
        ("patch(Product, 1, stok=1)", "no field 'stok' to patch; did you mean 'stock'"),
        ("patch(Product, 1, id=2)", "Product.id is in the key"),
        ("patch(Product, 1)", "names no field"),
        ("patch(Product, 1, stock='x')", "Product.stock of key 1 is 'x'"),
        ("patch(Product, 1, name=None)", "Product.name of key 1"),
        ("patch_all(pa.table({'stock': [1]}))", "lacks 'id', which is its key"),
        ("patch_all(pa.table({'id': [1], 'stock': ['x']}))", "Product.stock"),
        ("patch_all([{'id': '1', 'stock': 1}], skip_missing=True)", "whose keys are int"),
        ("patch_all(pa.table({'id': [1.0], 'stock': [1]}), skip_missing=True)", "keys are int"),
        ("patch_all(pa.table([[1], [2], [3]], ['id', 'stock', 'stock']))", "two columns named"),
        ("patch_all([product(1)])", "a patch is a dict"),
        ("patch_all({'id': 1})", "use patch for one"),
        ("delete_all(Brand, update.prior[Product].where())", "a query of Product cannot say"),
        ("delete_all(Product)", "takes a type and keys, or a query"),
    ],
)
def test_a_bad_step_is_named_and_publishes_nothing(producer, step, message):
    version = producer.version
    with pytest.raises(corrie.CorrieError, match=message), producer.update() as update:
        update.patch(Product, 2, stock=0)
        eval(f"update.{step}")
    assert producer.version == version and producer.state[Product][2] == product(2)
