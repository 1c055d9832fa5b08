"""A pipeline's loops are step functions, so one thread can drive them with a made-up clock."""

import threading

import pytest

from corrie.runtime import env
from corrie.stream.databases.protocols import Locked, Unavailable
from corrie.stream.model.partials import Chunk
from corrie.stream.saving.saver import Saver
from corrie.stream.source_port import SourcePort
from tests.stream.test_pipeline import COUNT, total


class SteppedLoop:
    def __init__(self, step, due):
        self.step, self.due, self.is_woken = step, due, False

    def wake(self):
        self.is_woken = True

    def stop(self):
        self.due = None

    def join(self, timeout_seconds=None):
        assert self.due is None


class SteppedEnv(env.Env):
    def __init__(self):
        self.now, self.loops = 0.0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def has_signals(self):
        return False

    def start_loop(self, name, step, delay_seconds):
        loop = SteppedLoop(step, self.now + delay_seconds)
        self.loops.append(loop)
        return loop

    def advance(self, seconds):
        """Moves the clock, and runs steps until none is due."""
        self.now += seconds
        while loop := next(filter(self._is_due, self.loops), None):
            loop.is_woken = False
            pause = loop.step()
            loop.due = None if pause is None else self.now + pause

    def _is_due(self, loop):
        return loop.due is not None and (loop.is_woken or loop.due <= self.now)


@pytest.fixture
def stepped():
    with env.using(replacement := SteppedEnv()):
        yield replacement


def test_one_thread_takes_an_event_to_the_dataset(place, stepped):
    threads = set(threading.enumerate())
    pipeline = place.open(COUNT, save_every=10, publish_every=0)
    pipeline.add({"k": 1})
    stepped.advance(9)
    assert (pipeline.metrics().events, pipeline.version) == (0, None)
    stepped.advance(1)
    assert pipeline.metrics().events == 1
    assert set(threading.enumerate()) <= threads
    pipeline.close(0)
    assert total(place) == 1


def test_a_wake_up_does_not_shorten_the_wait_before_a_retry(place, stepped, monkeypatch):
    def fail(*_):
        raise Unavailable("the disk is full")

    pipeline = place.open(COUNT, publish=None)
    with monkeypatch.context() as outage:
        outage.setattr(Saver, "save", fail)
        receipt = SourcePort(pipeline).submit(Chunk([{"k": 1}]))
        stepped.advance(0)
    for loop in stepped.loops:
        loop.wake()
    stepped.advance(0)
    assert (pipeline.metrics().failures, receipt.done()) == (1, False)
    stepped.advance(0.05)
    assert receipt.result(0)
    pipeline.close(0)


def test_a_save_waits_briefly_for_the_senders_that_the_last_one_answered(
    place, stepped, monkeypatch
):
    def slow_save(*arguments, save=Saver.save):
        stepped.now += 0.01
        return save(*arguments)

    def send(count):
        receipts = [SourcePort(pipeline).submit(Chunk([{"k": 1}])) for _ in range(count)]
        stepped.advance(0)
        return receipts

    monkeypatch.setattr(Saver, "save", slow_save)
    pipeline = place.open(COUNT, publish=None)
    receipts = send(3)  # The first starts a save, and the others wait for the next.
    assert [it.done() for it in receipts] == [True, False, False]
    assert send(1)[0].done() and all(it.done() for it in receipts)
    [alone] = send(1)
    assert not alone.done()
    stepped.advance(0.011)
    assert alone.done() and pipeline.metrics().successes == 3
    pipeline.close(0)


def test_opening_waits_for_a_lock_whatever_its_message_says(place, stepped, monkeypatch):
    errors = [Unavailable("the door is locked"), Locked("busy")]

    def fail(_):
        raise errors.pop()

    monkeypatch.setattr(Saver, "open", fail)
    with pytest.raises(Unavailable, match="the door is locked"):
        place.open(COUNT, publish=None)
