from concurrent.futures import ThreadPoolExecutor

import pytest

import corrie
from corrie.store import open_store
from corrie.testing.props import Item, put, put_item
from tests.services.servers import Postgres
from tests.services.suites import ConnectedAnnouncer, PushingStore

SERVER = Postgres


class TestStore(PushingStore):
    denial = "password authentication failed"

    @pytest.fixture
    def database(self, server, name):
        with server.client() as client:
            client.execute(f"CREATE DATABASE {name}")
        with server.client(name) as client:
            yield client

    def test_reading_makes_no_table_and_racing_writers_make_them_once(self, server, name, database):
        url = server.database_url(name)
        with pytest.raises(corrie.StoreError, match="nothing is published"):
            corrie.Consumer(f"{url}#a")
        assert database.execute("SELECT to_regclass('corrie_files')").fetchone() == (None,)

        def publish(dataset):
            with corrie.Producer(f"{url}#{dataset}", Item) as producer:
                return put_item(producer, 1)

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(publish, "abcd"))

    def test_the_rows_are_as_documented_and_no_chunk_is_left_over(self, server, name, database):
        with open_store(f"{server.database_url(name)}#a") as store:
            for blob in ("kept", "kept", "moved", "replaced", "deleted"):
                put(store, blob, bytes(3 << 20))
            store.move("moved", "replaced")
            store.move("absent", "kept")
            store.delete("deleted")
            with pytest.raises(ZeroDivisionError), store.create("failed") as stream:
                stream.write(bytes(3 << 20))
                raise ZeroDivisionError
            owners = "SELECT name, number FROM corrie_chunks LEFT JOIN corrie_files USING (id)"
            assert database.execute(f"{owners} ORDER BY 1, 2").fetchall() == [
                (blob, number) for blob in ("kept", "replaced") for number in (0, 1)
            ]
            database.execute("UPDATE corrie_files SET layout = 2")
            with pytest.raises(corrie.StoreError, match="has layout 2, which needs a newer corrie"):
                store.read("kept")

    def test_a_role_needs_rights_on_the_two_tables_alone(self, server, name, database):
        corrie.Producer(f"{server.database_url(name)}#a", Item).close()
        database.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'pw'")
        url = f"postgres://{name}:pw@127.0.0.1:{server.port}/{name}#a"
        with pytest.raises(corrie.StoreError, match="permission denied"):
            corrie.Consumer(url)
        database.execute(f"GRANT ALL ON corrie_files, corrie_chunks TO {name}")
        with corrie.Producer(url, Item) as producer:
            assert put_item(producer, 1) == corrie.Consumer(url, follow=False).version


class TestAnnouncer(ConnectedAnnouncer):
    denial = TestStore.denial
