"""A small config with an HTTP source, and ways to talk to it."""

import io
import json
import socket
import sqlite3
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pyarrow as pa
from prometheus_client.parser import text_string_to_metric_families

from tests.services.collectors import PATIENCE_SECONDS, ask
from tests.services.servers import new_name

JSON = {"Content-Type": "application/json"}
LINES = {"Content-Type": "application/x-ndjson"}
ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


def config(source="", top="", listen=0, database="rollups.db"):
    return f"""
        database = "{database}"
        {top}
        [rollups.Total]
        by = ["name"]
        measures = {{ events = "count()", total = "sum(n)" }}
        [[sources]]
        type = "http"
        listen = {json.dumps(listen)}
        {source}
    """


def some_events(count=3):
    """A name of their own, and events whose `n` count up from 1."""
    name = new_name()
    return name, [{"name": name, "n": n} for n in range(1, count + 1)]


def totals(collector, name):
    rows = collector.query(f"SELECT events, total FROM Total WHERE name = '{name}'")
    return rows[0] if rows else None


def post(collector, body, headers=None, **options):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return ask(f"{collector.url}/events", body, headers, **options)


def lines(events):
    return "".join(f"{json.dumps(event)}\n" for event in events).encode()


def ipc(table, writer=pa.ipc.new_stream, **options):
    table = pa.Table.from_pylist(table) if isinstance(table, list) else table
    with writer(
        file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(**options)
    ) as it:
        it.write_table(table)
    return file.getvalue()


def figure(url, name, ca_file=None, **labels):
    families = text_string_to_metric_families(ask(f"{url}/metrics", ca_file=ca_file).body.decode())
    samples = [sample for family in families for sample in family.samples]
    return sum(
        it.value for it in samples if it.name == name and labels.items() <= it.labels.items()
    )


def connect(collector):
    address = urlsplit(collector.url)
    return socket.create_connection((address.hostname, address.port), PATIENCE_SECONDS)


def begin(collector, body, length=None, head=""):
    """A connection that has sent a request, or with `length` the start of one."""
    connection = connect(collector)
    head = (
        f"POST /events HTTP/1.1\r\nHost: x\r\n{head}Content-Length: {length or len(body)}\r\n\r\n"
    )
    connection.sendall(head.encode() + body)
    return connection


def status_of(connection):
    with connection, connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


@contextmanager
def locked(collector):
    with closing(sqlite3.connect(collector.folder / "rollups.db", timeout=30)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
