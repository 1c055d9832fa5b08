"""A collector's HTTP endpoint: checks its URL, and makes one attempt to post a body."""

from __future__ import annotations

# This is imported early, because a fork during a thread's import leaves that module locked.
import encodings.idna  # noqa: F401
import json
import os
import re
import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

from urllib3 import BaseHTTPResponse, HTTPConnectionPool, HTTPSConnectionPool
from urllib3.exceptions import ConnectTimeoutError, HTTPError, NewConnectionError

from corrie.errors import UsageError
from corrie.store.backends.http_errors import root_cause
from corrie.stream.settings import checked_token, error_context

_ANSWER_BYTES = 1 << 16
_LONGEST_TIMEOUT_SECONDS = 2_000_000
"""A socket counts milliseconds in 31 bits."""


class Answer(NamedTuple):
    status: int | None
    """It is `None` if no collector answered."""
    cause: str = ""
    """Why the request failed, or why the first rejected event was rejected."""
    may_count: bool = False
    """Whether the collector may have taken the events."""
    rejected: int = 0
    retry_seconds: float = 0


class Endpoint:
    def __init__(
        self, url: str, token: str | None, ca_file: str | os.PathLike[str] | None, timeout: float
    ) -> None:
        try:
            parts = urlsplit(url if isinstance(url, str) and re.fullmatch("[!-~]+", url) else "")
            self._host, port = parts.hostname or "", parts.port
            self._host.encode("idna")
        except ValueError:
            self._host = ""
        # The URL is not shown, as it may hold a secret.
        if not self._host or parts.scheme not in ("http", "https") or "@" in url or parts.query:
            raise UsageError(
                'url: expected one such as "http://127.0.0.1:8600", with no login and no query'
            )
        self._port = port or (443 if parts.scheme == "https" else 80)
        self._path = parts.path.rstrip("/").removesuffix("/events") + "/events"
        self.url = f"{parts.scheme}://{parts.netloc}{self._path}"
        self._timeout = min(timeout, _LONGEST_TIMEOUT_SECONDS)
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token is not None:
            with error_context("token"):
                self._headers["Authorization"] = f"Bearer {checked_token(token)}"
        with error_context("ca_file"):
            if ca_file is not None and parts.scheme == "http":
                raise UsageError("this is for a URL that starts with https://")
            self._tls = _tls(ca_file) if parts.scheme == "https" else None

    def pool(self) -> HTTPConnectionPool:
        """It connects on first use, and again after a failure."""
        if self._tls is None:
            return HTTPConnectionPool(self._host, self._port, self._timeout)
        return HTTPSConnectionPool(self._host, self._port, self._timeout, ssl_context=self._tls)

    def post(self, pool: HTTPConnectionPool, body: bytes, key: str) -> Answer:
        headers = self._headers | {"Idempotency-Key": key}
        try:
            response = pool.urlopen(
                "POST",
                self._path,
                body,
                headers,
                retries=False,
                redirect=False,
                preload_content=False,
            )
            try:
                text = response.read(_ANSWER_BYTES, decode_content=False)
            finally:
                response.close()
                response.release_conn()
        except (HTTPError, OSError, ValueError) as error:
            cause = root_cause(error)
            is_unsent = isinstance(error, NewConnectionError | ConnectTimeoutError)
            is_unsent |= isinstance(cause, ssl.SSLCertVerificationError)
            return Answer(None, str(cause) or type(cause).__name__, may_count=not is_unsent)
        return _answer(response, text)


def _answer(response: BaseHTTPResponse, text: bytes) -> Answer:
    try:
        said = json.loads(text)
    except (ValueError, RecursionError):
        said = None
    match response.status, said:
        case 200, {"rejected": int(rejected), "repeat": bool()}:
            return Answer(200, str(said.get("reason")), True, rejected)
        case 200, _:
            return Answer(None, "the answer is not a collector's", may_count=True)
        case _, {"error": str(cause)}:
            pass
        case _:
            cause = response.reason or ""
    wait = response.headers.get("Retry-After", "")
    return Answer(
        response.status,
        f"{response.status} {cause:.300}",
        may_count=response.status >= 500,
        retry_seconds=int(wait) if re.fullmatch("[0-9]{1,9}", wait) else 0,
    )


def _tls(ca_file: str | os.PathLike[str] | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except ssl.SSLError as error:
        raise UsageError(f"{ca_file} holds no PEM certificate") from error
    except OSError as error:
        raise UsageError(f"cannot read {ca_file}: {error.strerror}") from error
