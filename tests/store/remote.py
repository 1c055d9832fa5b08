"""What every store across a network must do, beyond the contract that users' back ends share."""

import logging
import time
import traceback

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from corrie.testing.helpers import Item, eventually, labels, put_item


def assert_keeps_secret(caplog, *things):
    """Every password in these tests has "s3cr" in it, or "czNjcm", which is that in base64."""
    texts = [
        "".join(traceback.format_exception(it)) if isinstance(it, Exception) else repr(it)
        for it in things
    ]
    texts += [it.getMessage() for it in caplog.records if it.name.startswith("corrie")]
    texts += [it.getMessage() for it in caplog.records if it.levelno >= logging.INFO]
    for text in texts:
        assert "s3cr" not in text and "czNjcm" not in text


class RemoteSuite:
    """Takes `location`, a `relay` to its server, and `relayed`, which gives a URL through it."""

    def test_a_silent_server_times_out_and_following_resumes(self, location, relay, relayed):
        with Producer(location, Item) as producer:
            put_item(producer, 1)
            with Consumer(relayed(timeout=1), poll=0.05, timeout=60) as consumer:
                relay.is_silent = True
                eventually(lambda: consumer.status().consecutive_failures)
                assert consumer.status().condition == "unreachable"
                relay.is_silent = False
                consumer.wait_for(put_item(producer, 2), 60)

    def test_closing_does_not_wait_for_a_poll_that_hangs(self, location, relay, relayed):
        with Producer(location, Item) as producer:
            put_item(producer, 1)
        with Consumer(relayed(timeout=120), poll=0.05):
            relay.is_silent = True
            eventually(lambda: relay.lost_bytes)
            start = time.monotonic()
        assert time.monotonic() - start < 60

    def test_an_idle_poll_is_one_small_read(self, location, relay, relayed):
        with Producer(location, Item) as producer:
            for item_id in range(5):
                put_item(producer, item_id)
        with Consumer(relayed(), follow=False) as consumer:
            sent, received_bytes = len(relay.sent), relay.received_bytes
            for _ in range(10):
                consumer.refresh()
            assert [b"announced.version" in it for it in relay.sent[sent:]] == [True] * 10
            assert relay.received_bytes - received_bytes < 10 * 1500

    def test_the_password_shows_nowhere(self, location, relay, relayed, caplog, tmp_path):
        caplog.set_level(logging.DEBUG)
        with Producer(location, Item) as producer:
            put_item(producer, 1)
            with Consumer(relayed(), poll=0.05, cache_dir=tmp_path / "cache") as consumer:
                shown = [producer, consumer, consumer.metrics(), open_store(relayed())]
                relay.__exit__()
                with pytest.raises(corrie.StoreError, match="cannot read") as caught:
                    consumer.refresh()
                shown += [caught.value, consumer.status(), labels(consumer.state)]
        files = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        assert files
        assert_keeps_secret(caplog, *shown, *files, *(path.read_bytes() for path in files))
