"""A signal at any point of a call loses no event, counts none twice, and blocks no later call."""

import itertools
import signal
import sys
import threading
from functools import partial

import pyarrow as pa
import pytest

import corrie
from corrie.stream import Rollup
from tests.stream.test_pipeline import COUNT, keys

BATCH = 4
TRACED = ("corrie.stream", "threading", "contextlib")
CALLS = {
    "add": (lambda pipeline, k: pipeline.add({"k": k}), 1),
    "add_all": (lambda pipeline, k: pipeline.add_all([{"k": k}]), 1),
    "arrow": (lambda pipeline, k: pipeline.add_all(pa.table({"k": [k] * 5})), 5),
    "flush": (lambda pipeline, k: pipeline.flush(), 0),
    "close": (lambda pipeline, k: pipeline.close(), 0),
}


def is_interrupted(call, step, handler):
    """Runs the handler as a signal would, before that line or return of the call."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith(TRACED):
            return None
        if event != "exception" and next(steps) == step:
            handler()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except SystemExit:
        pass
    finally:
        sys.settrace(before)
    return next(steps) > step


def saved(place, where="true"):
    return place.query(f"SELECT total(n) AS n FROM R WHERE {where}")[0]["n"]


@pytest.mark.parametrize("reaction", ["exit", "flush"])
@pytest.mark.parametrize("name", CALLS)
def test_a_handler_may_run_at_any_point(place, monkeypatch, name, reaction):
    def handler():
        if reaction == "exit":
            sys.exit()
        pipeline.close() if name == "close" else pipeline.flush()

    monkeypatch.setattr("corrie.stream.pipeline_core._BUFFERED_EVENTS", BATCH)
    (call, own), pipeline = CALLS[name], None
    for step in itertools.count():
        if pipeline is None or name == "close":
            pipeline = place.open(COUNT, publish=None, save_every="1h")
        pipeline.add_all([{"k": -1}] * (2 * BATCH - 1))
        was_interrupted = is_interrupted(partial(call, pipeline, step), step, handler)
        pipeline.close(timeout=60) if name == "close" else pipeline.flush(timeout=60)
        assert saved(place, "k = -1") == (step + 1) * (2 * BATCH - 1)
        # Only the events of a call that was left may count or not.
        is_left = was_interrupted and reaction == "exit"
        assert saved(place, f"k = {step}") in ({0, own} if is_left else {own})
        if not was_interrupted:
            break
    pipeline.close(timeout=60)
    assert step > 10


class Signalling:
    """A measure that has the main thread signalled in the middle of a batch, and waits for it."""

    handled = threading.Event()

    def __init__(self, count=0):
        self.count = count

    def add(self, value):
        if value == 100:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            self.handled.wait(0.5)
        self.count += 1

    def merge(self, other):
        self.count += other.count

    def result(self):
        return self.count

    def to_bytes(self):
        return str(self.count).encode()

    @classmethod
    def from_bytes(cls, data):
        return cls(int(data))


def test_a_real_signal_in_the_middle_of_a_batch_costs_none_of_it(place):
    def leave(*_):
        Signalling.handled.set()
        sys.exit()

    rollup = Rollup("R", measures={"n": "own(k)"}, functions={"own": Signalling})
    before = signal.signal(signal.SIGUSR1, leave)
    try:
        with pytest.raises(SystemExit), place.open(rollup, save_every="1h") as pipeline:
            pipeline.add_all({"k": k} for k in range(8192))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert saved(place) == 8192


@pytest.mark.parametrize("name", ["flush", "close"])
def test_a_wait_that_was_interrupted_blocks_no_later_call_and_loses_nothing(place, name):
    before = signal.signal(signal.SIGUSR1, lambda *_: sys.exit())
    sender = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    pipeline = place.open(COUNT)
    try:
        with place.locked(pipeline):
            pipeline.add({"k": 1})
            with pytest.raises(SystemExit):
                sender.start()
                getattr(pipeline, name)()
            if name == "flush":
                with pytest.raises(corrie.WaitTimeout):
                    pipeline.flush(0.01)
    finally:
        signal.signal(signal.SIGUSR1, before)
    pipeline.close(20)
    assert saved(place) == 1


def test_a_closed_pipeline_leaves_no_thread(place):
    before = set(threading.enumerate())
    place.run(COUNT, keys(0, 5))
    assert set(threading.enumerate()) <= before
