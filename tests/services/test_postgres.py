import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import corrie
from corrie.store import open_store
from corrie.testing.helpers import Item, eventually, put, put_item
from tests.services.servers import PASSWORD, Absent, Postgres, Server, new_name, program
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


class Pooler(Server):
    def __init__(self, postgres, settings):
        self._postgres, self._settings = postgres, settings

    def set_up(self):
        (self.folder / "users").write_text(f'"dummy" "{PASSWORD}"\n')
        lines = [
            "[databases]",
            f"postgres = host=127.0.0.1 port={self._postgres.port}",
            "[pgbouncer]",
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =",
            "auth_type = scram-sha-256\nauth_file = users\nserver_reset_query =",
            *self._settings,
        ]
        (self.folder / "pooler.ini").write_text("\n".join(lines) + "\n")
        if os.geteuid() == 0:  # It refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.folder, self.user)

    def commands(self):
        yield [program("pgbouncer"), "pooler.ini"]

    def greet(self):
        self.client().close()

    def client(self):
        return psycopg.connect(self._postgres.database_url(port=self.port))


@pytest.mark.parametrize(
    "settings",
    [
        ["pool_mode = session"],
        ["pool_mode = transaction"],
        ["pool_mode = transaction", "server_round_robin = 1"],
    ],
    ids=["session", "transaction", "transaction, in turn"],
)
def test_no_listen_stays_on_a_poolers_connections(server, settings, caplog):
    try:
        program("pgbouncer")
    except Absent as error:
        pytest.skip(str(error))
    caplog.set_level(logging.INFO, "corrie.store")
    is_pushed = settings == ["pool_mode = session"]

    def channels():
        """Open transactions take each of the pooler's connections."""
        clients = [pooler.client() for _ in range(8)]
        found = [it.execute("SELECT pg_listening_channels()").fetchall() for it in clients]
        for client in clients:
            client.close()
        return [row for rows in found for row in rows]

    name = new_name()
    with Pooler(server, settings) as pooler, corrie.Producer(server.url(name), Item) as producer:
        put_item(producer, 1)
        url = server.url(name, port=pooler.port)
        with corrie.Consumer(url, poll=3600 if is_pushed else 0.05) as consumer:
            eventually(
                lambda: is_pushed or "no announcements come through the pooler" in caplog.text
            )
            for item_id in (2, 3):
                put_item(producer, item_id)
                eventually(lambda: consumer.version == producer.version)
        assert channels() == []
