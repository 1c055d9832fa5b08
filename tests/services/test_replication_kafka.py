"""Replication from a real broker's topics."""

import base64
import json
import random
import struct
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from click.testing import CliRunner
from confluent_kafka import Producer
from google.protobuf import text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

import corrie
from corrie.cli import main
from corrie.replication import Replicator, Table
from tests.services import schema_registry
from tests.services.debezium_suite import ChangeEvents
from tests.services.replicating import every_state, wait_until
from tests.services.schema_suite import SHOP, avro, record
from tests.services.servers import LOGIN, PASSWORD, free_port, new_name
from tests.services.topics import (
    EAGER_COMPACTION,
    PATIENCE,
    CompactingKafka,
    Topic,
    assert_becomes,
    held_up,
    rows_in,
)

SERVER = CompactingKafka
UNSENT = "__debezium_unavailable_value"


class TestDebezium(ChangeEvents):
    pass


@pytest.fixture
def topic(server):
    return Topic(server)


def rows(**values):
    return {key: {"key": key, "n": n} for key, n in values.items()}


def send(topic, options=None, **values):
    pairs = [(key.encode(), n if n is None else {"n": n}) for key, n in values.items()]
    topic.send_all(pairs, **(options or {}))


def event(op, lsn, **after):
    return {"before": None, "after": after or None, "source": {"lsn": lsn}, "op": op}


def replicate(url, store, *flags):
    if "timeout=" not in url:
        url += f"{'&' if '?' in url else '?'}{PATIENCE}"
    result = CliRunner().invoke(main, ["replicate", url, str(store), *flags])
    return result.exit_code, result.output


def test_the_first_version_has_the_whole_topic_and_tombstones_delete(topic, store):
    topic.send_all(({"id": n % 3000}, {"n": n}) for n in range(6000))
    topic.send({"id": 0}, None)
    expected = {n: {"id": n, "n": n + 3000} for n in range(1, 3000)}
    with topic.replicating(store) as replicator:
        assert_becomes(store, expected)
        assert len(corrie.log(store)) == 1
        topic.send_all([({"id": 1}, None), ({"id": 0}, {"n": -(2**63)})])
        del expected[1]
        assert_becomes(store, expected | {0: {"id": 0, "n": -(2**63)}})
        wait_until(lambda: replicator.metrics().lag_messages == 0)
        assert replicator.metrics().lag_seconds is not None
        assert replicator.verify() == [] and replicator.check() == []
    assert replicator.drop() == []


def test_kills_at_any_moment_lose_nothing(topic, store):
    chance, expected = random.Random(5), {}
    command = [sys.executable, "-m", "corrie", "replicate", topic.url, str(store)]
    command += [f"--table={topic.name}", f"--type={topic.name}=T"]

    def change():
        values = {f"k{chance.randrange(30)}": chance.choice([None, *range(4)]) for _ in range(9)}
        send(topic, **values)
        expected.update(values)

    for _ in range(3):
        before = rows_in(store)
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            try:
                wait_until(lambda before=before: change() or rows_in(store) != before)
                change()
            finally:
                process.kill()
    with topic.replicating(store):
        assert_becomes(store, rows(**{key: n for key, n in expected.items() if n is not None}))


def test_a_restart_and_a_new_column_keep_the_rows_that_have_expired(server, store):
    topic = Topic(server, 1, {"cleanup.policy": "delete"})
    send(topic, a=1, b=2, c=3)
    with topic.replicating(store) as replicator:
        assert_becomes(store, rows(a=1, b=2, c=3))
    (warning,) = replicator.check()
    assert "expire" in warning.message and not warning.is_fatal
    topic.expire(before=3)
    topic.send_all([(b"b", {"n": 2.5, "tags": ["x", {"y": 1}]}), (b"c", None)])
    with topic.replicating(store) as replicator:
        a, b = {"key": "a", "n": 1.0, "tags": None}, {"key": "b", "n": 2.5, "tags": ["x", {"y": 1}]}
        assert_becomes(store, {"a": a, "b": b})
        topic.send(b"b", {"n": "many"})
        assert_becomes(store, {"a": a, "b": {"key": "b", "n": "many", "tags": None}})
        assert replicator.verify() == [("T", "a", "extra", ())]


def test_a_wider_column_keeps_the_values_of_the_older_rows(server, store):
    topic, large = Topic(server, 1), 2**60 + 1
    topic.send({"id": 1}, {"n": large, "ratio": float("inf"), "__class__": "Shop"})
    with topic.replicating(store) as replicator:
        first = {"id": 1, "n": large, "ratio": float("inf"), "__class__": "Shop"}
        assert_becomes(store, {1: first})
        topic.send({"id": 2**63}, {"n": 1.5, "ratio": "none"})
        second = {"id": 2**63, "n": Decimal("1.5"), "ratio": "none", "__class__": None}
        assert_becomes(store, {1: first | {"ratio": "Infinity"}, 2**63: second})
        assert replicator.verify() == []
        topic.send({"id": 1}, None)
        assert_becomes(store, {2**63: second})


def test_numbers_round_as_their_schemas_say(server, store):
    def typed(type, value):
        return {"schema": {"type": type}, "payload": value}

    topic, (tenth,) = Topic(server, 1), struct.unpack("f", struct.pack("f", 0.1))
    topic.send_all((typed("float", it), typed("int64", 2**60 + 1)) for it in (0.1, 0.5))
    with topic.replicating(store):
        assert_becomes(store, {it: {"key": it, "value": 2**60 + 1} for it in (tenth, 0.5)})
        topic.send(typed("float", 0.1), typed("double", 1.5))
        values = {tenth: 1.5, 0.5: 2.0**60}
        assert_becomes(store, {key: {"key": key, "value": it} for key, it in values.items()})


def test_a_tombstone_that_expired_unread_still_deletes(server, store, caplog):
    topic = Topic(server, 1, {"cleanup.policy": "compact,delete"})
    send(topic, a=1)
    with topic.replicating(store):
        assert_becomes(store, rows(a=1))
    send(topic, a=None, b=2)
    topic.expire(before=2)
    with topic.replicating(store):
        assert_becomes(store, rows(b=2))
    assert "partition 0 lost offset 1 before that was read" in caplog.text


def test_a_tombstone_that_was_compacted_away_unread_still_deletes(server, store, caplog):
    topic = Topic(server, 1, EAGER_COMPACTION)
    send(topic, kept=1, gone=2)
    with topic.replicating(store):
        assert_becomes(store, rows(kept=1, gone=2))
    send(topic, gone=None)
    wait_until(lambda: send(topic, filler=0) or b"gone" not in topic.message_keys())
    with topic.replicating(store):
        assert_becomes(store, rows(kept=1, filler=0))
    assert "compaction may have removed tombstones" in caplog.text


def test_a_topic_that_is_made_again_replaces_the_rows(server, store):
    topic = Topic(server, 1)
    send(topic, a=1)
    with topic.replicating(store) as replicator:
        assert_becomes(store, rows(a=1))
        topic.delete()
        held_up(replicator, f"there is no topic {topic.name}")
        assert rows_in(store) == rows(a=1)
        topic.create(1)
        assert_becomes(store, {})
        send(topic, b=1)
        assert_becomes(store, rows(b=1))
    topic.delete()
    topic.create(1)
    send(topic, c=1, d=2)  # The old offset is valid here too.
    with topic.replicating(store):
        assert_becomes(store, rows(c=1, d=2))


def test_a_key_that_moves_to_a_new_partition_has_its_latest_value(server, store):
    topic = Topic(server, 2)
    send(topic, {"partition": 1, "timestamp": 1000}, a=1, b=1, c=1)
    with topic.replicating(store) as replicator:
        assert_becomes(store, rows(a=1, b=1, c=1))
        topic.grow(3)
        send(topic, {"partition": 2, "timestamp": 2000}, a=2)
        send(topic, {"partition": 0, "timestamp": 2000}, b=None)
        assert_becomes(store, rows(a=2, c=1))
        assert replicator.verify() == []


def test_only_committed_messages_count(server, store, caplog, monkeypatch):
    monkeypatch.setattr("corrie.replication.verifying._PATIENCE_SECONDS", 60)
    topic = Topic(server, 1)
    producer = Producer({**topic.settings, "transactional.id": topic.name})
    producer.init_transactions(60)
    send(topic, a=1)
    producer.begin_transaction()
    send(topic, {"producer": producer}, a=None, aborted=1)
    with topic.replicating(store) as replicator:
        assert_becomes(store, rows(a=1))
        producer.abort_transaction(60)
        producer.begin_transaction()
        send(topic, {"producer": producer}, b=2, c=3)
        producer.commit_transaction(60)
        assert_becomes(store, rows(a=1, b=2, c=3))
        assert replicator.verify() == []
    assert [sorted(it["T"]) for it in every_state(store)] == [["a"], ["a", "b", "c"]]
    assert "again" not in caplog.text and "no replicator" not in caplog.text


def test_a_bad_message_is_named_and_can_be_superseded_or_skipped(server, store):
    topic = Topic(server, 1, {"cleanup.policy": "delete", "retention.ms": -1})
    send(topic, a=1)
    with topic.replicating(store) as replicator:
        assert_becomes(store, rows(a=1))
        topic.send_all([(b"b", b"{oops"), (b"c", {"n": 3})])
        error = held_up(replicator, f"offset 1 of partition 0 of {topic.name}")
        assert "its value is not JSON" in error and rows_in(store) == rows(a=1)
        assert replicator.metrics().lag_messages > 0
        topic.send(b"b", {"n": "\ud800"})
        held_up(replicator, "offset 3 of partition 0")
        send(topic, b=2)
        assert_becomes(store, rows(a=1, b=2, c=3))
        topic.send_all([(None, {"n": 9}), (b"a", None)])
        assert "has no key" in held_up(replicator, f"skip={topic.name}:0:5")
    with topic.replicating(store, f"skip={topic.name}:0:5"):
        assert_becomes(store, rows(b=2, c=3))


@pytest.mark.parametrize(
    ("options", "key", "value", "expected"),
    [
        ("key_field=id&key_format=int", (7).to_bytes(8), {"id": 7}, {7: {"id": 7}}),
        ("key_format=json&value_format=text", b"7", b"{", {7: {"key": 7, "value": "{"}}),
        (
            "value_format=bytes",
            {"a": 1, "b": "x"},
            b"",
            {(1, "x"): {"a": 1, "b": "x", "value": b""}},
        ),
        ("", b"a", {"key": "b"}, "its field key is not its key"),
        ("", b"a", {"\ud800": 1}, "has a name that is too long, or is not Unicode"),
        ("", b"a", [1], "its value is not a JSON object"),
        ("", b"a", b"\0\0\0\0\1x", "starts like a schema's id"),
        ("", b"\xff", {}, "its key is not text in UTF-8; see key_format="),
        ("", b"a", {"schema": {"type": "int32"}, "payload": "x"}, "cannot be read as int32"),
        ("", b"a", event("u", 1, big=UNSENT), "REPLICA IDENTITY FULL"),
    ],
)
def test_the_forms_of_keys_and_values(server, store, options, key, value, expected):
    topic = Topic(server, 1)
    topic.send(key, value)
    if isinstance(expected, str):
        code, output = replicate(f"{topic.url}?{options}", store, "--table", topic.name)
        assert code == 1 and expected in output and "offset 0 of partition 0" in output
    else:
        with topic.replicating(store, options):
            assert_becomes(store, expected)


def test_columns_are_chosen_and_a_misspelt_one_is_refused(topic, store):
    topic.send(b"a", {"n": 1, "secret": "x", "other": 2})
    flags = ["--table", topic.name, "--exclude", f"{topic.name}=secrte"]
    code, output = replicate(topic.url, store, *flags)
    assert code == 1 and "has a column secrte" in output and rows_in(store) is None
    code, output = replicate(topic.url, store, *flags[:3], f"{topic.name}=key")
    assert code == 1 and "cannot be excluded" in output
    with topic.replicating(store, exclude="secret"):
        assert_becomes(store, {"a": {"key": "a", "n": 1, "other": 2}})
    with topic.replicating(store, columns="n"):
        assert_becomes(store, rows(a=1))


def test_tables_come_and_go_and_an_empty_topic_waits(server, topic, store):
    other = Topic(server, 1)
    with topic.replicating(store) as replicator:
        held_up(replicator, "no message yet")
        send(topic, a=1)
        assert_becomes(store, rows(a=1))
        send(other, b=2)
        replicator.add_table(other.name)
        assert_becomes(store, rows(b=2), other.name)
        assert replicate(topic.url, store, "--table", other.name, "--verify")[0] == 0
    with Replicator(topic.url, store, other.name):
        assert_becomes(store, None)
    assert rows_in(store, other.name) == rows(b=2)


def test_a_truncate_cuts_every_partition_whenever_it_arrives(server, store):
    topic = Topic(server, 3, {"cleanup.policy": "delete", "retention.ms": -1})

    def insert(id, partition):
        topic.send({"id": id}, event("c", id, id=id), partition=partition, timestamp=1000)

    insert(1, partition=0)
    insert(6, partition=0)
    with topic.replicating(store):
        assert_becomes(store, {1: {"id": 1}, 6: {"id": 6}})
        topic.send(None, event("t", 5), partition=1, timestamp=1000)
        assert_becomes(store, {6: {"id": 6}})
    insert(2, partition=2)
    insert(7, partition=2)
    with topic.replicating(store) as replicator:
        assert_becomes(store, {6: {"id": 6}, 7: {"id": 7}})
        assert replicator.verify() == []


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_large_value_follows_a_key_whose_change_is_in_two_versions(topic, store, is_restarted):
    def insert():
        headers = {"__debezium.oldkey": '{"id":1}'}
        topic.send({"id": 2}, event("c", 2, id=2, big=UNSENT), partition=1, headers=headers)
        assert_becomes(store, {2: {"id": 2, "big": "large"}})

    topic.send({"id": 1}, event("c", 1, id=1, big="large"), partition=0)
    with topic.replicating(store):
        assert_becomes(store, {1: {"id": 1, "big": "large"}})
        topic.send({"id": 1}, event("d", 2), partition=0, headers={"__debezium.newkey": '{"id":2}'})
        assert_becomes(store, {})
        if not is_restarted:
            return insert()
    with topic.replicating(store):
        return insert()


def test_a_change_of_key_waits_for_the_old_keys_last_value(topic, store):
    topic.send({"id": 1}, event("c", 1, id=1, big="old"), partition=0, timestamp=1000)
    with topic.replicating(store) as replicator:
        assert_becomes(store, {1: {"id": 1, "big": "old"}})
        halves = {"__debezium.oldkey": '{"id":1}'}, {"__debezium.newkey": '{"id":2}'}
        topic.send({"id": 2}, event("c", 3, id=2, big=UNSENT), partition=1, headers=halves[0])
        held_up(replicator, "waits for its old key's delete")
        topic.send({"id": 1}, event("u", 2, id=1, big="new"), partition=0, timestamp=2000)
        topic.send({"id": 1}, event("d", 3), partition=0, headers=halves[1], timestamp=2000)
        assert_becomes(store, {2: {"id": 2, "big": "new"}})


def test_avro_and_protobuf_come_through_a_registry(server, store, monkeypatch):
    changes, shops, id = Topic(server, 1), Topic(server, 1), uuid.UUID(int=7)
    key = record("Key", id={"type": "string", "connect.name": "io.debezium.data.Uuid"})
    row = record(
        "Value",
        id=key["fields"][0]["type"],
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        day=["null", {"type": "int", "connect.name": "io.debezium.time.Date"}],
        at={"type": "long", "logicalType": "timestamp-millis"},
    )
    source = record("Source", lsn="long")
    envelope = record("Envelope", before=["null", row], after=["null", "Value"], source=source)
    envelope |= {
        "namespace": "shop",
        "fields": [*envelope["fields"], {"name": "op", "type": "string"}],
    }
    after = {"id": str(id), "price": Decimal("-1.50"), "day": 1, "at": 1000}
    shop = text_format.Parse(SHOP, FileDescriptorProto()).SerializeToString()
    monkeypatch.setenv("LOGIN", schema_registry.LOGIN)
    with schema_registry.SchemaRegistry() as registry:
        changes.send(
            registry.add("AVRO", json.dumps(key), "k") + avro(key, {"id": str(id)}),
            registry.add("AVRO", json.dumps(envelope)) + avro(envelope, event("r", 1, **after)),
        )
        prefix = registry.add("PROTOBUF", base64.b64encode(shop).decode(), "p")
        shops.send(b"a", prefix + b"\0\x0a\x04Oban")
        url = f"{changes.url}?schema_registry=http://{registry.address}"
        url += "&schema_registry.basic.auth.user.info.env=LOGIN"
        registry.failure = 503
        with Replicator(url, store, [changes.table(), Table(shops.name, type="S")]) as replicator:
            error = held_up(replicator, "the schema registry")
            assert "dummy-secret" not in error and "skip=" not in error
            registry.failure = None
            moment = datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
            assert_becomes(store, {id: after | {"id": id, "day": date(1970, 1, 2), "at": moment}})
            assert rows_in(store, "S") == {"a": {"key": "a", "city": "Oban"}}


def test_a_wrong_password_gets_one_line_without_it(server, topic, store, monkeypatch):
    where = f"127.0.0.1:{server.login_port}?security.protocol=SASL_PLAINTEXT"
    code, output = replicate(f"kafka://dummy:wr0ng@{where}", store, "--table=a", "--table=b")
    assert code == 1 and len(output.splitlines()) == 1, output
    assert "correct the user and the password" in output and "wr0ng" not in output
    monkeypatch.setenv("SECRET", PASSWORD)
    for url in (f"kafka://{LOGIN}@{where}", f"kafka://dummy@{where}&sasl.password.env=SECRET"):
        assert replicate(url, store, "--table", topic.name, "--check")[0] == 0


@pytest.mark.parametrize("rights", [["describe", "describe_configs"], ["read"], ["alter_configs"]])
def test_a_missing_right_is_named(server, topic, store, rights):
    with server.allowing_only("topic", topic.name, *rights):
        code, output = replicate(topic.url, store, "--table", topic.name)
    assert code == 1 and len(output.splitlines()) == 1, output
    assert f"allow this user Read and DescribeConfigs on the topic {topic.name}" in output


def test_no_right_on_a_group_is_needed(server, topic, store):
    send(topic, a=1)
    with server.allowing_only("group", "corrie", "delete"), topic.replicating(store):
        assert_becomes(store, rows(a=1))


def test_what_cannot_work_is_refused(topic, store):
    absent, table = new_name(), ["--table", topic.name]
    for url, flags, cause in [
        (f"{topic.url}/shop", ["--table", absent, "--check"], f"there is no topic shop.{absent}"),
        (topic.url, [*table, "--where", f"{topic.name}=n > 1"], "has a `where`"),
        (topic.url, ["--table", "a b"], "is not the name of a topic"),
        (f"{topic.url}?isolation.level=read_uncommitted", table, "isolation.level cannot be set"),
        (f"{topic.url}?key_format=xml", table, "is one of auto, json"),
        (f"{topic.url}?skip=5", table, "skip= takes TOPIC:PARTITION:OFFSET"),
        (f"{topic.url}?no.such=1", table, "no.such"),
        (f"kafka://127.0.0.1:{free_port()}?timeout=0.3", table, "cannot read from kafka://"),
        (f"kafka://127.0.0.1:{free_port()}?timeout=0.3", ["--check"], "cannot read from kafka://"),
    ]:
        code, output = replicate(url, store, *flags)
        assert code and cause in output, output
    assert f"shop.{absent}" not in topic.admin.list_topics(timeout=60).topics
