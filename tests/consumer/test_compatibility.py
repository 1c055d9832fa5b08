"""A consumer does not take a version that its classes cannot read."""

import asyncio
import pickle
import shutil
from dataclasses import make_dataclass

import pytest

import corrie
from corrie import Consumer, Producer, SchemaError
from corrie.consumer import events
from tests.sharing.host import eventually


def product(key="id", name="Product", **fields):
    return corrie.record(make_dataclass(name, [("id", int), *fields.items()]), key=key)


Product, Renamed = product(stock=int), product(in_stock=int)


def publish(store, cls, value, **settings):
    with Producer(store, cls, **settings) as producer:
        return producer.publish([cls(1, value)])


@pytest.fixture
def store(tmp_path):
    publish(tmp_path / "store", Product, 5)
    return tmp_path / "store"


@pytest.fixture(params=["private", "cached", "shared", "filtered"])
def settings(request, tmp_path):
    return {
        "private": {},
        "cached": {"cache_dir": tmp_path / "cache"},
        "shared": {"cache_dir": tmp_path / "cache", "shared": True},
        "filtered": {"exclude": ["Other"]},
    }[request.param] | {"poll": 0.01}


def test_it_keeps_the_last_version_that_fits_until_another_does(store, settings):
    with Consumer(store, **settings) as consumer:
        products, held, fetched = consumer.table(Product), consumer.version, []
        consumer.add_listener(lambda it: isinstance(it, events.BlobFetched) and fetched.append(it))
        for value in (6, 7):
            count, version = len(fetched), publish(store, Renamed, value)
            eventually(lambda: consumer.status().announced == version)  # noqa: B023
            with pytest.raises(SchemaError, match=r"Product\.stock"):
                consumer.refresh()
        assert len(fetched) == count
        status = consumer.status()
        assert (status.condition, status.version, status.stale) == ("failing", held, True)
        assert "Product.stock" in status.error and products[1].stock == 5
        consumer.wait_for(publish(store, Product, 8), 60)
        assert (consumer.status().condition, products[1].stock) == ("current", 8)


def test_a_held_process_holds_no_other_back(store, tmp_path):
    settings = {"shared": True, "cache_dir": tmp_path / "cache", "poll": 0.01}
    with Consumer(store, **settings) as old, Consumer(store, **settings) as new:
        products = old.table(Product)
        for value in range(6, 10):
            assert new.wait_for(publish(store, Renamed, value), 60)[Renamed][1].in_stock == value
        eventually(lambda: old.status().condition == "failing")
        assert products[1].stock == 5
        version = publish(store, Product, 10)
        assert [it.wait_for(version, 60)[Product][1].stock for it in (old, new)] == [10, 10]


def test_a_store_that_is_published_afresh_with_the_same_version(tmp_path, settings):
    store, first = tmp_path / "store", {"minter": lambda last: (last or 0) + 1}
    publish(store, Product, 5, **first)
    with Consumer(store, follow=False, **settings) as consumer:
        products = consumer.table(Product)
        shutil.rmtree(store)
        publish(store, Renamed, 6, **first)
        for _ in range(2):
            with pytest.raises(SchemaError):
                consumer.refresh()
        publish(store, Product, 7, **first)
        consumer.refresh()
        assert products[1].stock == 7


@pytest.mark.parametrize(
    ("settings", "table", "cls", "message"),
    [
        ({"indexes": {"Product": ["stock"]}}, None, Renamed, "stock"),
        ({"indexes": {Product: []}}, None, Renamed, "stock"),
        ({}, Product, product("stock", stock=int), r"key \(id\)"),
        ({}, "Product", product(None, stock=int), "no longer has its key"),
        ({}, "Product", product(name="Other", stock=int), "no type 'Product'"),
    ],
)
def test_indexes_keys_and_whole_types_count_too(store, settings, table, cls, message):
    with Consumer(store, follow=False, **settings) as consumer:
        if table:
            consumer.table(table)
        publish(store, cls, 6, drop=["Product"] if cls.__name__ == "Other" else [])
        with pytest.raises(SchemaError, match=message):
            consumer.refresh()
        assert consumer.status().condition == "failing"


def test_a_change_that_the_classes_can_read_is_taken(store):
    with Consumer(store, follow=False) as consumer:
        lenient, plain = consumer.table(product(stock=int | None)), consumer.table("Product")
        assert consumer.state[Product][1].stock == 5  # A fixed table asks nothing of later states.
        publish(store, Renamed, 6)
        consumer.refresh()
        assert (lenient[1].stock, plain[1].in_stock) == (None, 6)


def test_a_table_from_before_the_first_load_that_does_not_fit_shows_in_the_status(tmp_path):
    with Consumer(tmp_path, wait=False, poll=0.01) as consumer:
        consumer.table(Product)
        consumer.wait_for(publish(tmp_path, Renamed, 5), 60)
        assert "Product.stock" in consumer.status().error
        consumer.wait_for(publish(tmp_path, Product, 5), 60)
        assert consumer.status().condition == "current"


def test_a_pickled_state_is_never_that_of_another_chain(tmp_path):
    pickles = []
    for value in (5, 6):
        shutil.rmtree(tmp_path / "store", ignore_errors=True)
        publish(tmp_path / "store", Product, value, minter=lambda last: 1)
        pickles.append(pickle.dumps(Consumer(tmp_path / "store", follow=False).state))
        assert pickle.loads(pickles[-1])[Product][1].stock == value
    with pytest.raises(corrie.VersionError, match="published afresh"):
        pickle.loads(pickles[0])


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, KeyboardInterrupt])
def test_a_subscriber_or_listener_is_called_again_whatever_it_raised(store, caplog, error):
    seen = []

    def subscriber(old, new):
        seen.append(new.version)
        raise error

    def listener(event):
        raise error

    with Consumer(store, poll=0.01) as consumer:
        consumer.subscribe(subscriber)
        consumer.add_listener(listener)
        for value in (6, 7):
            version = publish(store, Product, value)
            eventually(lambda: version in seen)  # noqa: B023
    assert "the subscriber" in caplog.text and "the listener" in caplog.text


@pytest.mark.parametrize("method", ["by", "by_range"])
@pytest.mark.parametrize("model", ["Product", product(stock=int | None)], ids=["name", "class"])
def test_an_index_of_a_live_table_holds_it_back(store, model, method):
    with Consumer(store, follow=False) as consumer:
        by_stock = getattr(consumer.table(model), method)("stock")
        publish(store, Renamed, 6)
        with pytest.raises(SchemaError, match="stock"):
            consumer.refresh()
        assert consumer.status().condition == "failing"
        assert [it.id for it in by_stock[5 if method == "by" else slice(5, 6)]] == [1]
        assert consumer.refresh(publish(store, Product, 7))["Product"][1].stock == 7


def test_a_key_that_the_class_spells_in_another_way_holds_it_back_too(tmp_path):
    publish(tmp_path, product(key="sku.value", sku=str), "a")
    with Consumer(tmp_path, follow=False) as consumer:
        products = consumer.table(product(key="sku", sku=str))
        publish(tmp_path, product(sku=str), "a")
        with pytest.raises(SchemaError, match="key"):
            consumer.refresh()
        assert products["a"].id == 1
