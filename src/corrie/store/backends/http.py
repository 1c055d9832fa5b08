"""`http://` and `https://`: a store's files on any static server or CDN, for reading.

Connections are kept open, since a TLS handshake would cost far more than the poll that it serves.
"""

from __future__ import annotations

import base64
import io
import ssl
import string
from contextvars import ContextVar
from functools import cached_property
from http.client import HTTPException
from typing import Any, NoReturn
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from urllib3 import (
    BaseHTTPResponse,
    HTTPConnectionPool,
    HTTPSConnectionPool,
    PoolManager,
    ProxyManager,
)
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError, ProtocolError, ProxyError

from corrie.errors import StoreError, UsageError
from corrie.store.backends.address import Address
from corrie.store.backends.http_errors import root_cause
from corrie.store.errors import UnlistableError
from corrie.store.format import names
from corrie.store.protocols import SmallFile, Stream

SMALL_FILE_CACHING = "max-age=1"
"""`Cache-Control` for the files that change. Without it, a CDN may cache them for a day."""

_MAX_REDIRECTS = 5
_MAX_SMALL_BYTES = 1 << 20
_PIECE_BYTES = 1 << 20
_KEPT_CONNECTIONS = 32
_REDIRECTS = (301, 302, 303, 307, 308)
_TRANSIENT_STATUSES = (500, 502, 503, 504)

_request_target: ContextVar[str] = ContextVar("request_target")
"""The path and query of the request that is being sent.

urllib3 logs each URL that it is given, and respells its percent escapes. A query may hold a secret
or be signed, so urllib3 gets the URL without it, and the connection sends this in its place.
"""


class HttpStore:
    def __init__(self, url: str) -> None:
        address = Address(url)
        address.host_and_port(default_port=80)
        if address.dataset:
            raise UsageError(f"{address.url} has a #name; over HTTP, the path names the store")
        self.url = address.url
        self._address = address
        self._managers: dict[tuple[str, str], PoolManager] = {}

    def open(self, name: str) -> Stream | None:
        return self._fetch("GET", name, {})

    def size(self, name: str) -> int | None:
        body = self._fetch("HEAD", name, {})
        if body is None:
            return None
        body.discard()
        # The blob exists even if the server gives no length.
        return int(body.response.headers.get("Content-Length") or 0)

    def read(self, name: str) -> SmallFile | None:
        body = self._fetch("GET", name, {"Cache-Control": SMALL_FILE_CACHING})
        if body is None:
            return None
        with io.BufferedReader(body) as stream:
            return SmallFile(stream.read(_MAX_SMALL_BYTES), token=None)

    def list(self, folder: str) -> NoReturn:
        raise UnlistableError(f"{self.url} cannot be listed; use the store that it serves")

    def _refuse(self, *arguments: object, **named: object) -> NoReturn:
        raise StoreError(f"{self.url} is read-only; write to the store that it serves")

    create = move = delete = swap = sync = lock = _refuse

    def close(self) -> None:
        for manager in tuple(self._managers.values()):
            manager.clear()

    def _fetch(self, method: str, name: str, headers: dict[str, str]) -> _Body | None:
        body = self._follow_redirects(method, name, headers)
        status, reason = body.response.status, body.response.reason
        if status == 200:
            return body
        body.discard()
        if status in (404, 410):
            return None
        # A bucket that forbids listing answers 403 for a missing file. If the announcement can be
        # read, we have access, so the file must be missing.
        if status == 403 and name != names.ANNOUNCEMENT and self.read(names.ANNOUNCEMENT):
            return None
        hint = "; access is denied, or nothing is published there yet" if status == 403 else ""
        raise HTTPException(f"the server answers {status} {reason}{hint}")

    def _follow_redirects(self, method: str, name: str, headers: dict[str, str]) -> _Body:
        address = self._address
        path = f"{quote(address.path, safe='/%@:+,=')}/{quote(name)}"
        url = home = SplitResult(address.scheme, address.hosts, path, address.query, "")
        login = _basic_auth("Authorization", address.user, address.password)
        for _ in range(_MAX_REDIRECTS + 1):
            # The password must not follow a redirect to another server.
            sent = {"User-Agent": "corrie", **headers, **(login if url[:2] == home[:2] else {})}
            body = self._request_with_retry(method, url, sent)
            location = body.response.headers.get("Location")
            if body.response.status not in _REDIRECTS or location is None:
                return body
            body.discard()
            url = urlsplit(urljoin(url.geturl(), location))
            if url.scheme not in ("https", home.scheme):
                raise HTTPException(f"the server redirects from {home.scheme} to {url.scheme}")
        raise HTTPException("the server redirects in a circle")

    def _request_with_retry(self, method: str, url: SplitResult, headers: dict[str, str]) -> _Body:
        """Tries once more after a dropped connection or a server error, but not a timeout."""
        try:
            body = self._request(method, url, headers)
            if body.response.status not in _TRANSIENT_STATUSES:
                return body
            body.discard()
        except ConnectionError:
            pass  # A server may close an idle connection just as it is used.
        return self._request(method, url, headers)

    def _request(self, method: str, url: SplitResult, headers: dict[str, str]) -> _Body:
        if (manager := self._managers.get(origin := (url.scheme, url.netloc))) is None:
            manager = self._new_manager(url)
            manager.pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}
            manager = self._managers.setdefault(origin, manager)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        token = _request_target.set(quote(target, safe=string.punctuation))
        try:
            response = manager.urlopen(
                method,
                f"{url.scheme}://{url.netloc}{url.path}",
                redirect=False,
                headers=headers,
                preload_content=False,
            )
        except ProxyError as error:
            raise ConnectionError(f"the proxy in https_proxy fails: {root_cause(error)}") from None
        except HTTPError as error:
            raise root_cause(error) from None
        finally:
            _request_target.reset(token)
        return _Body(response)

    def _new_manager(self, url: SplitResult) -> PoolManager:
        timeout = self._address.timeout_seconds
        settings: dict[str, Any] = {"timeout": timeout, "retries": False}
        settings["maxsize"] = _KEPT_CONNECTIONS
        if url.scheme == "http":
            return PoolManager(**settings)
        proxy = getproxies().get("https")
        if not proxy or proxy_bypass(url.netloc):
            return PoolManager(ssl_context=self._tls, **settings)
        via = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        user, password = unquote(via.username or ""), unquote(via.password or "")
        return ProxyManager(
            f"{via.scheme}://{via.netloc.rpartition('@')[2]}",
            proxy_headers=_basic_auth("Proxy-Authorization", user, password),
            ssl_context=self._tls,
            **settings,
        )

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


class _HttpConnection(HTTPConnection):
    def putrequest(self, method: str, url: str, *arguments: Any, **named: Any) -> None:
        super().putrequest(method, _request_target.get(), *arguments, **named)


class _HttpsConnection(_HttpConnection, HTTPSConnection):
    pass


class _HttpPool(HTTPConnectionPool):
    ConnectionCls = _HttpConnection


class _HttpsPool(HTTPSConnectionPool):
    ConnectionCls = _HttpsConnection


class _Body(io.RawIOBase):
    """A response's body. Reading it to its end keeps the connection for the next request."""

    def __init__(self, response: BaseHTTPResponse) -> None:
        self.response = response

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")
        try:
            # The size is limited because urllib3 reads into a buffer of its own first.
            piece = self.response.read(min(len(room), _PIECE_BYTES), decode_content=False)
        except ProtocolError as error:
            raise ConnectionError("the server hung up before the end") from error
        except HTTPError as error:
            raise root_cause(error) from None
        room[: len(piece)] = piece
        return len(piece)

    def discard(self) -> None:
        with self:
            self.read(_MAX_SMALL_BYTES)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self.response.close()
            self.response.release_conn()


def _basic_auth(header: str, user: str | None, password: str | None) -> dict[str, str]:
    if not (user or password):
        return {}
    pair = f"{user or ''}:{password or ''}".encode()
    return {header: f"Basic {base64.b64encode(pair).decode()}"}
