"""A consumer's start, its life in the background, and its end."""

import asyncio
import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

import corrie
from corrie import Consumer
from corrie.store import MemoryStore
from tests.consumer.stores import Item, bump, eventually, put


def test_a_live_table_follows_and_a_fixed_one_does_not(link, producer):
    with Consumer(link, poll=0.005) as consumer:
        live, fixed = consumer.table(Item), consumer.state[Item]
        consumer.wait_for(put(producer, Item(1, "new")), timeout=60)
        assert (live[1].label, fixed[1].label) == ("new", "item 1 of edition 0")
    assert live[1].label == "new"


def test_a_push_needs_no_poll(link, start):
    channel = MemoryStore()
    producer = start(announcer=channel)
    with Consumer(link, poll=3600, announcer=channel) as consumer:
        (version,) = bump(producer, 1)
        eventually(lambda: consumer.version == version)


@pytest.mark.parametrize("timeout", [None, 1])
@pytest.mark.parametrize("follow", [True, False])
def test_a_misspelt_path_is_named_and_not_created(tmp_path, timeout, follow):
    with pytest.raises(corrie.StoreError, match=r"nothing is published in .*moveis"):
        Consumer(tmp_path / "moveis", timeout=timeout, follow=follow)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("follow", [True, False])
def test_it_waits_for_the_first_publish(link, start, follow):
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(Consumer, link, timeout=20, poll=0.005, follow=follow)
        eventually(lambda: len(link.calls) > 1)
        producer = start()
        with starting.result() as consumer:
            assert consumer.version == producer.version


def test_without_waiting_the_first_load_is_a_future(link, start):
    with Consumer(link, wait=False, poll=0.005) as consumer:
        live = consumer.table(Item)
        assert consumer.status().condition == "loading"
        for read in (lambda: consumer.state, lambda: len(live), lambda: live.get(1)):
            with pytest.raises(corrie.UsageError, match="loaded"):
                read()
        producer = start()
        assert consumer.loaded.result(60) == producer.version
        assert len(live) == 2000


def test_a_misspelt_include_fails_at_once_whatever_the_timeout(link, producer):
    with pytest.raises(corrie.SchemaError, match="Itme"):
        Consumer(link, include=["Itme"], timeout=3600)


def test_a_store_that_hangs_holds_up_neither_the_start_nor_status_nor_close(
    link, producer, monkeypatch
):
    monkeypatch.setattr("corrie.consumer.refresh.threads._JOIN_SECONDS", 0.05)
    monkeypatch.setattr("corrie.consumer.refresh.health._HEARTBEAT_WAIT_SECONDS", 0.05)
    consumer = Consumer(link, poll=0.005)
    link.answering.clear()
    with pytest.raises(TimeoutError, match="does not answer"):
        Consumer(link, timeout=0.05)
    assert consumer.status().condition == "unreachable"
    began = time.monotonic()
    consumer.close()
    assert time.monotonic() - began < 30


def test_failures_back_off_and_following_resumes(link, producer, caplog):
    times = []
    with Consumer(link, poll=0.005) as consumer:
        consumer.add_listener(lambda _: times.append(time.monotonic()))
        link.is_down = True
        eventually(lambda: len(times) >= 6)
        assert times[5] - times[4] >= 0.005 * 16
        link.is_down = False
        consumer.wait_for(bump(producer, 1)[0], timeout=60)
        assert consumer.status().consecutive_failures == 0
    assert caplog.text.count("the link is down") == 1


def test_a_following_consumer_refuses_to_be_moved_but_reads_any_version(link, producer):
    first = producer.version
    (second,) = bump(producer, 1)
    with Consumer(link) as consumer:
        with pytest.raises(corrie.UsageError, match="follow=False"):
            consumer.refresh(to=first)
        assert consumer.at(str(first))[Item][0].count == 0
        assert consumer.version == second


def test_a_consumer_at_a_version_has_no_thread(link, producer):
    first = producer.version
    bump(producer, 1)
    before = set(threading.enumerate())
    assert Consumer(link, version=first).state.version == first
    assert set(threading.enumerate()) <= before


def test_wait_for_says_why_the_version_did_not_come(link, producer):
    first = producer.version
    (second,) = bump(producer, 1)
    with Consumer(link, poll=0.005) as consumer:
        assert consumer.wait_for(first, timeout=0).version == second
        corrie.pin(link.store, first)
        assert consumer.wait_for(first, timeout=60, exact=True).version == first
        with pytest.raises(corrie.WaitTimeout, match=f"pinned to {first}"):
            consumer.wait_for(second, timeout=0.01)


def test_close_ends_a_wait(link, producer):
    with ThreadPoolExecutor(1) as pool:
        with Consumer(link) as consumer:
            waiting = pool.submit(consumer.wait_for, producer.version + 10**6)
        with pytest.raises(corrie.UsageError, match="closed"):
            waiting.result(60)


def test_background_refreshes_run_on_the_callers_executor(link, producer):
    threads = set()
    with (
        ThreadPoolExecutor(1, "theirs") as pool,
        Consumer(link, executor=pool, poll=0.005) as following,
        Consumer(link, executor=pool, follow=False) as still,
    ):
        for consumer in (following, still):
            consumer.add_listener(lambda _: threads.add(threading.current_thread().name))
        (version,) = bump(producer, 1)
        following.wait_for(version, timeout=60)
        assert still.refresh_soon().result(60).version == version
    assert threads == {"theirs_0"}


def test_a_random_delay_comes_before_the_refresh(link, producer):
    first = producer.version
    with Consumer(link, follow=False) as still, Consumer(link, poll=0.002, jitter=1e6) as shy:
        (version,) = bump(producer, 1)
        late = still.refresh_soon(within=1e6)
        eventually(lambda: shy.status().announced == version)
        time.sleep(0.05)
        assert (still.version, shy.version) == (first, first)
        assert still.refresh_soon(within=0.01).result(60).version == version
    assert isinstance(late.exception(60), corrie.UsageError)
    with Consumer(link, poll=0.002, jitter=0.01) as consumer:
        consumer.wait_for(bump(producer, 1)[0], timeout=60)


def test_the_delay_holds_for_a_version_that_comes_just_after_a_look(link, producer, monkeypatch):
    def read_and_publish(name):
        found = read(name)
        if name == "announced.version" and producer.version == first:
            bump(producer, 1)
        return found

    first, read = producer.version, link.read
    with Consumer(link, poll=0.2, jitter=1e6) as shy:
        monkeypatch.setattr(link, "read", read_and_publish)
        eventually(lambda: shy.status().announced > first)
        time.sleep(0.05)
        assert shy.version == first


def test_the_asyncio_forms(link, producer):
    async def main():
        async with Consumer(link.store, wait=False) as consumer:
            changes, pairs = consumer.changes(), []
            for _ in range(3):
                (version,) = bump(producer, 1)
                assert (await consumer.wait_for_async(version, 60)).version == version
                pairs.append(await anext(changes))
            assert (await consumer.refresh_async()).version == version
            with pytest.raises(corrie.WaitTimeout):
                await consumer.wait_for_async(version + 10**6, 0.01)
        assert [pair async for pair in changes] == []
        assert [new[Item][0].count for _, new in pairs] == [1, 2, 3]
        assert all(one[1] is other[0] for one, other in pairwise(pairs))

    asyncio.run(main())


def test_a_dropped_consumer_ends_its_thread_unless_a_table_is_kept(link, producer):
    before = set(threading.enumerate())
    consumer = Consumer(link, poll=0.005)
    consumer.subscribe(lambda old, new, consumer=consumer: None)
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "corrie-follower")
    live = consumer.table(Item)
    del consumer
    gc.collect()
    bump(producer, 1)
    eventually(lambda table=live: table[0].count == 1)
    del live
    eventually(lambda: gc.collect() >= 0 and not thread.is_alive())


def test_an_unclosed_consumer_does_not_hold_up_the_exit(tmp_path):
    with corrie.Producer(tmp_path) as producer:
        producer.publish([Item(1, "one")])
    code = "import corrie, sys; kept = corrie.Consumer(sys.argv[1], poll=0.001)"
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    "settings",
    [
        {"poll": 0},
        {"timeout": -1},
        {"timeout": "5"},
        {"version": 2.0e16},
        {"version": 1, "follow": True},
        {"include": []},
        {"exclude": [3]},
        {"max_deltas": 0},
        {"max_deltas": 5, "allow_reload": False},
        {"listeners": [None]},
    ],
    ids=str,
)
def test_a_wrong_argument_is_refused_before_the_store_is_asked(link, settings):
    with pytest.raises(corrie.UsageError):
        Consumer(link, **settings)
    assert link.calls == []
