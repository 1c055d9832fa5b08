"""Queries: against SQLite on random tables, with and without indexes, and then case by case."""

import enum
import json
import math
import random
import sqlite3
import sys
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa
import pytest

import corrie
from corrie.testing import state_of


@corrie.record(key="id")
@dataclass(frozen=True)
class Brand:
    id: int
    name: str | None


@corrie.record(key="id")
@dataclass
class Item:
    id: int
    stock: int | None
    weight: float | None
    price: Decimal | None
    name: str | None
    day: date | None
    is_live: bool | None
    brand: Brand | None
    attrs: dict[str, Any] | None


TEXTS = ["", "a", "a\0", "ab", "aB", "b", "é", "\uffff", "😀"]
PRICES = "-12.5 -1.10 -1.1 0 -0.00 1E-7 0.05 1 1.00 9.99 10 1E+2"
POOLS = {
    "id": range(-5, 700),
    "stock": [-(2**63) + 1, -3, 0, 1, 2, 7, 2**63 - 1],
    "weight": [-math.inf, -1.5, -0.0, 0.0, 0.25, 3.0, math.inf],
    "price": [*map(Decimal, PRICES.split())],
    "name": TEXTS,
    "day": [date(1, 1, 1), date(1999, 12, 31), date(2000, 1, 2), date(2000, 2, 1)],
    "is_live": [False, True],
    "brand": range(4),
    "brand__name": TEXTS,
    "attrs__size": [-1, 2, 2.5],
}
SYMBOLS = {"exact": "=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}
INDEXES = [
    *((kind, it.replace("__", ".")) for it in POOLS for kind in ("by", "by_range")),
    ("by", "brand", "is_live"),
    ("by", "name", "stock"),
    ("by_prefix", "name"),
    ("get", 1),
]


def in_sql(value):
    if isinstance(value, str | date):
        return str(value).encode()
    return float(value) if isinstance(value, Decimal) else value


def random_item(rng, key, brands):
    def pick(name):
        return rng.choice([*POOLS[name], None])

    attrs = rng.choice([None, {}, {"size": pick("attrs__size")}, {"size": pick("attrs__size")}])
    names = "stock", "weight", "price", "name", "day", "is_live"
    return Item(key, *map(pick, names), rng.choice([*brands, None]), attrs)


def random_condition(rng):
    """As a keyword, and as SQL with its parameters."""
    path = rng.choice(list(POOLS))
    operator = rng.choice([*SYMBOLS, "exact", "in", "isnull", "startswith"])
    value = rng.choice(POOLS[path])
    if path == "stock" and rng.random() < 0.3:
        value = rng.choice([0.5, -2.5, 2.0, 1e30, -1e30])
    if operator == "in":
        values = rng.choices(POOLS[path], k=rng.randrange(4))
        return {f"{path}__in": values}, f"{path} IN ({', '.join('?' * len(values))})", values
    if operator == "startswith" and isinstance(value, str):
        test = f"CASE WHEN {path} IS NOT NULL THEN hex({path}) LIKE hex(?) || '%' END"
        return {f"{path}__startswith": value}, test, [value]
    if operator not in SYMBOLS:
        is_null = rng.random() < 0.5
        return {f"{path}__isnull": is_null}, f"({path} IS NULL) = {is_null}", []
    return {f"{path}__{operator}": value}, f"{path} {SYMBOLS[operator]} ?", [value]


def random_query(rng, table):
    query, wheres, parameters = table.where(), ["true"], []
    for _ in range(rng.randrange(3)):
        parts = {}
        for _ in range(rng.randint(1, 2)):
            keyword, *sql = random_condition(rng)
            parts[next(iter(keyword))] = keyword, *sql
        is_negated = rng.random() < 0.3
        conditions = {name: keyword[name] for name, (keyword, _, _) in parts.items()}
        query = query.exclude(**conditions) if is_negated else query.where(**conditions)
        wheres.append(f"{'NOT' * is_negated} ({' AND '.join(it[1] for it in parts.values())})")
        parameters += [in_sql(value) for it in parts.values() for value in it[2]]
    return query, " AND ".join(wheres), parameters


@pytest.mark.parametrize("seed", range(4))
def test_queries_agree_with_sqlite(seed):
    rng = random.Random(seed)
    brands = [Brand(key, rng.choice([*TEXTS, None])) for key in POOLS["brand"]]
    items = {key: random_item(rng, key, brands) for key in range(600)}
    with corrie.Producer(store := f"memory://queries{seed}", Item) as producer:
        producer.publish(items.values())
        consumer = corrie.Consumer(store, follow=False)
        for indexes in ([], rng.sample(INDEXES, 8), INDEXES):
            for kind, *arguments in indexes:
                getattr(consumer.state[Item], kind)(*arguments)
            with producer.update() as update:
                for key in rng.sample(range(700), 20):
                    items[key] = random_item(rng, key, brands)
                    update.put(items[key])
                for key in rng.sample(sorted(items), 10):
                    update.delete(Item, items.pop(key).id)
            compare_with_sqlite(rng, consumer.refresh()[Item], items.values())


def compare_with_sqlite(rng, table, items):
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE item ({', '.join(POOLS)})")
    for it in items:
        brand = (it.brand.id, it.brand.name) if it.brand else (None, None)
        row = [*list(vars(it).values())[:7], *brand, (it.attrs or {}).get("size")]
        database.execute(f"INSERT INTO item VALUES ({', '.join('?' * 10)})", [*map(in_sql, row)])
    for _ in range(60):
        query, where, parameters = random_query(rng, table)
        orders = [rng.choice(["", "-"]) + it for it in [*rng.sample(list(POOLS), 2), "id"]]
        order = ", ".join(f"{it.lstrip('-')} {'DESC' * (it[0] == '-')} NULLS LAST" for it in orders)
        rows = database.execute(f"SELECT id FROM item WHERE {where} ORDER BY {order}", parameters)
        expected = [key for (key,) in rows]
        start, stop = rng.choice([(0, 1), (0, 5), (3, 20), (0, None), (100, 400)])
        ordered = query.order_by(*orders)[start:stop]
        assert [it.id for it in ordered] == expected[start:stop], ordered.explain()
        first = [it.id for it in query[start:stop]]
        assert query.count() == len(expected), query.explain()
        found = [it.id for it in query]
        assert sorted(found) == sorted(expected) and first == found[start:stop]
    database.close()


@dataclass(frozen=True)
class Actor:
    name: str | None
    age: int
    notes: dict[str, Any] = field(default_factory=dict)


@corrie.record(key="id")
@dataclass
class Film:
    id: int
    cast: list[Actor] | None
    tags: set[str] = field(default_factory=set)
    scores: dict[str, int] = field(default_factory=dict)
    extra: Any = None
    rating: int | str | None = None


FILMS = [
    Film(
        1,
        [Actor("Ann", 30, {"lead": True}), Actor("Bo", 60)],
        {"x", "y"},
        {"a": 1},
        {"k": [1, 5]},
        5,
    ),
    Film(
        2, [Actor("Ann", 60), Actor(None, 9, {"lead": True})], {"y"}, {"b": 9}, {"k": "5"}, "good"
    ),
    Film(3, [], extra={"k": []}),
    Film(4, None),
]


def ids(query):
    return [it.id for it in query]


@pytest.mark.parametrize("has_indexes", [False, True])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        ("where(cast__name='Ann', cast__age__gt=50)", [2]),
        ("where(cast__name='Ann', cast__age=60)", [2]),
        ("where(cast__name='Ann').where(cast__age=60)", [1, 2]),
        ("where(cast__name='Ann', cast__notes__lead=True)", [1]),
        ("where(cast__age__gte=0)", [1, 2]),
        ("exclude(cast__name='Bo')", [2, 3, 4]),
        ("where(cast__isnull=True)", [4]),
        ("where(cast=None)", [4]),
        ("where(cast__isnull=False)", [1, 2, 3]),
        ("where(cast__name__isnull=True)", [2]),
        ("where(tags__in=['x', 'y'], scores__value__gt=5)", [2]),
        ("where(scores='a')", [1]),
        ("where(extra__k=5)", [1]),
        ("where(extra__k__gt=0)", [1]),
        ("where(extra__k__startswith='5')", [2]),
        ("where(extra__k__isnull=False)", [1, 2, 3]),
        ("exclude(extra__k=5)", [2, 3]),
        ("where(rating__lt=9)", [1]),
        ("where(rating__in=[5.0, 'good', None])", [1, 2]),
    ],
)
def test_paths_go_through_collections_json_and_unions(make, expected, has_indexes):
    films = state_of(FILMS)[Film]
    if has_indexes:
        films.by("cast.name", "cast.age"), films.by_range("cast.age"), films.by("tags")
        films.by("extra.k"), films.by_range("extra.k"), films.by_range("rating")
    assert sorted(ids(eval(f"films.{make}"))) == expected


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


@corrie.record(key="id")
@dataclass
class Thing:
    id: int
    size: Size
    token: UUID
    at: datetime
    ratio: corrie.Float32
    raw: bytes


def test_values_compare_as_they_do_in_python():
    noon = datetime(2026, 1, 1, 12, tzinfo=UTC)
    east = timezone(timedelta(hours=5))
    things = state_of(
        [
            Thing(1, Size.SMALL, UUID(int=2**128 - 1), noon.astimezone(east), 0.1, b"\0"),
            Thing(2, Size.LARGE, UUID(int=1), noon + timedelta(hours=1), math.nan, b""),
            Thing(3, Size.LARGE, UUID(int=2**63 + 1), noon - timedelta(1), -1, b"\0\0"),
        ]
    )[Thing]
    assert ids(things.where(size=Size.SMALL, at=noon, ratio=0.1, raw=b"\0")) == [1]
    assert ids(things.where(token__gt=UUID(int=1)).order_by("token")) == [3, 1]
    assert ids(things.order_by("-at")) == [2, 1, 3]
    assert ids(things.order_by("ratio")) == [3, 1, 2]
    assert ids(things.order_by("-ratio")) == [1, 3, 2]
    assert ids(things.order_by("-raw")) == [3, 1, 2]
    assert ids(things.where(ratio__lt=Decimal(5)).order_by("id")) == [1, 3]
    assert things.where(ratio=math.nan).count() == things.where(id=1.5).count() == 0


@pytest.fixture
def numbers():
    rows = pa.table(
        {"id": range(5000), "tens": [it // 10 for it in range(5000)], "k": ["a"] * 5000}
    )
    return state_of(rows, type="N", key="id")["N"]


def test_a_query_is_a_sequence(numbers):
    query = numbers.where(id__lt=30).order_by("-id")
    assert (len(query), query.count(), query[2:5].count(), query[28:99].count()) == (30, 30, 3, 2)
    assert (query.first().id, query[3].id, query[-1].id) == (29, 26, 0)
    assert ids(query[2:10][1:3]) == [26, 25] and ids(query[-2:]) == [1, 0]
    assert query[:2] == [numbers[29], numbers[28]] and numbers[5] in query
    assert not query[5:5] and query[40:].first() is None
    assert pa.table(query[:2]) == numbers.take([29, 28])
    assert query[:1].to_arrow(["tens"]).to_pylist() == [{"tens": 2}]
    assert json.loads(corrie.to_json(query[0])) == {"id": 29, "tens": 2, "k": "a"}
    with pytest.raises(IndexError):
        query[30]


@pytest.mark.parametrize("has_index", [False, True])
def test_a_loop_tests_records_only_as_far_as_it_goes_and_each_once(has_index):
    @corrie.record(key="id")
    @dataclass
    class Row:
        id: int
        extra: dict[str, Any]

    table = state_of([Row(it, {"odd": it % 2}) for it in range(6000)])[Row]
    if has_index:
        table.by_range("id")

    def python_calls(read):
        """A condition on JSON costs a few for each record that it tests."""
        query, events = table.where(id__gte=0, extra__odd=1), []
        sys.setprofile(lambda _, event, __: events.append(event))
        try:
            assert read(query)
        finally:
            sys.setprofile(None)
        return events.count("call")

    at_once = python_calls(lambda query: len(query) == 3000)
    assert python_calls(lambda query: next(iter(query)).id == 1) < at_once / 10
    assert python_calls(lambda query: len(list(iter(query))) == 3000) < at_once * 1.05


def test_the_best_index_that_exists_is_used_and_none_is_built(numbers):
    def plan():
        query = numbers.where(k="a", tens=7, id__gte=72).order_by("-id")[:3]
        assert ids(query) == [79, 78, 77]
        return query.explain().splitlines()

    assert (
        plan()
        == plan()
        == [
            "scan all 5,000 records of N",
            "test where(k='a', tens=7, id__gte=72)",
            "sort by -id",
            "take [:3]",
        ]
    )
    numbers.by("k")
    assert plan()[0] == "look up by(k): at most 5,000 of 5,000 records of N"
    numbers.by_range("id")
    assert plan()[0] == "try by_range(id) in order, until 3 pass; failing that:"
    numbers.by("tens", "k")
    assert plan()[0] == "look up by(tens, k): at most 10 of 5,000 records of N"


def test_the_key_serves_as_an_index_once_it_has_been_used(numbers):
    query = numbers.where(id__in=[4, 4, -1])
    assert query.explain().startswith("scan") and 4 in numbers
    assert query.explain().startswith("look up the key (id): at most 1 ") and ids(query) == [4]


def test_an_index_that_is_built_while_a_query_is_read_does_not_change_its_order():
    rows = pa.table({"id": range(2000), "down": range(2000, 0, -1)})
    table = state_of(rows, type="N", key="id")["N"]
    query = table.where(down__gt=0)
    page, found = ids(query[:1000]), []
    assert query
    for record in query:
        table.by_range("down")
        found.append(record.id)
    assert sorted(found) == list(range(2000)) and page + ids(query[1000:]) == found


@pytest.mark.parametrize("kind", ["by", "by_range"])
def test_several_values_give_the_same_however_far_an_index_is_read(numbers, kind):
    getattr(numbers, kind)("tens")
    query = numbers.where(tens__in=range(0, 500, 5)).exclude(id__lt=2500)
    heads, everything = {it: ids(query[:it]) for it in (1, 10, 11, 300)}, ids(query)
    assert sorted(everything) == [it for it in range(2500, 5000) if it // 10 % 5 == 0]
    assert heads == {it: everything[:it] for it in heads}


@pytest.mark.parametrize("missing", [math.nan, Decimal("sNaN")])
def test_a_missing_value_equals_nothing(numbers, missing):
    assert ids(numbers.where(id__in=[missing, 7])) == [7]
    assert not numbers.where(id=missing) and not numbers.where(id__gt=missing)


def test_an_index_finds_the_same_however_far_it_is_read(numbers):
    for find in (lambda: numbers.by("k")["a"], lambda: numbers.by_prefix("k")["A"]):
        everything = ids(find())
        assert sorted(everything) == list(range(5000))
        assert ids(find()[60:70]) == everything[60:70] and ids(find()[::-1]) == everything[::-1]
        assert [find()[it].id for it in (64, 4999, -2)] == [everything[it] for it in (64, -1, -2)]
        with pytest.raises(IndexError, match="outside a list of 5000"):
            find()[5000]


def test_a_query_of_a_live_table_stays_with_its_state():
    with corrie.Producer("memory://live-query", Brand) as producer:
        producer.publish([Brand(1, "old")])
        with corrie.Consumer("memory://live-query", follow=False) as consumer:
            brands = consumer.table(Brand)
            before = brands.where(id=Brand(1, None))
            producer.publish([Brand(1, "new")])
            consumer.refresh()
            assert (before.first().name, brands.order_by("id").first().name) == ("old", "new")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        ("where(cats__name='x')", corrie.FieldError, "no stored field 'cats'; did you mean 'cast'"),
        ("where(id='7')", corrie.UsageError, "Film.id is int, so it cannot be compared with '7'"),
        ("where(extra={'k': 5})", corrie.UsageError, "extra compares single values"),
        ("exclude(extra__k=[1, 5])", corrie.UsageError, "compares single values"),
        ("where(id__in=[[1, 2]])", corrie.UsageError, "compares single values"),
        ("where(id__in=7)", corrie.UsageError, "id__in= takes a list of values"),
        ("where(id__gt=None)", corrie.UsageError, "find nulls with id__isnull=True"),
        ("where(id__isnull=1)", corrie.UsageError, "takes True or False"),
        ("where(id__startswith='1')", corrie.UsageError, "Film.id is not text"),
        ("where(extra__k__contains=1)", corrie.UsageError, "there is no __contains"),
        ("order_by('cast__age')", corrie.UsageError, "many values in a record"),
        ("order_by(['id'])", corrie.UsageError, "order_by takes paths"),
        ("order_by('id')[:1].where(id=1)", corrie.UsageError, "cannot follow a slice"),
        ("order_by('id')[::2]", corrie.UsageError, "no step"),
    ],
)
def test_a_mistake_is_named_at_the_call(make, error, message):
    with pytest.raises(error, match=message):
        eval(f"films.{make}", {"films": state_of(FILMS)[Film]})
