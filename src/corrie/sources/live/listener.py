"""The settings that every listener takes, checked."""

from __future__ import annotations

import hmac
import ipaddress
import logging
import os
import re
import socket
import ssl
from collections.abc import Mapping
from typing import TypeAlias

from corrie.errors import CorrieError, UsageError
from corrie.sources.live.secrets import read_file, secret
from corrie.stream.settings import checked_token, error_context

logger = logging.getLogger("corrie.sources")

Token: TypeAlias = str | Mapping[str, str] | None
"""The token itself, `{"file": path}` or `{"env": name}`."""

MAX_BODY = 8 << 20

_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[\w.-]*)):)?(?P<port>[0-9]{1,5})")


class Listener:
    """It reads the token and the certificate at once, and opens no socket before `bind`."""

    def __init__(
        self,
        name: str,
        listen: str | int,
        token: Token = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        max_body: int = MAX_BODY,
        key: str = "listen",
    ) -> None:
        """`key` is the name of the setting that gave `listen`."""
        self.name, self._key = name, key
        with error_context(key):
            self.host, self.port = _address(listen)
        with error_context("token"):
            self._token = (
                None if token is None else checked_token(secret(token, "the token")).encode()
            )
        self.tls = _tls(tls_cert, tls_key)
        """The files of the certificate and its key."""
        with error_context("max_body"):
            if type(max_body) is not int or not 1024 <= max_body <= 1 << 30:
                raise UsageError(f"expected bytes, from 1024 to 2**30, not {max_body!r:.40}")
        self.max_body = max_body

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def is_authorized(self, credential: str | bytes | None) -> bool:
        """`credential` is a header's value: the token, with or without "Bearer"."""
        if self._token is None:
            return True
        given = credential.encode(errors="replace") if isinstance(credential, str) else credential
        return hmac.compare_digest(re.sub(rb"(?i)^bearer +", b"", given or b""), self._token)

    def address(self, port: int | None = None) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port if port is None else port}"

    def bind(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            bound = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            is_lookup = isinstance(error, socket.gaierror) or (error.errno or 0) <= 0
            cause = "no such host" if is_lookup else os.strerror(error.errno or 0)
            raise self.cannot_listen(cause) from error
        # Connections inherit this option. Without it, each response's body waits 40 ms behind its
        # headers.
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return bound

    def cannot_listen(self, cause: str) -> CorrieError:
        return CorrieError(
            f"{self.name}: cannot listen on {self.address()}: {cause}; change its `{self._key}`"
        )

    def log_ready(self, scheme: str, port: int) -> None:
        """Logs that it is ready. With TLS, the scheme gets an "s"."""
        url = f"{scheme}{'s' if self.tls else ''}://{self.address(port)}"
        if not self.has_token and not _is_loopback(self.host):
            logger.warning("%s: anyone who can reach %s may use it; set a `token`", self.name, url)
        logger.info("%s: listening on %s", self.name, url)


def _address(listen: object) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(str(listen)) if isinstance(listen, str | int) else None
    if match is None or int(match["port"]) > 65535:
        raise UsageError(
            f'expected a port, or "host:port" as in "0.0.0.0:8600", not {listen!r:.60}'
        )
    return match["v6"] or match["host"] or _LOOPBACK, int(match["port"])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tls(cert: object, key: object) -> tuple[str, str] | None:
    if cert is None and key is None:
        return None
    paths = []
    for setting, path in (("tls_cert", cert), ("tls_key", key)):
        with error_context(setting):
            if not isinstance(path, str) or "-----BEGIN" in path:
                raise UsageError("TLS needs tls_cert and tls_key, each the path of a PEM file")
            read_file(path)
            paths.append(os.path.expanduser(path))
    with error_context("tls_cert"):
        try:
            # Without the empty password, OpenSSL would ask the terminal for one.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(paths[0], paths[1], "")
        except ssl.SSLError as error:
            raise UsageError(
                f"{cert} and {key} are not a PEM certificate and its own key, with no passphrase"
            ) from error
    return paths[0], paths[1]
