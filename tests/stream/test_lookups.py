from dataclasses import dataclass, make_dataclass
from datetime import date
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

import corrie
from corrie.stream import Rollup
from corrie.testing import state_of


@corrie.record(key="code")
@dataclass(frozen=True)
class Brand:
    code: str
    country: str


@corrie.record(key="id")
@dataclass(frozen=True)
class Product:
    id: int
    brand: Brand
    brand_code: str
    price: Decimal
    tags: list[str]


@corrie.record(key=("shop", "day"))
@dataclass(frozen=True)
class Opening:
    shop: UUID
    day: date
    hours: int


ACME, ZED = Brand("acme", "FR"), Brand("007", "JP")
PRODUCTS = [
    Product(1, ACME, "acme", Decimal("1234567890123456.78"), ["new"]),
    Product(2, ZED, "007", Decimal("0.10"), []),
]
STATE = state_of(PRODUCTS, [ACME, ZED], [Opening(UUID(int=1), date(2024, 3, 1), 8)])
TABLES = {name: STATE[name] for name in ("Product", "Brand", "Opening")}


def by(expression, **settings):
    return Rollup("R", by="k", fields={"k": expression}, measures={"n": "count()"}, **settings)


def counts(place):
    return {row["k"]: row["n"] for row in place.published("R")}


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
@pytest.mark.parametrize(
    ("expression", "wanted", "missed"),
    [
        ("lookup('Product', id).brand_code", {"acme": 2, "007": 1, "?": 2}, 1),
        ("lookup('Product', str(id + 1)).brand.country", {"JP": 2, "?": 3}, 2),
        ("lookup('Product', id).tags[0]", {"new": 2, "?": 3}, 1),
        (
            "lookup('Brand', lookup('Product', id).brand_code).country",
            {"FR": 2, "JP": 1, "?": 2},
            1,
        ),
        ("str(lookup('Product', id) is None)", {"false": 3, "true": 2}, 1),
    ],
)
def test_a_lookup_reads_the_record_and_a_miss_is_null_and_counted(
    place, form, expression, wanted, missed
):
    events = form([{"id": it} for it in (1, 1, 2, 99, None)])
    metrics = place.run(by(f"coalesce({expression}, '?')"), events, lookups=TABLES)
    assert (counts(place), metrics.missed) == (wanted, missed)


def test_revenue_by_brand_is_exact(place):
    rollup = Rollup(
        "R",
        by="brand",
        fields={
            "product": "lookup('Product', id)",
            "brand": "product.brand_code",
            "price": "product.price",
        },
        types={"price": "decimal"},
        measures={"revenue": "sum(price * quantity)"},
    )
    place.run(rollup, [{"id": it, "quantity": 3} for it in (1, 2, 3)], lookups=TABLES)
    assert place.published("R") == [
        {"brand": "007", "revenue": Decimal("0.3")},
        {"brand": "acme", "revenue": 3 * PRODUCTS[0].price},
    ]
    assert place.reasons() == ["R: lookup('Product', id).brand_code is missing or null"]


def test_a_key_may_have_several_parts_of_any_type(place):
    events = [
        {"shop": UUID(int=1), "day": date(2024, 3, 1)},
        {"shop": str(UUID(int=1)), "day": "2024-03-01"},
        {"shop": "no UUID", "day": "2024-03-01"},
        {"day": "2024-03-01"},
    ]
    metrics = place.run(
        by("coalesce(lookup('Opening', shop, day).hours, 0)"), events, lookups=TABLES
    )
    assert (counts(place), metrics.missed) == ({8: 2, 0: 2}, 1)


def test_a_live_table_is_followed_as_long_as_it_has_the_fields(place, caplog):
    store = place.folder / "products"
    with corrie.Producer(store) as producer:
        producer.publish([{"id": 1, "brand": "old"}], type="Product", key="id")
    with corrie.Consumer(store, follow=False) as consumer:
        tables = {"Item": consumer.table("Product")}
        with place.open(by("lookup('Item', id).brand"), lookups=tables) as pipeline:
            for product in ({"brand": "old"}, {"brand": "new"}, {"maker": "gone"}):
                model = make_dataclass("Product", [("id", int), (*product, str)])
                with corrie.Producer(store) as producer:
                    producer.publish([corrie.record(key="id")(model)(1, **product)], alter=True)
                consumer.refresh()
                pipeline.add({"id": 1})
                pipeline.flush()
    assert counts(place) == {"old": 1, "new": 2}
    assert "keep to an older version, as Product has no field 'brand'" in caplog.text


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("lookup('Item', id).x", r"lookups: there is no table for lookup\('Item'\)"),
        ("lookup('Product', id).prize", "has no field 'prize'.*price"),
        ("lookup('Product', id).brand.county", "did you mean country"),
        ("lookup('Product', id).price.cents", "cannot read cents inside"),
        ("lookup('Opening', id).hours", r"has the key \(shop, day\), but lookup\(\) gives it 1"),
        ("lookup(Product, id).price", "takes a table's name in quotes"),
    ],
)
def test_a_mistake_is_found_before_any_event(place, expression, words):
    with pytest.raises(corrie.UsageError, match=words):
        place.open(by(expression), lookups=TABLES)
    assert not place.database.exists()
