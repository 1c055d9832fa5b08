"""The examples, run as their own text says, with the real libraries. `make test-examples`."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from http.client import HTTPConnection
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest

import corrie
from corrie.stream import Rollup
from corrie.testing import state_of
from examples.shop import Product, sample
from tests.sharing.host import eventually
from tests.stream.places import Place

ROOT = Path(__file__).parent.parent.parent
WORKERS = 3


def run(*arguments):
    subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, check=True)


@pytest.fixture
def store(tmp_path):
    run("examples.shop", tmp_path / "store")
    return tmp_path / "store"


@contextmanager
def serving(app, folder, *flags, **variables):
    """Yields a function that makes a request, and returns its status and its JSON."""
    listener = socket.create_server(("127.0.0.1", 0))
    command = [sys.executable, "-m", "gunicorn", app, *flags]
    command += ["-k", "uvicorn_worker.UvicornWorker", "-w", str(WORKERS)]
    command += ["--bind", f"fd://{listener.fileno()}"]
    environment = os.environ | variables | {"TMPDIR": str(folder), "HOME": str(folder)}

    def request(path, method="GET", body=None):
        connection = HTTPConnection(*listener.getsockname(), timeout=60)
        content = None if body is None else json.dumps(body)
        connection.request(method, path, content, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            return response.status, json.load(response)

    with (
        listener,
        subprocess.Popen(
            command, cwd=ROOT, env=environment, pass_fds=[listener.fileno()]
        ) as server,
    ):
        try:
            yield request
        finally:
            server.terminate()


@pytest.fixture(params=[["--preload"], []], ids=["preload", "no preload"])
def get(request, store, tmp_path):
    with serving("examples.service:app", tmp_path, *request.param, SHOP_STORE=str(store)) as get:
        yield get


def test_every_worker_of_the_service_returns_records_and_follows(get, store, tmp_path):
    products = sample()
    assert get("/products/4") == (200, asdict(products[4]))
    assert get("/products/99")[0] == 404
    assert get("/search?words=red+ste+l") == (200, [asdict(products[4])])
    with corrie.Producer(store, Product) as producer, producer.update() as update:
        update.put(replace(products[4], price=1.5))
    current = set()

    def all_are_current():
        health = get("/health")[1]
        if health["version"] == str(update.version):
            current.add(health["pid"])
        return len(current) == WORKERS

    eventually(all_are_current, seconds=60)
    assert get("/products/4")[1]["price"] == 1.5
    assert len(list(tmp_path.glob("corrie-*/*/manifest"))) == 1


def test_feature_flags_are_put_read_and_evaluated(tmp_path):
    in_plan = {"op": "one_of", "attribute": "plan", "values": [5, "pro"]}
    in_country = {"op": "one_of", "attribute": "country", "values": ["NO"]}
    flag = {
        "name": "search",
        "when": {"op": "all", "rules": [in_plan, {"op": "not", "rule": in_country}]},
        "value": {"engine": "v2", "boost": [1, 2.5]},
        "labels": {"team": "discovery"},
        "expires": "2027-01-01T00:00:00+01:00",
    }
    variables = {"FLAG_STORE": str(tmp_path / "flags"), "PYTHONWARNINGS": "error::UserWarning"}
    with serving("examples.flags:app", tmp_path, **variables) as request:

        def answers(expected, *arguments):
            # Any worker may answer, and each takes the new version in its own time.
            eventually(lambda: request(*arguments) == (200, expected), seconds=30)

        assert request("/flags/search")[0] == 404
        assert request("/flags", "PUT", flag | {"when": {"op": "maybe"}})[0] == 422
        assert request("/flags", "PUT", flag)[0] == 200
        answers(flag, "/flags/search")
        answers({"search": flag["value"]}, "/evaluate", "POST", {"plan": 5, "country": "IS"})
        answers([flag], "/teams/discovery/flags")
        for user in ({"plan": "5"}, {"plan": "pro", "country": "NO"}):
            assert request("/evaluate", "POST", user) == (200, {})


def test_the_batch_job_enriches_a_frame(store, tmp_path):
    orders, out = tmp_path / "orders.csv", tmp_path / "enriched.parquet"
    orders.write_text("sku,quantity\n4,2\n99,1\n0,3\n")
    run("examples.enrich", store, orders, out)
    assert pl.read_parquet(out).rows() == [
        (4, 2, "Red Steel Lamp", "JP", 28.0),
        (99, 1, None, None, None),
        (0, 3, "Red Oak Chair", "DK", 30.0),
    ]


def test_pandas_polars_and_duckdb_read_a_table(store):
    with corrie.Consumer(store) as consumer:
        products = consumer.table(Product)
        assert isinstance(products, Mapping) and isinstance(consumer.state[Product], Mapping)
        total = sum(product.price for product in sample())
        assert pl.DataFrame(products)["price"].sum() == total
        assert pl.DataFrame(consumer.state[Product])["price"].sum() == total
        assert pd.DataFrame.from_arrow(products)["price"].sum() == total
        assert products.take(pd.Series([1, 2]))["price"].to_pylist() == [11.0, 12.0]
        query = "SELECT count(*), sum(price) FROM products WHERE maker.country <> 'XX'"
        assert duckdb.sql(query).fetchall() == [(18, total)]


@pytest.mark.parametrize("missing", [pd.NA, pd.NaT], ids=["NA", "NaT"])
def test_a_missing_value_of_pandas_equals_nothing(store, missing):
    with corrie.Consumer(store, follow=False) as consumer:
        products = consumer.table(Product)
        assert [it.sku for it in products.where(sku__in=[missing, 7])] == [7]
        assert not products.where(sku=missing) and not products.where(sku__gt=missing)


def test_take_finds_the_categories_of_polars():
    items = state_of([{"sku": "A1", "x": 1}], type="Item", key="sku")["Item"]
    skus = pl.Series(["B2", None, "A1"], dtype=pl.Categorical)
    assert items.take(skus)["x"].to_pylist() == [None, None, 1]


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["unused", "b", "a"])])
def test_a_category_of_polars_is_a_key_of_a_rollup(tmp_path, kind):
    place, events = (
        Place(tmp_path),
        pl.DataFrame({"k": pl.Series(["a", "b", None, "a"], dtype=kind)}),
    )
    metrics = place.run(Rollup("R", by="k", measures={"n": "count()"}), events)
    assert place.rows("R") == [{"k": "a", "n": 2}, {"k": "b", "n": 1}] and metrics.rejected == 1
