"""Avro, Protobuf and JSON behind a Schema Registry's prefix, from a real broker.

A broker is slow to start, so these tests run in `test_kafka_source`, which has one.
"""

import base64
import io
import json
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest
from click.testing import CliRunner
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from google.protobuf import (
    descriptor_pool,
    duration_pb2,
    message_factory,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from corrie.cli import main
from tests.services.collectors import Collector, ask, until
from tests.services.schema_registry import LOGIN, SchemaRegistry
from tests.services.servers import new_name

CONFIG = """
database = "rollups.db"
save_every = 0.05
[[sources]]
type = "kafka"
url = "kafka://127.0.0.1:{port}/{topic}"
{registry}
[monitor]
listen = 0
[records.Event]
fields = {{ {fields} }}
types = {{ {types} }}
"""
NOON = datetime(2024, 3, 1, 12, 0, 0, 250_000, UTC)
NOON_TEXT = "2024-03-01T12:00:00.250000Z"


class Topic:
    def __init__(self, server, folder):
        self._port, self._folder, self._name = server.port, folder, new_name()
        settings = {"bootstrap.servers": f"127.0.0.1:{server.port}", "log_level": 0}
        admin = AdminClient(settings)
        admin.create_topics([NewTopic(self._name, 1)])[self._name].result()
        self._producer = Producer({**settings, "enable.idempotence": True})

    def send(self, *values, headers=None):
        for value in values:
            self._producer.produce(self._name, value, headers=headers)
        assert self._producer.flush(60) == 0

    def collector(self, registry, fields, types="", **options):
        config = CONFIG.format(
            port=self._port,
            topic=self._name,
            registry=registry and f"schema_registry = {registry}",
            fields=", ".join(f'f{i} = "{it}"' for i, it in enumerate(fields)),
            types=types,
        )
        return Collector(self._folder, config, **options)


def url_of(registry):
    return f'"http://{LOGIN}@{registry.address}"'


def saved(collector, columns, count):
    def found():
        rows = collector.query(f"SELECT {columns} FROM Event ORDER BY rowid")
        return len(rows) >= count and rows

    return until(found, "the events")


def reasons(collector):
    return [it for (it,) in collector.query("SELECT reason FROM corrie_rejects ORDER BY rowid")]


def record(name, **fields):
    members = [{"name": it, "type": kind} for it, kind in fields.items()]
    return {"type": "record", "name": name, "fields": members}


def avro(schema, value, **named):
    fastavro.schemaless_writer(file := io.BytesIO(), fastavro.parse_schema(schema, named), value)
    return file.getvalue()


SHOP = """name: "shop.proto" package: "p" syntax: "proto3"
message_type { name: "Shop" field { name: "city" number: 1 type: TYPE_STRING } }"""
SALE = """name: "sale.proto" package: "p" syntax: "proto3"
dependency: ["shop.proto", "google/protobuf/timestamp.proto", "google/protobuf/duration.proto",
             "google/protobuf/wrappers.proto"]
enum_type { name: "K" value { name: "UNSET" number: 0 } value { name: "WEB" number: 1 } }
message_type { name: "Other" field { name: "n" number: 9 type: TYPE_INT32 } }
message_type { name: "Outer" nested_type { name: "Sale"
  field { name: "k" number: 1 type: TYPE_ENUM type_name: ".p.K" }
  field { name: "n" number: 2 type: TYPE_INT64 }
  field { name: "at" number: 3 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "took" number: 4 type: TYPE_MESSAGE type_name: ".google.protobuf.Duration" }
  field { name: "tip" number: 5 type: TYPE_MESSAGE type_name: ".google.protobuf.Int32Value" }
  field { name: "shop" number: 6 type: TYPE_MESSAGE type_name: ".p.Shop" }
  field { name: "tags" number: 7 type: TYPE_STRING label: LABEL_REPEATED }
  field { name: "rank" number: 8 type: TYPE_INT32 oneof_index: 0 proto3_optional: true }
  field { name: "more" number: 9 type: TYPE_MESSAGE type_name: ".p.Outer.Sale.MoreEntry"
          label: LABEL_REPEATED }
  oneof_decl { name: "_rank" }
  nested_type { name: "MoreEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type: TYPE_INT32 } } } }"""


class RegisteredValues:
    @pytest.fixture
    def registry(self):
        with SchemaRegistry() as started:
            yield started

    @pytest.fixture
    def topic(self, server, tmp_path):
        return Topic(server, tmp_path)

    def test_avro_and_json_share_a_topic_and_only_bad_messages_are_rejected(self, registry, topic):
        def logical(kind, name, **more):
            return {"type": kind, "logicalType": name, **more}

        shop = record("Shop", city="string")
        members = {
            "k": {"type": "enum", "name": "K", "symbols": ["a", "b"]},
            "at": logical("long", "timestamp-micros"),
            "day": ["null", logical("int", "date")],
            "price": logical("bytes", "decimal", precision=9, scale=2),
            "id": logical("string", "uuid"),
        }
        registry.add("AVRO", json.dumps(shop), "shop")
        sale = json.dumps(record("Sale", **members, shop="Shop"))
        new = registry.add("AVRO", sale, references={"Shop": "shop"})
        old = registry.add("AVRO", json.dumps(record("Sale", k="string")))
        text = registry.add("JSON", "{}")
        values = {"k": "b", "at": NOON, "day": date(2024, 3, 1), "price": Decimal("19.99")}
        values |= {"id": uuid.UUID(int=7), "shop": {"city": "Oslo"}}
        whole = new + avro(record("Sale", **members, shop=shop), values)
        topic.send(whole, whole[:9], b"\0\0\0\1\0\2c", old + b"\2c", None, b"\0\0")
        topic.send(text + b'{"k": "d"}', text + b"{", b'{"k": "e"}')
        guid = b"\1" + uuid.UUID(int=int.from_bytes(old)).bytes
        topic.send(b"\2f", headers={"__value_schema_id": guid})
        fields = ["k", "at", "day", "price", "id", "shop.city"]
        with topic.collector(url_of(registry), fields, 'at = "time", day = "time"') as collector:
            first, *others = saved(collector, "f0, f1, f2, f3, f4, f5", 5)
            assert collector.stop() == 0
        day = "2024-03-01T00:00:00.000000Z"
        assert first == ("b", NOON_TEXT, day, 19.99, str(uuid.UUID(int=7)), "Oslo")
        assert others == [(k, *[None] * 5) for k in "cdef"]
        words = ["not Avro of schema", "has no schema 256", "not JSON", "not JSON"]
        assert all(word in it for word, it in zip(words, reasons(collector), strict=True))

    def test_protobuf_has_its_defaults_and_its_well_known_types(self, registry, topic):
        pool = descriptor_pool.DescriptorPool()
        for module in (duration_pb2, timestamp_pb2, wrappers_pb2):
            pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)

        def register(text, *more):
            pool.Add(file := text_format.Parse(text, FileDescriptorProto()))
            return registry.add(
                "PROTOBUF", base64.b64encode(file.SerializeToString()).decode(), *more
            )

        register(SHOP, "shop")
        prefix = register(SALE, "sale", {"shop.proto": "shop"})
        full = message_factory.GetMessageClass(pool.FindMessageTypeByName("p.Outer.Sale"))(
            k=1, n=1 << 60, tip={}, shop={"city": "Oslo"}, tags=["x"], rank=0, more={"a": 3}
        )
        full.at.FromDatetime(NOON)
        full.took.FromMicroseconds(1500)
        sale = prefix + b"\4\2\0"  # Two indexes: the second message, and the first within it.
        topic.send(sale + full.SerializeToString(), sale + b"\x08", prefix + b"\2\x10", sale)
        topic.send(sale + b"\x08\x07", prefix + b"\0\x48\x05")
        fields = ["k", "n", "at", "took", "tip", "shop.city", "tags[0]", "rank", "more.a"]
        login = (
            f'{{ url = "http://{registry.address}", basic.auth.user.info = {{ env = "LOGIN" }} }}'
        )
        with topic.collector(login, fields, 'at = "time"', environ={"LOGIN": LOGIN}) as collector:
            assert saved(collector, ", ".join(f"f{i}" for i in range(9)), 4) == [
                ("WEB", 1 << 60, NOON_TEXT, 1.5, 0, "Oslo", "x", 0, 3),
                ("UNSET", 0, *[None] * 7),
                ("7", 0, *[None] * 7),
                (None, 5, *[None] * 7),
            ]
        assert ["is not Protobuf of schema" in it for it in reasons(collector)] == [True, True]

    def test_nothing_is_lost_or_rejected_while_a_schema_cannot_be_had(self, registry, topic):
        known = registry.add("AVRO", json.dumps(record("Sale", k="string")))
        later = registry.add("AVRO", json.dumps(record("Sale", k="K")), references={"K": "kinds"})
        topic.send(known + b"\2a")
        with topic.collector(url_of(registry), ["k"]) as collector:

            def health():
                return ask(collector.url_of("monitor") + "/healthz")

            saved(collector, "f0", 1)
            registry.failure = "drop"
            topic.send(known + b"\2b", later + b"\0", known + b"\2d")
            assert f"registry http://{registry.address} fails".encode() in until(
                lambda: health().status == 503 and health().body
            )
            registry.failure = None  # The schema that it refers to is still missing.
            until(lambda: b"40401" in health().body)
            registry.add("AVRO", '{"type": "enum", "name": "K", "symbols": ["c"]}', "kinds")
            assert saved(collector, "f0", 4) == [(k,) for k in "abcd"]
            until(lambda: health().status == 200)
            registry.failure = 403
            topic.send(registry.add("JSON", "{}") + b"{}")
            said = until(lambda: b"403" in health().body and health().body).decode()
            assert collector.stop() == 0
        assert reasons(collector) == []
        assert "dummy-secret" not in collector.log + said

    def test_a_prefix_without_a_registry_names_the_setting(self, topic):
        topic.send(b"\0\0\0\0\1\2a", b'{"k": "b"}')
        with topic.collector("", ["k"]) as collector:
            saved(collector, "f0", 1)
        assert "set schema_registry" in reasons(collector)[0]

    @pytest.mark.parametrize(
        ("setting", "words"),
        [
            (f'"{LOGIN}@127.0.0.1:1"', "expected a URL"),
            (f'{{ url = "http://{LOGIN}@127.0.0.1:1", colour = "red" }}', "colour"),
            (f'{{ "basic.auth.user.info" = "{LOGIN}" }}', "url is missing"),
            ('{ url = "https://127.0.0.1:1", ssl.ca.location = "no.pem" }', "cannot read no.pem"),
        ],
    )
    def test_a_wrong_setting_is_named_without_its_password(self, tmp_path, setting, words):
        names = {"port": 1, "topic": "t", "fields": 'k = "k"', "types": ""}
        (tmp_path / "c.toml").write_text(
            CONFIG.format(registry=f"schema_registry = {setting}", **names)
        )
        run = CliRunner().invoke(main, ["collect", str(tmp_path / "c.toml")])
        assert run.exit_code == 1 and "schema_registry" in run.stderr and words in run.stderr
        assert "dummy-secret" not in run.stderr
