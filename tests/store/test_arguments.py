"""A version or a time is spelt alike wherever one is taken."""

from datetime import timedelta

import pytest

import corrie
from tests.producer.movies import Movie, fresh, movies


def test_a_version_may_be_the_text_that_json_gives(tmp_path):
    with corrie.Producer(tmp_path, Movie) as producer:
        first = producer.publish(movies(1))
        producer.publish(movies(2))
        producer.rollback(str(first))
    assert corrie.log(tmp_path)[0].rollback_of == first
    corrie.pin(tmp_path, str(first))
    assert fresh(tmp_path).version == fresh(tmp_path, str(first)).version == first


@pytest.mark.parametrize("moment", [0.03, timedelta(milliseconds=30), "0.03s", "0.0005m"], ids=str)
def test_a_time_is_seconds_a_timedelta_or_text(tmp_path, moment):
    with corrie.Producer(tmp_path, Movie, heartbeat=moment, keep_for=moment) as producer:
        version = producer.publish(movies(1))
        with pytest.raises(corrie.LockedError, match=r"after 0\.03 s"):
            corrie.Producer(tmp_path, Movie, wait=moment)
    times = dict.fromkeys(["poll", "jitter", "warn_after"], moment)
    with corrie.Consumer(tmp_path, timeout="1m", **times) as consumer:
        assert consumer.refresh_soon(within=moment).result().version == version
        with pytest.raises(corrie.WaitTimeout, match=r"in 0\.03 s"):
            consumer.wait_for(version + 1, timeout=moment)


def test_a_consumer_does_not_take_a_producers_wait_for_a_timeout(tmp_path):
    with pytest.raises(corrie.UsageError, match="timeout= says how long"):
        corrie.Consumer(tmp_path, wait=30)
