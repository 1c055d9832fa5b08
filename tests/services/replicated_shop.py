"""The small shop whose recovery several of the replicator's tests check."""

import shutil

import corrie
from corrie.replication import Replicator
from tests.services.replicating import assert_replicated

TABLES = ["product", "brand"]
PRODUCTS = 1_000


def following(store):
    return corrie.Consumer(store, wait=False, timeout=600)


def fill(database):
    database.execute(f"""
        CREATE TABLE brand (id int PRIMARY KEY, name text);
        CREATE TABLE product (id int PRIMARY KEY, name text, stock int);
        CREATE TABLE visit (page text);
        INSERT INTO brand VALUES (1, 'Acme');
        INSERT INTO product SELECT n, concat('product ', n), 0 FROM {database.numbers(1, PRODUCTS)}
    """)
    return database


def write_elsewhere(database, rows=20_000):
    database.execute(f"INSERT INTO visit SELECT 'home' FROM {database.numbers(1, rows)}")


def restock(shop, key, stock=1):
    shop.execute("UPDATE product SET stock = %s WHERE id = %s", [stock, key])


def replicate_once(shop, store, consumer):
    with Replicator(shop.url, store, TABLES):
        return assert_replicated(shop, consumer, TABLES)


def assert_goes_on(shop, consumer):
    for stock in (101, 102):
        restock(shop, PRODUCTS, stock)
        assert assert_replicated(shop, consumer, TABLES)["product"][PRODUCTS].stock == stock


def assert_recovers(shop, store, consumer, before, changed):
    """`changed` products differ from the state `before`. No version may touch any other record."""
    assert_replicated(shop, consumer, TABLES)
    added = removed = 0
    for entry in corrie.log(store):
        if entry.version > before.version:
            assert not entry.schema_changed
            assert entry.changes.get("brand", (0, 0)) == (0, 0)
            more, fewer = entry.changes.get("product", (0, 0))
            added, removed = added + more, removed + fewer
    assert (added, removed) == (changed, changed)
    assert consumer.metrics().consecutive_failures == 0
    assert_goes_on(shop, consumer)
    assert len(shop.made()) == shop.things_made


def copy_cold(server, mode="fast"):
    """In PostgreSQL this copies the slot too, unlike pg_basebackup."""
    server.shut_down(mode)
    server.run("cp", "-a", "data", "backup")
    server.start()


def restore(server):
    server.shut_down("immediate")
    shutil.rmtree(server.folder / "data")
    (server.folder / "backup").rename(server.folder / "data")
    server.start()
