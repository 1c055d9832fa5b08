import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import corrie
from corrie import Consumer, WaitTimeout
from corrie.runtime import env
from corrie.store.format.position import Checkpoint, Position
from tests.consumer.stores import Item, bump, counting, wipe


def at(offset, log="log"):
    return str(Position(log, offset))


def advance(producer, offset, log="log"):
    producer.advance(Checkpoint(Position(log, offset)))


def commit(producer, offset):
    with producer.update() as update:
        update.put(Item(0, "replicated", offset))
        update.checkpoint = Checkpoint(Position("log", offset))
    return update.version


def lacks(consumer, position):
    with pytest.raises(WaitTimeout) as caught:
        consumer.wait_for_position(position, timeout=0)
    return str(caught.value)


@pytest.fixture(params=["private", "cached", "shared"])
def mode(request, tmp_path):
    if request.param == "private":
        return {}
    return {"cache_dir": tmp_path, "shared": request.param == "shared"}


def test_a_waiter_sits_out_neither_the_poll_nor_the_jitter(link, producer, mode):
    with Consumer(link, poll=1e6, jitter=1e6, **mode) as consumer, ThreadPoolExecutor() as pool:
        assert "has no position" in lacks(consumer, at(1))
        waiter = pool.submit(consumer.wait_for_position, at(10), 10)
        version = commit(producer, 10)
        assert waiter.result()[Item][0].count == 10
        advance(producer, 20)
        assert asyncio.run(consumer.wait_for_position_async(at(20), 10)).version == version
        assert consumer.wait_for_position(at(15), timeout=0) is consumer.state
        assert "is at log-14; is the replicator running" in lacks(consumer, at(21))
        with pytest.raises(WaitTimeout, match="position log-15 of"):
            asyncio.run(consumer.wait_for_position_async(at(21), 0.01))


@pytest.mark.parametrize("text", ["", "7", "log-", "log-XYZ", "log-1\n", None, 7, b"log-1"])
def test_text_that_is_no_position_is_refused(link, producer, text):
    with Consumer(link) as consumer, pytest.raises(corrie.UsageError, match="is not a position"):
        consumer.wait_for_position(text, timeout=0)


def test_the_position_is_that_of_the_state_and_not_of_an_announcement_ahead(link, producer, mode):
    def refuse(name):
        raise ConnectionError("no blobs today")

    commit(producer, 10)
    with Consumer(link, follow=False, **mode) as consumer:
        version, link.before_open = commit(producer, 20), refuse
        with pytest.raises(corrie.StoreError):
            consumer.refresh()
        assert consumer.status().announced == version
        assert "does not follow" in lacks(consumer, at(20))
        assert consumer.wait_for_position(at(10), 0)[Item][0].count == 10


def test_a_version_that_is_pinned_or_chosen_has_no_position(link, producer, mode):
    first = commit(producer, 10)
    commit(producer, 20)
    with Consumer(link, follow=False, **mode) as still:
        still.refresh(to=first)
        lacks(still, at(20))
    with Consumer(link, poll=0.002, **mode) as consumer:
        corrie.pin(link.store, first)
        advance(producer, 30)
        consumer.wait_for(first, 10, exact=True)
        assert f"pinned to {first}" in lacks(consumer, at(20))
        corrie.unpin(link.store)
        assert consumer.wait_for_position(at(30), 10)[Item][0].count == 20


def test_a_position_goes_back_or_to_another_log_or_away_with_the_store(link, producer, mode):
    commit(producer, 20)
    with Consumer(link, follow=False, **mode) as consumer:
        commit(producer, 10)
        consumer.refresh()
        lacks(consumer, at(20))
        advance(producer, 30, "restored")
        assert consumer.refresh() is consumer.wait_for_position(at(30, "restored"), 0)
        lacks(consumer, at(10))
        bump(producer, 1)
        consumer.refresh()
        lacks(consumer, at(30, "restored"))


def test_a_new_chain_does_not_lend_its_position_to_an_old_state_of_that_number(link, start, mode):
    start(minter=counting()).close()
    with Consumer(link, follow=False, allow_reload=False, **mode) as consumer:
        wipe(link.store)
        advance(start(size=5, minter=counting()), 10)
        with pytest.raises(corrie.StoreError, match="afresh"):
            consumer.refresh()
        lacks(consumer, at(10))


@pytest.mark.parametrize("shared", [False, True])
def test_an_offline_start_has_no_position_until_the_store_answers(link, producer, tmp_path, shared):
    commit(producer, 10)
    Consumer(link, cache_dir=tmp_path, shared=shared).close()
    link.is_down = True
    with Consumer(link, cache_dir=tmp_path, shared=shared) as consumer:
        assert "the link is down" in lacks(consumer, at(10))
        link.is_down = False
        assert consumer.wait_for_position(at(10), 10)[Item][0].count == 10


def test_a_mirror_passes_on_a_position_that_came_without_a_version(link, producer, tmp_path):
    version = commit(producer, 10)
    corrie.copy(link.store, tmp_path)
    for _ in range(3):  # These take the mirror's counter past its source's.
        corrie.pin(tmp_path, version)
        corrie.unpin(tmp_path)
    with Consumer(tmp_path) as consumer:
        advance(producer, 20)
        assert corrie.copy(link.store, tmp_path).blobs == 0
        assert consumer.wait_for_position(at(20), 10).version == version


def test_forged_positions_cost_the_store_about_ten_reads_a_second(link, producer):
    class Stepped(env.Env):
        now = 0.0

        def monotonic(self):
            return self.now

        def start_loop(self, name, step, delay_seconds):
            self.step = step
            return super().start_loop(name, lambda: None, 0)

    async def forge(consumer):
        for _ in range(1000):
            waiter = asyncio.create_task(consumer.wait_for_position_async(at(1 << 60)))
            await asyncio.sleep(0)
            clock.now += 0.005
            clock.step()
            waiter.cancel()
            with suppress(asyncio.CancelledError):
                await waiter

    with env.using(clock := Stepped()), Consumer(link, poll=60) as consumer:
        link.calls.clear()
        asyncio.run(forge(consumer))
        assert 40 <= len(link.calls) <= 70


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_the_position_and_can_wait_for_the_next(tmp_path):
    with corrie.Producer(tmp_path, Item) as producer:
        commit(producer, 10)
        with Consumer(tmp_path, poll=1e6) as consumer:
            if (pid := os.fork()) == 0:
                try:
                    consumer.wait_for_position(at(10), 0)
                    os._exit(consumer.wait_for_position(at(20), 10)[Item][0].count)
                finally:
                    os._exit(1)
            commit(producer, 20)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 20
