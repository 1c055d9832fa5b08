"""A process takes another's word for what is current only while that word is as good as its own."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import corrie
from corrie.consumer.loaders.shared import host_lease
from corrie.store.backends.memory import MemoryStore
from tests.engine.films import Film
from tests.sharing.host import eventually


def wait_for_a_poller(host):
    eventually(lambda: host.files("poller*"))


def test_a_worker_that_polls_seldom_does_not_slow_one_that_polls_often(host):
    with host.consumer(poll=600) as seldom:
        seldom.wait_for(host.retitle("One"), 60)
        wait_for_a_poller(host)
        with host.consumer(poll=0.02) as eager:
            assert eager.wait_for(host.retitle("New"), 60)[Film][0].title == "New"


def test_a_poller_that_lives_but_no_longer_polls_is_not_relied_on(host, monkeypatch):
    monkeypatch.setattr(host_lease, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(host_lease, "EXPIRY_SECONDS", 0.3)
    executor = ThreadPoolExecutor(1)
    with host.consumer(executor=executor):
        wait_for_a_poller(host)
        executor.shutdown()
        with host.consumer() as other:
            assert other.wait_for(host.retitle("New"), 60)[Film][0].title == "New"


def test_two_stores_that_go_by_one_url_never_serve_each_others_data(tmp_path):
    """So it is when the environment names the endpoint or the account."""
    with ExitStack() as stack:
        sides = {}
        for name in ("Live", "Staging"):
            store = MemoryStore("memory://films")
            producer = stack.enter_context(corrie.Producer(store, Film))
            producer.publish([Film(0, name)])
            consumer = stack.enter_context(corrie.Consumer(store, shared=True, cache_dir=tmp_path))
            sides[name] = producer, consumer
            eventually(lambda: list(tmp_path.glob("*/poller*")))
        for year in range(1990, 1994):
            for name, (producer, consumer) in sides.items():
                version = producer.publish([Film(0, name, year)])
                assert consumer.wait_for(version, 5, exact=True)[Film][0] == Film(0, name, year)
                assert [each.state[Film][0].title for _, each in sides.values()] == list(sides)


@pytest.mark.parametrize("version", [None, 7])
def test_a_copy_of_an_earlier_chain_without_an_id_is_not_served(tmp_path, version):
    store = tmp_path / "store"
    for title in ("Before", "Afresh"):
        with corrie.Producer(store, Film, minter=lambda _: 7) as producer:
            producer.publish([Film(0, title)])
        (store / "announced.version").write_text("7\n")  # As Java writes it.
        with corrie.Consumer(
            store, shared=True, cache_dir=tmp_path / "cache", version=version
        ) as c:
            assert c.state[Film][0].title == title
        shutil.rmtree(store)


@pytest.mark.parametrize("shared", [False, True])
def test_a_cache_dir_that_is_the_store_or_no_path_is_refused(host, shared):
    before = sorted(host.store.iterdir())
    for wrong in (host.store, f"{host.store}/../store/", 3, b"cache", "", "s3://bucket/cache"):
        with pytest.raises(corrie.CorrieError, match="cache_dir="):
            corrie.Consumer(host.store, shared=shared, cache_dir=wrong)
    assert sorted(host.store.iterdir()) == before
