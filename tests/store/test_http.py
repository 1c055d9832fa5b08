"""The read-only store, on Python's own static server."""

import base64
import logging
import select
import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from corrie.testing import StoreContract
from corrie.testing.files import FileContract
from corrie.testing.helpers import Item, get, labels, put_item
from tests.store.relay import Relay
from tests.store.remote import RemoteSuite, assert_keeps_secret


class Site:
    """Serves a folder. `meddle(handler)` may answer a request itself, and say so."""

    def __init__(self, folder, tls=None):
        self.folder, self.port, self._tls = folder, 0, tls
        self.meddle = lambda handler: False
        self.requests, self.connections = [], []

    def __enter__(self):
        site = self

        class Handler(SimpleHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def __init__(self, connection, *arguments):
                site.connections.append(connection)
                with suppress(OSError):
                    super().__init__(connection, *arguments, directory=site.folder)

            def send_head(self):
                site.requests.append((self.path, self.headers["Authorization"]))
                return None if site.meddle(self) else super().send_head()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/store"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def outage(self):
        self.__exit__()
        yield
        self.__enter__()


def answer(handler, status, body=b"", **headers):
    handler.send_response(status)
    for name, value in {"Content-Length": len(body), **headers}.items():
        handler.send_header(name, value)
    handler.end_headers()
    handler.wfile.write(body)
    return True


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.fixture
def location(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def producer(location):
    with Producer(location, Item, snapshot_every=4) as producer:
        put_item(producer, 0, "zero")
        yield producer


class TestServedDirectory(RemoteSuite, StoreContract):
    @pytest.fixture
    def served(self, site):
        return site.url

    @pytest.fixture
    def relay(self, site):
        with Relay(site.port) as relay:
            yield relay

    @pytest.fixture
    def relayed(self, relay):
        url = f"http://user:s3cret@127.0.0.1:{relay.port}/store?token=s3cret"
        return lambda timeout=10: f"{url}&timeout={timeout}"

    def test_both_sides_ride_out_an_outage(self, producer, site):
        """The producer writes to the directory, so only the consumer has one."""
        with Consumer(site.url, poll=0.02) as consumer:
            with site.outage():
                version = put_item(producer, 1)
                with pytest.raises(corrie.StoreError, match="refused"):
                    consumer.refresh()
            consumer.wait_for(version, 30)


# These would only test the directory again.
for name in vars(FileContract):
    if name.startswith("test_"):
        setattr(TestServedDirectory, name, None)


def test_it_takes_one_connection_and_one_request_a_blob(site, producer):
    consumer = Consumer(site.url, follow=False)
    first, second = producer.version, put_item(producer, 1)
    consumer.refresh()
    assert [path.removeprefix("/store/") for path, _ in site.requests] == [
        *("announced.version", f"header-{first}", f"snapshot-{first}"),
        *("announced.version", f"delta-{first}-{second}"),
    ]
    assert len(site.connections) == 1


def test_writing_and_listing_are_refused_with_the_way_out(site, producer):
    with pytest.raises(corrie.StoreError, match="is read-only; write to the store that it serves"):
        Producer(site.url, Item)
    with pytest.raises(corrie.StoreError, match="cannot be listed; use the store that it serves"):
        corrie.log(site.url)


def test_a_server_that_denies_what_is_missing_is_followed(site, producer, location):
    def hide(handler):
        return not (site.folder / handler.path[1:]).exists() and answer(handler, 403)

    site.meddle = hide
    consumer = Consumer(site.url, follow=False)
    for item_id in range(1, 7):
        put_item(producer, item_id)
    assert len(consumer.refresh()[Item]) == 7

    version = put_item(producer, 7)
    site.meddle = lambda handler: "announced" not in handler.path and answer(handler, 403)
    with pytest.raises(
        corrie.StoreError, match=rf"-{version} is missing, .* or access to it is de"
    ):
        consumer.refresh()
    site.meddle = lambda handler: answer(handler, 403)
    with pytest.raises(corrie.StoreError, match="403 Forbidden; access is denied"):
        consumer.at(version)


def test_a_stale_announcement_moves_nobody_back_but_a_pin_does(site, producer, location):
    first, stale = producer.version, (location / "announced.version").read_bytes()
    second = put_item(producer, 1)
    consumer = Consumer(site.url, follow=False)
    site.meddle = lambda handler: answer(handler, 200, stale)
    assert consumer.refresh().version == second
    site.meddle = lambda handler: False
    corrie.pin(location, first)
    assert consumer.refresh().version == first


def test_a_body_that_is_cut_short_is_an_outage_and_not_damage(site):
    def cut(handler):
        handler.close_connection = True
        return answer(handler, 200, b"123", **{"Content-Length": 17})

    site.meddle = cut
    with pytest.raises(corrie.StoreError, match="hung up before the end"):
        Consumer(site.url)


def test_a_passing_failure_is_tried_again_once(site, producer):
    statuses = [503]
    site.meddle = lambda handler: statuses and answer(handler, statuses.pop())
    consumer = Consumer(site.url, follow=False)
    statuses += 502, 503
    with pytest.raises(corrie.StoreError, match="502 Bad Gateway"):
        consumer.refresh()


def test_a_redirect_is_followed_and_the_password_stays_behind(site, producer, tmp_path, caplog):
    with Site(tmp_path / "nothing") as front:
        front.meddle = lambda it: answer(it, 302, Location=f"http://127.0.0.1:{site.port}{it.path}")
        url = f"http://u:s3cret@127.0.0.1:{front.port}/store/?key=a%2Bb"
        assert labels(Consumer(url, follow=False).state) == {0: "zero"}
        login = f"Basic {base64.b64encode(b'u:s3cret').decode()}"
        assert front.requests[0] == ("/store/announced.version?key=a%2Bb", login)
        assert {sent for _, sent in site.requests} == {None}
        front.meddle = lambda it: answer(it, 307, Location=it.path)
        with pytest.raises(corrie.StoreError, match="in a circle") as caught:
            Consumer(url)
        assert_keeps_secret(caplog, caught.value)


@pytest.fixture
def tls(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificate")
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    return tls


def test_https_checks_the_certificate(producer, tmp_path, monkeypatch, tls):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site(tmp_path, tls) as site:
        url = site.url.replace("http", "https")
        with pytest.raises(corrie.StoreError, match="CERTIFICATE_VERIFY_FAILED"):
            Consumer(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert labels(Consumer(url, follow=False).state) == {0: "zero"}
        site.meddle = lambda it: answer(it, 302, Location=site.url)
        with pytest.raises(corrie.StoreError, match="redirects from https to http"):
            Consumer(url)


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers["Proxy-Authorization"]))
        with socket.create_connection(("127.0.0.1", self.server.target)) as far, suppress(OSError):
            answer(self, 200)
            ends = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(1 << 16):
                ends[ready].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def use_proxy(monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return lambda url: monkeypatch.setenv("https_proxy", url)


def test_https_goes_through_the_proxy(producer, tmp_path, monkeypatch, tls, use_proxy):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with Site(tmp_path, tls) as site, ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.seen, proxy.target = [], site.port
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        use_proxy(f"me:s3cr%40t@127.0.0.1:{proxy.server_port}")
        with Consumer(site.url.replace("http", "https"), follow=False) as consumer:
            assert labels(consumer.state) == {0: "zero"}
        proxy.shutdown()
    login = f"Basic {base64.b64encode(b'me:s3cr@t').decode()}"
    assert proxy.seen == [(f"127.0.0.1:{site.port}", login)]
    assert {sent for _, sent in site.requests} == {None}


@pytest.mark.parametrize(("scheme", "port"), [("", 80), ("http://", 80), ("https://", 443)])
def test_a_proxy_with_no_port_has_that_of_its_scheme(monkeypatch, use_proxy, caplog, scheme, port):
    asked = set()

    def refuse(host, port, *_):
        asked.add((host, port))
        raise ConnectionRefusedError("refused")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    use_proxy(f"{scheme}me:s3cret@127.0.0.1")
    with pytest.raises(corrie.StoreError, match="the proxy in https_proxy fails") as caught:
        Consumer("https://127.0.0.1:1/store")
    assert asked == {("127.0.0.1", port)}
    assert_keeps_secret(caplog, caught.value)


def test_it_is_mirrored_with_no_listing_even_after_a_cleanup(site, producer, location, tmp_path):
    for item_id in range(1, 11):
        put_item(producer, item_id)
    producer.close()
    corrie.clean(location, keep=3)
    assert corrie.copy(site.url, tmp_path / "mirror").version == producer.version
    assert corrie.verify(tmp_path / "mirror").problems == []
    with open_store(site.url) as served, open_store(tmp_path / "mirror") as mirror:
        name = f"header-{producer.version}"
        assert get(served, name) == get(mirror, name)


@pytest.mark.parametrize("is_redirected", [False, True])
def test_a_signed_query_is_sent_as_written_and_never_logged(site, caplog, is_redirected):
    caplog.set_level(logging.DEBUG)
    query = "Policy=s3cr%2fet%3d~&path=a%2Fb"
    (site.folder / "store").mkdir(parents=True, exist_ok=True)
    (site.folder / "store" / "announced.version").write_text("7")

    def redirect(handler):
        if "?" not in handler.path:
            answer(handler, 302, Location=f"{handler.path}?{query}")
        return "?" not in handler.path

    site.meddle = redirect
    with open_store(site.url if is_redirected else f"{site.url}?{query}") as store:
        assert store.read("announced.version").data == b"7"
    assert site.requests[-1][0] == f"/store/announced.version?{query}"
    assert "GET /store/announced.version" in caplog.text
    assert "s3cr" not in caplog.text
