"""Without any one package of an extra, its feature gives the command that installs the extra."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import corrie

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
ROLLUP = '[rollups.R]\nby = ["k"]\nmeasures = { n = "count()" }\n'
KAFKA = 'url = "kafka://127.0.0.1:1/t"'

# Each use fails at its import, so nothing is ever called.
USES = [
    ("azure", "azure", "log az://container"),
    ("django", "django", "corrie.django"),
    ("explore", "jinja2 starlette uvicorn", "explore store"),
    ("http", "prometheus_client starlette uvicorn", "collect http.toml"),
    ("kafka", "confluent_kafka", "unpin store --announcer kafka://127.0.0.1:1"),
    ("kafka", "confluent_kafka", "collect kafka.toml"),
    ("mysql", "pymysql", "log mysql://127.0.0.1:1/db#x"),
    ("mysql", "pymysql", "query mariadb://127.0.0.1:1/db R"),
    ("otlp", "google grpc opentelemetry prometheus_client", "collect otlp.toml"),
    ("postgres", "psycopg", "log postgresql://127.0.0.1:1/db#x"),
    ("postgres", "psycopg", "publish store postgresql://127.0.0.1:1/db --type T --sql x"),
    ("postgres", "psycopg", "replicate postgresql://127.0.0.1:1/db store --table t"),
    ("postgres", "psycopg", "collect postgres.toml"),
    ("prometheus", "prometheus_client", "corrie.prometheus"),
    ("rabbitmq", "pika", "unpin store --announcer amqps://127.0.0.1:1"),
    ("redis", "redis", "log rediss://127.0.0.1:1#x"),
    ("rocketmq", "rocketmq", "unpin store --announcer rocketmq://127.0.0.1:1"),
    ("s3", "boto3", "log s3://bucket"),
    ("skywalking", "google grpc", "collect skywalking.toml"),
    ("spark", "pyspark", "corrie.spark"),
    ("sql", "duckdb", "sql store x"),
    ("sqlalchemy", "sqlalchemy", "corrie.sqlalchemy"),
    ("xlsx", "python_calamine", "publish store book.xlsx --type T"),
]

SCRIPT = """
import importlib, sys
from corrie.cli import main

_, package, use = sys.argv
sys.modules[package] = None
if use.startswith("corrie."):
    try:
        importlib.import_module(use)
    except ImportError as error:
        sys.exit(str(error))
main(use.split())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extras")
    with corrie.Producer(folder / "store") as producer:
        producer.publish([{"id": 1}], type="T", key="id")
    for kind, more in {"http": "", "kafka": KAFKA, "otlp": "", "skywalking": ""}.items():
        source = f'[[sources]]\ntype = "{kind}"\n{more}'
        (folder / f"{kind}.toml").write_text(f'database = "r.db"\n{ROLLUP}{source}')
    registry = 'schema_registry = "http://127.0.0.1:1"'
    (folder / "registry.toml").write_text(f"{(folder / 'kafka.toml').read_text()}\n{registry}")
    (folder / "postgres.toml").write_text(f'database = "postgresql://127.0.0.1:1/db"\n{ROLLUP}')
    (folder / "book.xlsx").write_bytes(b"\xd0\xcf\x11\xe0")
    return folder


def test_every_extra_is_tried():
    # The service tests try schema-registry, as it is reached only with Kafka's client installed.
    others = {"all", "schema-registry"}
    assert {extra for extra, *_ in USES} == PROJECT["optional-dependencies"].keys() - others


@pytest.mark.parametrize(
    ("extra", "package", "use"),
    [(extra, package, use) for extra, packages, use in USES for package in packages.split()],
)
def test_a_missing_package_names_its_extra(folder, extra, package, use):
    check_names_extra(folder, extra, package, use)


def check_names_extra(folder, extra, package, use):
    command = [sys.executable, "-c", SCRIPT, package, use]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert f'run pip install ".[{extra}]"' in run.stderr
