"""Real JSON with no regular shape: the data files that come with botocore."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

import corrie

DATA = Path(pytest.importorskip("botocore").__file__).with_name("data")


@corrie.record(key="path")
@dataclass
class Service:
    path: str
    model: dict[str, Any]


def read_json(path):
    return json.loads(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    )


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(it) for key, it in value.items() if it is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def test_every_service_model_comes_back_equal(tmp_path):
    paths = sorted(DATA.glob("*/*/service-2.json*"))
    with corrie.Producer(tmp_path, Service) as producer:
        producer.publish(Service(str(path), read_json(path)) for path in paths)
    with corrie.Consumer(tmp_path, follow=False) as consumer:
        services = consumer.state[Service]
        assert len(services) == len(paths) > 300
        for path in paths:
            assert repr(services[str(path)].model) == repr(read_json(path)), path


def test_the_endpoint_partitions_need_no_class_and_few_types(tmp_path):
    [path] = DATA.glob("endpoints.json*")
    partitions = read_json(path)["partitions"]
    with corrie.Producer(tmp_path) as producer:
        producer.publish(partitions, type="Partition", key="partition")
    with corrie.Consumer(tmp_path, follow=False) as consumer:
        assert len(consumer.state.schemas) < 200
        for given in partitions:
            found = corrie.to_dict(consumer.state["Partition"][given["partition"]])
            assert json.dumps(without_nulls(found), sort_keys=True) == json.dumps(
                given, sort_keys=True
            )
