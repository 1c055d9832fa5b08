"""A logging handler may add its records to a pipeline, whose own warnings then reach it too."""

import logging
from contextlib import contextmanager

from tests.stream.test_pipeline import COUNT

LOG = logging.getLogger("shop")


class Counting(logging.Handler):
    def __init__(self, pipeline):
        super().__init__()
        self.pipeline = pipeline

    def acquire(self):
        assert self.lock.acquire(timeout=60), "the handler's holder waits for this thread"

    def handle(self, record):
        self.acquire()
        try:
            self.pipeline.add({"k": record.name})
        finally:
            self.release()


@contextmanager
def counting_logs(pipeline):
    logging.root.addHandler(handler := Counting(pipeline))
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


def test_a_warning_of_drops_does_not_wait_for_the_handler_that_is_adding(
    place, monkeypatch, caplog
):
    monkeypatch.setattr("corrie.stream.pipeline_core._BUFFERED_EVENTS", 4)
    pipeline = place.open(COUNT, publish=None, max_bytes=1, on_full="drop", save_every="1h")
    with pipeline, place.locked(pipeline), counting_logs(pipeline):
        for _ in range(20):
            LOG.warning("sold out")
    assert pipeline.metrics().dropped > 0
    assert "events are being dropped" in caplog.text


def test_a_warning_of_the_last_save_does_not_stop_it(place):
    pipeline = place.open(COUNT, save_every="1h")
    with counting_logs(pipeline), pipeline:
        LOG.warning("sold out")
        pipeline.add({"k": None})
    assert place.published("R") == [{"k": "shop", "n": 1}]
