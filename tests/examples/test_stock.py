"""examples/stock.py with real workers of uvicorn and Celery, and SQLAlchemy's other drivers."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock
from urllib.request import HTTPCookieProcessor, Request, build_opener

import pytest
import sqlalchemy as sa
from celery import Celery
from fastapi.encoders import jsonable_encoder
from sqlalchemy.ext.asyncio import create_async_engine
from starlette.responses import PlainTextResponse

from corrie.sqlalchemy import Replica
from tests.services import mapped
from tests.services.asgi_calls import Browser, commit, restock
from tests.services.replicating import PATIENCE_SECONDS, fresh_database, wait_until
from tests.services.servers import LogicalPostgres, Redis, isolate

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def server():
    with mock.patch.dict(os.environ):
        isolate(os.environ)
        with LogicalPostgres() as started:
            yield started


@pytest.fixture
def database(server):
    with fresh_database(server) as fresh:
        yield fresh


def url_for(database, driver):
    return database.url.replace("postgresql", f"postgresql+{driver}")


@contextmanager
def running(environ, *arguments, **options):
    with subprocess.Popen(
        [sys.executable, "-m", *arguments], cwd=ROOT, env=environ, **options
    ) as it:
        try:
            yield
        finally:
            it.terminate()


def test_a_save_is_seen_by_the_next_request_and_by_its_task(database, tmp_path):
    with ExitStack() as stack:
        broker = stack.enter_context(Redis()).url("").removesuffix("?#")
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        environ = os.environ | {
            "STOCK_DATABASE": url_for(database, "psycopg"),
            "STOCK_BROKER": broker,
            "STOCK_SECRET": "dummy",
            "TMPDIR": str(tmp_path),
            "HOME": str(tmp_path),
        }
        worker = ["worker", "-c2", "--without-mingle", "--without-gossip"]
        web = ["-w2", "-k", "uvicorn_worker.UvicornWorker", f"--bind=fd://{listener.fileno()}"]
        stack.enter_context(running(environ, "examples.stock"))
        stack.enter_context(running(environ, "celery", "-A", "examples.stock:tasks", *worker))
        wait_until(database.slots)
        stack.enter_context(
            running(environ, "gunicorn", "examples.stock:app", *web, pass_fds=[listener.fileno()])
        )
        browser, tasks = build_opener(HTTPCookieProcessor()), Celery(backend=broker)

        def call(method, path):
            url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            with browser.open(Request(url, method=method), timeout=PATIENCE_SECONDS) as response:
                return json.load(response)

        for id in range(1, 21):
            task = call("PUT", f"/products/{id}?brand=acme&stock=2")["task"]
            assert call("GET", f"/products/{id}") == {
                "id": id,
                "stock": 2,
                "brand": {"name": "acme"},
            }
            assert tasks.AsyncResult(task).get(PATIENCE_SECONDS) == 2 * id


def test_fastapi_encodes_a_record_without_a_response_model():
    mapped.create(engine := sa.create_engine("sqlite://"))
    replica = Replica(engine, [mapped.Brand])
    with replica.reading_from(engine):
        encoded = jsonable_encoder(replica.table(mapped.Brand)[1].children)
    assert encoded == [{"id": 2, "name": "bolt", "parent_id": 1}]


@pytest.mark.parametrize("driver", ["asyncpg", "psycopg2"])
def test_other_drivers(database, tmp_path, driver):
    mapped.create(plain := sa.create_engine(url_for(database, "psycopg")))
    plain.dispose()
    is_async = driver == "asyncpg"
    engine = (create_async_engine if is_async else sa.create_engine)(url_for(database, driver))
    consumer = {"cache_dir": tmp_path}
    replica = Replica(engine, mapped.LISTED, wait=PATIENCE_SECONDS, consumer=consumer)

    async def write(request):
        if is_async:
            async with engine.begin() as connection:
                await connection.execute(restock(4))
        else:
            commit(engine, restock(4))
        return PlainTextResponse("saved")

    async def browse():
        browser = Browser(replica)
        await browser.call(write)
        assert await browser.stock() == "4"
        replicated = vars(replica.table(mapped.Sample)[2])
        with replica.reading_from(engine):
            async with replica.one_version():
                assert vars(replica.table(mapped.Sample)[2]) == replicated
        await engine.dispose() if is_async else engine.dispose()

    with replica.replicator():
        asyncio.run(browse())
    replica.close()
