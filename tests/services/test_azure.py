import traceback
from datetime import UTC, datetime, timedelta

import pytest
from azure.storage import blob

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from corrie.store.backends import azure
from corrie.testing.helpers import Item, put, put_item
from tests.services.servers import Azurite, new_name
from tests.services.suites import ServerStore
from tests.store.relay import Relay

SERVER = Azurite


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(azure, "BLOCK_BYTES", 1 << 20)
    monkeypatch.setattr(azure, "PAGE_BLOBS", 10)


class TestStore(ServerStore):
    denial = "Authorization|Authentication"


@pytest.mark.parametrize("size_bytes", [900_000, 1_100_000], ids=["one block", "two blocks"])
def test_a_slow_upload_that_makes_progress_outlasts_the_timeout(server, size_bytes):
    with (
        Relay(server.port) as relay,
        open_store(server.url(new_name(), "timeout=2", relay.port)) as store,
    ):
        relay.upward_bytes_per_second = 300_000
        put(store, "snapshot-1", bytes(size_bytes))
        assert store.size("snapshot-1") == size_bytes


def test_a_connection_string_names_the_account(server, monkeypatch):
    with pytest.raises(corrie.UsageError, match="names no storage account"):
        Consumer("az://container/a")
    text = f"AccountName=dummy;AccountKey={server.KEY};BlobEndpoint={server.endpoint()}"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", text)
    with Producer("az://container/a", Item) as producer:
        assert put_item(producer, 1) == Consumer(server.url("a"), follow=False).version
    for side in (Producer, Consumer):
        with pytest.raises(corrie.StoreError, match="ContainerNotFound"):
            side("az://misspelt/a")


def test_a_signature_gives_access_and_shows_in_no_error(server, monkeypatch):
    name, expiry = new_name(), datetime.now(UTC) + timedelta(hours=1)
    token = blob.generate_container_sas(
        "dummy", "container", server.KEY, permission="r", expiry=expiry
    )
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", token)
    with Producer(server.url(name), Item) as producer, Relay(server.port) as relay:
        version = put_item(producer, 1)
        url = f"az://container/{name}?endpoint={server.endpoint(relay.port)}"
        consumer = Consumer(url, follow=False)
    assert consumer.version == version
    with pytest.raises(corrie.StoreError) as caught:
        consumer.refresh()
    signature = token.partition("sig=")[2][:8]
    assert signature not in "".join(traceback.format_exception(caught.value))
