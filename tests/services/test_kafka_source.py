"""`corrie collect` from a real broker, alone and in a group that shares PostgreSQL."""

import json
import random
import re
import signal
import threading
import time
import uuid
from contextlib import ExitStack, closing, suppress

import duckdb
import pyarrow as pa
import pytest

import corrie
from tests.processes import frozen
from tests.rounds import rounds
from tests.services.collectors import Collector, ask, until
from tests.services.postgres_places import PostgresPlace
from tests.services.schema_suite import RegisteredValues
from tests.services.servers import Absent, Kafka, Postgres, SecondBroker
from tests.stream.places import T0, Place

SERVER = Kafka
MONITOR = "[monitor]\nlisten = 0"

CONFIG = """
database = "{database}"
publish = "{store}"
save_every = 0.1
publish_every = 0.1

[[sources]]
type = "kafka"
url = "kafka://127.0.0.1:{port}/{topic}?{protocol}{options}"
{more}

[rollups.Call]
by = ["k"]
time = "t"
every = ["1m"]
measures = {{ n = "count()", total = "sum(x)", most = "max(x)", users = "distinct(u)" }}
"""


class Topic:
    protocol = "session.timeout.ms=2000&heartbeat.interval.ms=200"

    def __init__(self, server, partitions=3):
        from confluent_kafka.admin import AdminClient

        self.port, self.name, self.events = server.port, f"calls-{uuid.uuid4().hex}", []
        self.settings = {"bootstrap.servers": f"127.0.0.1:{server.port}", "log_level": 0}
        self.admin, self._chance = AdminClient(self.settings), random.Random(8)
        self.create(partitions)

    def create(self, partitions):
        from confluent_kafka.admin import NewTopic

        self.admin.create_topics([NewTopic(self.name, partitions)])[self.name].result()
        self.connect(partitions)

    def connect(self, partitions):
        from confluent_kafka import Producer

        def is_known_to_the_broker():
            found = self.admin.list_topics(timeout=20).topics.get(self.name)
            return found and len(found.partitions) == partitions

        until(is_known_to_the_broker)  # It is the controller that answers a change.
        self._partitions = partitions
        self._producer = Producer({**self.settings, "enable.idempotence": True})

    def send(self, count):
        pick = self._chance.randrange
        events = [
            {"k": f"key-{pick(40)}", "t": T0 + pick(300_000), "x": pick(1000), "u": pick(200)}
            for _ in range(count)
        ]
        self.send_raw(map(json.dumps, events))
        self.events += events

    def send_raw(self, values):
        for number, value in enumerate(values):
            self._producer.produce(self.name, value, partition=number % self._partitions)
        assert self._producer.flush(60) == 0

    def expire(self, before):
        from confluent_kafka import TopicPartition

        (deleted,) = self.admin.delete_records([TopicPartition(self.name, 0, before)]).values()
        deleted.result()

    def collector(self, place, name="collector", more="", store=None, options="", environ=None):
        names = {"database": place.database, "store": store or place.store, "topic": self.name}
        names |= {"port": self.port, "protocol": self.protocol}
        config = CONFIG.format(more=more, options=options, **names)
        return Collector(place.folder, config, name=name, listeners=0, environ=environ)


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


@pytest.fixture
def postgres():
    try:
        with Postgres() as started:
            yield started
    except Absent as error:
        pytest.skip(str(error))


def published(store):
    with (
        suppress(corrie.StoreError, corrie.WaitTimeout),
        corrie.Consumer(store, follow=False, timeout=0) as consumer,
    ):
        return [corrie.to_dict(row) for row in consumer.state["Call_1m"].records()]
    return []


def counted(store):
    return sum(row["n"] for row in published(store))


def health(collector):
    return ask(collector.url_of("monitor") + "/healthz")


def wait_for_all(store, topic):
    until(lambda: counted(store) >= len(topic.events), "all events")


def assert_equal_to_duckdb(rows, topic):
    events = pa.Table.from_pylist(topic.events)  # noqa: F841
    query = "SELECT k, t // 60000 * 60, count(*), sum(x), max(x), count(DISTINCT u) FROM events"
    expected = duckdb.sql(f"{query} GROUP BY ALL ORDER BY ALL").fetchall()
    found = [
        (it["k"], it["bucket"].timestamp(), it["n"], it["total"], it["most"], it["users"])
        for it in rows
    ]
    assert sorted(found) == expected


class TestRegisteredValues(RegisteredValues):
    pass


def test_each_message_counts_once_across_stops_and_kills(server, place):
    topic = Topic(server)
    collector = topic.collector(place)
    for end in (collector.kill, collector.stop, collector.kill):
        topic.send(20_000)
        with collector:
            until(lambda: counted(place.store) > len(topic.events) - 20_000)
            topic.send(5000)
            end()
    topic.send(1)  # Or the last might be stopped before it has started.
    with collector:
        wait_for_all(place.store, topic)
        assert collector.stop() == 0
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_bad_messages_are_set_aside_and_lag_tools_see_the_offsets(server, place):
    from confluent_kafka import Consumer, TopicPartition

    topic = Topic(server, 1)
    topic.send_raw([b"{broken", None, b"\xff\xfe", b"[1]", json.dumps({"k": "a", "t": "soon"})])
    topic.send(3)
    with topic.collector(place, more=f'group = "{topic.name}"') as collector:
        wait_for_all(place.store, topic)
        assert collector.stop() == 0
    rejects = place.query("SELECT reason, source FROM corrie_rejects")
    assert len(rejects) == 4 and {it["source"] for it in rejects} == {f"{topic.name}[0]"}
    assert sum("the message is not JSON" in it["reason"] for it in rejects) == 2
    observer = Consumer({**topic.settings, "group.id": topic.name})
    assert observer.committed([TopicPartition(topic.name, 0)], 20)[0].offset == 8
    observer.close()


def test_starting_at_the_latest_skips_the_backlog_only_the_first_time(server, place):
    topic = Topic(server)
    topic.send(50)
    topic.events.clear()
    collector = topic.collector(place, more='start = "latest"')
    with collector:
        collector.wait_for("kafka: reading", 3)
        collector.stop()
    topic.send(7)
    with collector:
        wait_for_all(place.store, topic)
        collector.stop()
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_a_topic_made_anew_is_read_from_its_start_and_expired_messages_are_reported(server, place):
    def catch_up():
        with collector:
            wait_for_all(place.store, topic)
            collector.stop()

    topic = Topic(server, 1)
    collector = topic.collector(place)
    topic.send(10)
    catch_up()
    topic.admin.delete_topics([topic.name])[topic.name].result()
    topic.create(1)
    topic.send(20)
    catch_up()
    topic.send(5)
    del topic.events[-5:]
    topic.expire(before=25)
    topic.send(2)
    catch_up()
    assert "counted up to offset 20, but the broker has only 25 to 27" in collector.log
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_starting_at_the_latest_skips_nothing_of_a_partition_that_is_added(server, place):
    from confluent_kafka.admin import NewPartitions

    topic = Topic(server, 1)
    watchful = "&topic.metadata.refresh.interval.ms=500"
    with topic.collector(place, more='start = "latest"', options=watchful) as collector:
        collector.wait_for("kafka: reading")
        with frozen(collector.process):
            topic.admin.create_partitions([NewPartitions(topic.name, 2)])[topic.name].result()
            topic.connect(2)
            topic.send(10)
        assert collector.wait_for(r"reading \S+ from (\d+)\n", 2) == ["0", "0"]
        wait_for_all(place.store, topic)


@pytest.mark.parametrize("count", [5, 30], ids=["below the old offset", "past it"])
def test_a_running_collector_reads_on_when_its_topic_is_made_anew(server, place, count):
    topic = Topic(server, 1)
    topic.send(10)
    eager = "&fetch.wait.max.ms=10&fetch.error.backoff.ms=1&retry.backoff.ms=1"
    with topic.collector(place, options=f"&session.timeout.ms=45000{eager}") as collector:
        wait_for_all(place.store, topic)
        with frozen(collector.process):
            topic.admin.delete_topics([topic.name])[topic.name].result()
            topic.create(1)
            topic.send(count)
        wait_for_all(place.store, topic)
        assert collector.stop() == 0
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_a_running_collector_reads_on_when_retention_overtakes_it(server, place):
    topic = Topic(server, 1)
    topic.send(10)
    one_batch_a_fetch = "&session.timeout.ms=45000&max.partition.fetch.bytes=1"
    with topic.collector(place, options=one_batch_a_fetch) as collector:
        wait_for_all(place.store, topic)
        with frozen(collector.process):
            for _ in range(2):  # The first batch may answer a fetch that is under way.
                topic.send_raw([None])
            topic.expire(before=12)
            topic.send(3)
        wait_for_all(place.store, topic)
        assert collector.stop() == 0
    assert "the broker has only 12 to 15" in collector.log
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_a_partition_without_a_leader_does_not_hold_up_the_rest(server, place):
    from confluent_kafka.admin import NewTopic

    topic = Topic(server, 1)
    topic.name += "-split"
    with SecondBroker(server):
        split = NewTopic(topic.name, 2, replica_assignment=[[2], [1]])
        topic.admin.create_topics([split])[topic.name].result()
        topic.connect(2)
        topic.send(10)
    with topic.collector(place, more=MONITOR) as collector:
        until(lambda: counted(place.store) == 5)
        until(lambda: b"-split[0] has no leader" in health(collector).body)
        assert "Timed out" not in collector.log


@pytest.mark.parametrize("kind", ["topic", "group"])
def test_without_the_right_to_read_it_is_unhealthy_until_it_gets_it(server, place, kind):
    topic = Topic(server)
    topic.send(10)
    collector = topic.collector(place, more=f'group = "{topic.name}"\n{MONITOR}')
    with ExitStack() as stack:
        with server.allowing_only(kind, topic.name, "describe"):
            stack.enter_context(collector).wait_for(f"allow Read on the {kind} {topic.name}")
            for _ in range(30):  # Longer than it takes to describe the topic and join again.
                assert health(collector).status == 503
                time.sleep(0.25)
            assert f"allow Read on the {kind}".encode() in health(collector).body
        wait_for_all(place.store, topic)
        until(lambda: health(collector).status == 200)
        assert collector.stop() == 0
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_the_position_passes_markers_and_aborted_messages(server, place):
    from confluent_kafka import Consumer, Producer, TopicPartition

    topic = Topic(server, 1)
    producer = Producer({**topic.settings, "transactional.id": topic.name})
    producer.init_transactions(60)
    for count, end in [(10, producer.commit_transaction), (50, producer.abort_transaction)]:
        producer.begin_transaction()
        for _ in range(count):
            producer.produce(topic.name, json.dumps({"k": "a", "t": T0}))
        producer.flush(60)
        end(60)
    observer = Consumer({**topic.settings, "group.id": topic.name})
    collector = topic.collector(place, more=f'group = "{topic.name}"')
    with collector, closing(observer):
        until(lambda: observer.committed([TopicPartition(topic.name, 0)], 20)[0].offset == 62)
        assert collector.stop() == 0
    topic.expire(before=62)
    topic.send(1)
    with collector:
        until(lambda: counted(place.store) == 11)
    assert "may be missing" not in collector.log


def test_the_new_group_protocol_reads_each_message_once(server, place):
    topic = Topic(server)
    topic.protocol = "group.protocol=consumer"
    for _ in range(2):
        topic.send(100)
        with topic.collector(place) as collector:
            wait_for_all(place.store, topic)
            assert collector.stop() == 0
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


WITHOUT_IDS = """
import os
from confluent_kafka import Uuid
from confluent_kafka.admin import TopicDescription

def describe(self, name, topic_id, *more, original=TopicDescription.__init__, **named):
    original(self, name, Uuid(0, 0) if os.path.exists("no-ids") else topic_id, *more, **named)

TopicDescription.__init__ = describe
"""


def test_brokers_that_gain_topic_ids_cause_no_second_count(server, place):
    """The client is made to see the zeros that an older broker sends, while a file exists."""
    (place.folder / "sitecustomize.py").write_text(WITHOUT_IDS)
    topic, no_ids = Topic(server), place.folder / "no-ids"
    collector = topic.collector(place, environ={"PYTHONPATH": str(place.folder)})

    def send_more():
        topic.send(30)
        wait_for_all(place.store, topic)

    no_ids.touch()
    with collector:
        send_more()
        no_ids.unlink()
        collector.wait_for("has been given an id")
        send_more()
        no_ids.touch()
        send_more()
        assert collector.stop() == 0
    with collector:
        send_more()
        no_ids.unlink()
        topic.admin.delete_topics([topic.name])[topic.name].result()
        topic.create(3)
        topic.send(200)
        send_more()
        assert collector.stop() == 0
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


def test_a_name_that_no_topic_can_have_is_refused(server, place):
    (topic := Topic(server, 1)).name = "calls,errors"
    with topic.collector(place) as collector:
        assert collector.wait() == 1
    assert "sources[1].url: a topic's name has letters" in collector.log


def test_a_stop_while_the_database_is_locked_says_what_it_waits_for(server, place):
    topic = Topic(server, 1)
    with topic.collector(place) as collector:
        collector.wait_for("kafka: reading")
        with place.locked(None):
            topic.send(5)
            collector.wait_for("cannot save")
            collector.signal(signal.SIGTERM)
            collector.wait_for("waiting to save what was read .*locked.*a second signal")
        assert collector.wait() == 0


def test_a_broker_that_is_down_shows_in_the_health_and_costs_nothing(server, place):
    topic = Topic(server)
    with topic.collector(place, more=MONITOR) as collector:
        topic.send(100)
        wait_for_all(place.store, topic)
        with server.outage():
            until(lambda: health(collector).status == 503)
            assert b"cannot read kafka://" in health(collector).body
        topic.send(100)
        wait_for_all(place.store, topic)
        until(lambda: health(collector).status == 200)
        assert collector.stop() == 0
    assert_equal_to_duckdb(place.rows("Call_1m"), topic)


@pytest.mark.soak
def test_collectors_that_are_killed_paused_and_added_agree_with_duckdb(server, postgres, tmp_path):
    topic, place = Topic(server, 6), PostgresPlace(tmp_path, postgres, "lease=2&timeout=10")
    store, enough = postgres.url("metrics", "lease=2"), threading.Event()

    def feed():
        while not enough.wait(0.02):
            topic.send(100)

    def goes_on():
        """All that was sent by now is published, so every partition has a live reader."""
        sent = len(topic.events) + 200
        until(lambda: counted(store) >= sent, "the others to go on")

    def publisher():
        def newest_words(collector):
            return re.findall("standing by|now publishing", collector.log)[-1:]

        return next(it for it in running if newest_words(it) != ["standing by"])

    with ExitStack() as stack:
        running = [stack.enter_context(topic.collector(place, it, store=store)) for it in "abc"]
        (feeder := threading.Thread(target=feed)).start()
        stack.callback(feeder.join)
        stack.callback(enough.set)
        for collector in running:
            collector.wait_for("kafka: reading")
        for number in range(rounds(1, 15)):
            goes_on()
            for paused in (publisher(), running[number % 3]):
                with frozen(paused.process):
                    goes_on()
                goes_on()
            running.remove(killed := publisher())
            killed.kill()
            goes_on()
            running.append(stack.enter_context(topic.collector(place, f"d{number}", store=store)))
            running[-1].wait_for("kafka: reading")
        enough.set()
        feeder.join()
        wait_for_all(store, topic)
        assert [collector.stop() for collector in running] == [0, 0, 0]
    assert_equal_to_duckdb(published(store), topic)
    assert_equal_to_duckdb(place.saved("Call_1m"), topic)
