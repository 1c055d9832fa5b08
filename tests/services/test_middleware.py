"""The ASGI and WSGI middleware, around real frameworks and in front of a real collector."""

import asyncio
import io
import subprocess
import sys
import time
from wsgiref.util import FileWrapper, setup_testing_defaults
from wsgiref.validate import validator

import fastapi
import flask
import pytest
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Mount, Route
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from corrie import UsageError
from corrie.stream import ASGIMiddleware, Client, WSGIMiddleware
from tests.services.collectors import Collector
from tests.services.servers import new_name

CONFIG = """
database = "rollups.db"
[[sources]]
type = "http"
listen = 0
[records.Call]
fields = ["time", "service", "method", "route", "status", "latency_ms"]
"""


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("middleware"), CONFIG) as running:
        yield running


class Watch:
    def __init__(self, collector, client):
        self._collector, self.client, self.service = collector, client, new_name()
        self.options = {"client": client, "service": self.service}

    def calls(self, columns="route, status"):
        self.client.flush(30)
        where = f"service = '{self.service}'"
        return self._collector.query(f"SELECT {columns} FROM Call WHERE {where} ORDER BY rowid")


@pytest.fixture
def watch(collector):
    with Client(collector.url) as client:
        yield Watch(collector, client)


def by_asgi(app, path, method="GET", root_path="", leaves_after=None):
    """The response's body. The client leaves once it has had `leaves_after` messages."""
    sent = []

    async def receive():
        while leaves_after is None or len(sent) < leaves_after:
            await asyncio.sleep(0.001)
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": method, "path": root_path + path, "root_path": root_path}
    asyncio.run(app(scope | {"headers": [], "query_string": b""}, receive, send))
    return b"".join(it.get("body", b"") for it in sent)


def started_wsgi(app, path, method="GET", **more):
    environ = {"PATH_INFO": path, "REQUEST_METHOD": method, "SCRIPT_NAME": "", "QUERY_STRING": ""}
    setup_testing_defaults(environ)
    return app(environ | more, lambda status, headers, exc_info=None: None)


def by_wsgi(app, path, method="GET"):
    body = started_wsgi(validator(app), path, method)
    try:
        return b"".join(body)
    finally:
        body.close()


async def hello(request):
    return PlainTextResponse("hello")


def test_starlette_gives_templates_through_its_mounts(watch):
    inner = [Route("/users/{name}", hello), Route("/files/{rest:path}", hello)]
    routes = [
        Route("/", hello),
        Mount("/static", PlainTextResponse("file")),
        Mount("/t/{tenant}", routes=inner),
    ]
    app, before = ASGIMiddleware(Starlette(routes=routes), **watch.options), time.time()
    assert by_asgi(app, "/t/acme/users/users", root_path="/proxy") == b"hello"
    for path in ("/", "/t/acme/files/a/b", "/static/a/b.css", "/t/acme/no", "/wp-admin"):
        by_asgi(app, path)
    by_asgi(app, "/", "BREW")
    assert watch.calls("method, route, status") == [
        ("GET", "/t/{tenant}/users/{name}", 200),
        ("GET", "/", 200),
        ("GET", "/t/{tenant}/files/{rest}", 200),
        ("GET", "/static/{path}", 200),
        ("GET", "/t/{tenant}/{path}", 404),
        ("GET", "unmatched", 404),
        ("OTHER", "/", 405),
    ]
    assert before - 1 < watch.calls("time")[0][0] / 1000 <= time.time()


@pytest.mark.parametrize("is_inside", [True, False])
def test_fastapi_gives_a_routers_prefix_and_an_exception_is_a_500(watch, is_inside):
    app, router = fastapi.FastAPI(), fastapi.APIRouter()

    @router.get("/items/{number}")
    async def item(number: int):
        return 1 // number

    app.include_router(router, prefix="/v1")
    if is_inside:
        app.add_middleware(ASGIMiddleware, **watch.options)
    else:
        app = ASGIMiddleware(app, **watch.options)
    assert by_asgi(app, "/v1/items/1") == b"1"
    by_asgi(app, "/v1/items/x")
    with pytest.raises(ZeroDivisionError):
        by_asgi(app, "/v1/items/0")
    assert watch.calls() == [("/v1/items/{number}", status) for status in (200, 422, 500)]


def test_an_asgi_call_lasts_until_its_last_byte_and_not_through_background_work(watch):
    async def pieces(count):
        for _ in range(count):
            await asyncio.sleep(0.02)
            yield b"."
        assert count != 1

    async def fail():
        raise KeyError

    async def stream(request):
        count = request.path_params["count"]
        after = BackgroundTask(fail) if count == 3 else None
        return StreamingResponse(pieces(count), background=after)

    async def upload(request):
        await request.body()

    routes = [Route("/stream/{count:int}", stream), Route("/upload", upload)]
    app = ASGIMiddleware(Starlette(routes=routes), **watch.options)
    for path, leaves_after in [("/stream/3", None), ("/stream/1", None), ("/upload", 0)]:
        with pytest.raises(Exception):  # noqa: B017
            by_asgi(app, path, leaves_after=leaves_after)
    by_asgi(app, "/stream/9999", leaves_after=2)
    assert watch.calls("status") == [(200,), (500,), (499,), (200,)]
    assert watch.calls("latency_ms")[0][0] >= 55


def test_other_scopes_pass_untouched_and_a_cancelled_call_is_abandoned(watch):
    seen = []

    async def app(scope, receive, send):
        seen.append((receive, send))
        if scope["type"] == "http":
            raise asyncio.CancelledError

    wrapped = ASGIMiddleware(app, **watch.options)
    for kind in ("lifespan", "websocket"):
        asyncio.run(wrapped({"type": kind}, "receive", "send"))
    assert seen == [("receive", "send")] * 2
    with pytest.raises(asyncio.CancelledError):
        by_asgi(wrapped, "/orders/17/\0")
    assert watch.calls() == [("/orders/{id}/\ufffd", 499)]


def test_flask_gives_its_rules(watch):
    app = flask.Flask("shop")
    app.add_url_rule("/items/<int:number>", "item", lambda number: str(1 // number))
    app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/v2": app.wsgi_app})
    app.wsgi_app = WSGIMiddleware(app.wsgi_app, **watch.options)
    assert by_wsgi(app, "/items/1") == b"1"
    for path in ("/v2/items/1", "/items/0", "/wp-admin"):
        by_wsgi(app, path)
    rule = "/items/<int:number>"
    assert watch.calls() == [(rule, 200), (f"/v2{rule}", 200), (rule, 500), ("unmatched", 404)]


DJANGO = """
import sys
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import include, path
from wsgiref.util import setup_testing_defaults
import asyncio
from corrie.stream import ASGIMiddleware, Client, WSGIMiddleware

settings.configure(ROOT_URLCONF="__main__", ALLOWED_HOSTS=["*"])
urlpatterns = [path("shop/", include([path("<name>/", lambda request, name: HttpResponse())]))]
options = {"client": Client(sys.argv[1]), "service": sys.argv[2]}

async def by_asgi(where):
    messages = asyncio.Queue()
    messages.put_nowait({"type": "http.request"})
    scope = {"type": "http", "method": "GET", "path": where, "headers": []}
    app = ASGIMiddleware(get_asgi_application(), **options)
    await app(scope, messages.get, asyncio.Queue().put)

for where in ("/shop/ada/", "/no"):
    setup_testing_defaults(environ := {"PATH_INFO": where})
    list(WSGIMiddleware(get_wsgi_application(), **options)(environ, lambda *_: None))
    asyncio.run(by_asgi(where))
"""


def test_django_gives_its_patterns(collector, watch):
    subprocess.run([sys.executable, "-c", DJANGO, collector.url, watch.service], check=True)
    assert watch.calls() == [("/shop/<name>/", 200)] * 2 + [("unmatched", 404)] * 2


def test_a_wsgi_call_ends_once_however_its_body_does(watch):
    closed = []

    def app(environ, start_response):
        def pieces():
            try:
                start_response("201 Created", [("Content-Type", "text/plain")])
                yield b"a"
                time.sleep(0.03)
                assert environ["PATH_INFO"] != "/late"
                yield b"b"
            finally:
                closed.append(environ["PATH_INFO"])

        assert environ["PATH_INFO"] != "/early"
        return pieces()

    wrapped = WSGIMiddleware(app, **watch.options)
    assert by_wsgi(wrapped, "/caf\xc3\xa9/17") == b"ab"
    for path in ("/early", "/late"):
        with pytest.raises(AssertionError):
            by_wsgi(wrapped, path)
    for path, count in (("/left", 1), ("/unread", 0)):
        pieces = iter(body := started_wsgi(wrapped, path))
        assert [next(pieces) for _ in range(count)] == [b"a"] * count
        body.close()
    assert "/left" in closed
    assert watch.calls() == [
        *[("/café/{id}", 201), ("/early", 500), ("/late", 500), ("/left", 201), ("/unread", 499)]
    ]
    assert watch.calls("latency_ms")[0][0] >= 30


@pytest.mark.parametrize("body", [[b"a"], FileWrapper(io.BytesIO())])
def test_a_body_that_a_server_treats_specially_is_not_wrapped(watch, body):
    app = WSGIMiddleware(lambda _, start: start("200 OK", []) or body, **watch.options)
    assert started_wsgi(app, "/", **{"wsgi.file_wrapper": FileWrapper}) is body
    assert watch.calls() == [("/", 200)]


def test_a_closed_client_fails_no_request(watch, caplog):
    app = ASGIMiddleware(PlainTextResponse("hello"), **watch.options)
    watch.client.close()
    assert by_asgi(app, "/") == b"hello"
    assert "the client is closed" in caplog.text


def test_settings_that_would_harm_requests_are_refused(collector, watch):
    for words, client, fields in [
        ("hold up requests", Client(collector.url, on_full="wait"), {}),
        ("sets route itself", watch.client, {"route": "/"}),
        ("not str", collector.url, {}),
    ]:
        with pytest.raises(UsageError, match=words):
            WSGIMiddleware(print, client, **fields)
