"""What the tests of replication from Kafka share: a broker, its topics, and their datasets."""

import json
from contextlib import contextmanager, suppress

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic, OffsetSpec

import corrie
from corrie.replication import Replicator, Table
from tests.services.replicating import wait_until
from tests.services.servers import PASSWORD, Kafka, free_port, new_name

PATIENCE = "timeout=20"
"""For a slow broker. A test's own deadline leaves room for a request that times out."""
EAGER_COMPACTION = {"segment.ms": 1, "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 1}


class CompactingKafka(Kafka):
    """It also asks for a login, at `login_port`."""

    def settings(self):
        settings, self.login_port = super().settings(), free_port()
        listeners = f"{settings['listeners']},SASL_PLAINTEXT://127.0.0.1:{self.login_port}"
        module = "org.apache.kafka.common.security.plain.PlainLoginModule"
        return settings | {
            "log.cleaner.enable": "true",
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
            ),
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
                f'{module} required user_dummy="{PASSWORD}";'
            ),
        }


class Topic:
    """Its type is `T`."""

    def __init__(self, server, partitions=3, config=None):
        self.name, self.url = new_name(), f"kafka://127.0.0.1:{server.port}"
        self.settings = {"bootstrap.servers": f"127.0.0.1:{server.port}", "log_level": 0}
        self.admin = server.client()
        self.create(partitions, config)

    def table(self, **choices):
        return Table(self.name, type="T", **choices)

    def create(self, partitions, config=None):
        new = NewTopic(
            self.name, partitions, config={"cleanup.policy": "compact", **(config or {})}
        )
        self.admin.create_topics([new])[self.name].result()
        self._connect(partitions)

    def delete(self):
        self.admin.delete_topics([self.name])[self.name].result()
        wait_until(lambda: self.name not in self.admin.list_topics(timeout=60).topics)

    def grow(self, partitions):
        self.admin.create_partitions([NewPartitions(self.name, partitions)])[self.name].result()
        self._connect(partitions)

    def expire(self, before):
        (deleted,) = self.admin.delete_records([TopicPartition(self.name, 0, before)]).values()
        deleted.result()

    def send(self, key, value, **options):
        """Whatever is not bytes or `None` goes as JSON."""
        self.send_all([(key, value)], **options)

    def send_all(self, pairs, producer=None, **options):
        producer, errors = producer or self._producer, []
        for key, value in pairs:
            options["on_delivery"] = lambda error, _: errors.append(error)
            producer.produce(self.name, _encoded(value), _encoded(key), **options)
        assert producer.flush(60) == 0 and not any(errors), errors

    def message_keys(self):
        """Of the messages in the first partition."""
        consumer = Consumer({**self.settings, "group.id": "tests", "enable.partition.eof": True})
        consumer.assign([TopicPartition(self.name, 0, 0)])
        found = []
        while not (message := consumer.poll(60)).error():
            found.append(message.key())
        consumer.close()
        return found

    @contextmanager
    def replicating(self, store, options="", **choices):
        url = f"{self.url}?{PATIENCE}&{options}"
        with Replicator(url, store, self.table(**choices)) as replicator:
            yield replicator

    def _connect(self, partitions):
        def is_served():  # It is the controller that answers a change.
            found = self.admin.list_topics(timeout=60).topics.get(self.name)
            if found and len(found.partitions) == partitions:
                with suppress(KafkaException):
                    asked = {
                        TopicPartition(self.name, it): OffsetSpec.latest()
                        for it in found.partitions
                    }
                    return all(it.result() for it in self.admin.list_offsets(asked).values())
            return False

        wait_until(is_served)
        self._producer = Producer({**self.settings, "enable.idempotence": True, "linger.ms": 0})


def _encoded(value):
    return value if isinstance(value, bytes | None) else json.dumps(value).encode()


def rows_in(store, name="T"):
    """By key, or `None` while there is no such type."""
    with (
        suppress(corrie.StoreError, corrie.WaitTimeout),
        corrie.Consumer(store, follow=False, timeout=0) as consumer,
    ):
        if name in consumer.state:
            return {key: corrie.to_dict(it) for key, it in consumer.state[name].items()}
    return None


def assert_becomes(store, expected, name="T"):
    with suppress(AssertionError):
        wait_until(lambda: rows_in(store, name) == expected)
    assert rows_in(store, name) == expected


def held_up(replicator, cause):
    """Waits for an error that has these words, and returns it."""

    def has_that_error():
        return cause in (error := replicator.metrics().error or "") and error

    return wait_until(has_that_error)
