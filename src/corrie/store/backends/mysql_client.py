"""Connections to MySQL and MariaDB, and their errors in one line that names the cure.

A `mariadb://` URL means the same as a `mysql://` one. The options are named as the server's own
client names them, with dashes or with underscores.
"""

from __future__ import annotations

import os
import ssl
from typing import Any
from urllib.parse import unquote

import pymysql
from pymysql.constants import CR, ER

from corrie.errors import UsageError
from corrie.runtime.masking import cause_of, masked
from corrie.store.backends.address import TIMEOUT_SECONDS, Address

_PORT = 3306
_OPTIONS = ("ssl_ca", "ssl_cert", "ssl_key", "ssl_mode", "unix_socket")
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")

_ROWS_NOT_LOGGED = 1665
_LOGIN_REFUSED = 1698
_TLS_REQUIRED = 3159
_GRANT = "have an administrator GRANT that right to the user"
_CURES = {
    **dict.fromkeys(
        (ER.ACCESS_DENIED_ERROR, _LOGIN_REFUSED),
        "check the user, and the password in the URL or in MYSQL_PWD",
    ),
    ER.DBACCESS_DENIED_ERROR: "check the database's name, and GRANT the user rights on it",
    ER.TABLEACCESS_DENIED_ERROR: _GRANT,
    ER.COLUMNACCESS_DENIED_ERROR: _GRANT,
    ER.SPECIFIC_ACCESS_DENIED_ERROR: _GRANT,
    ER.HOST_NOT_PRIVILEGED: "have an administrator CREATE USER for this host",
    ER.BAD_DB_ERROR: "check its name in the URL, or make it with CREATE DATABASE",
    ER.CON_COUNT_ERROR: "raise the server's max_connections",
    ER.NET_PACKET_TOO_LARGE: "raise the server's max_allowed_packet",
    _ROWS_NOT_LOGGED: "set the server's binlog_format to ROW or MIXED",
    CR.CR_CONN_HOST_ERROR: "check the host and the port, and that the server is running",
    CR.CR_SSL_CONNECTION_ERROR: "turn TLS on in the server, or change ssl_mode= in the URL",
    _TLS_REQUIRED: "add ssl_mode=required to the URL",
}


class Connection(pymysql.Connection):  # type: ignore[misc]
    def _create_ssl_ctx(self, given: object) -> ssl.SSLContext:
        """PyMySQL's own for "preferred" spends 30 ms on certificates that it never looks at."""
        if isinstance(given, ssl.SSLContext):
            return given
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def connect(address: Address, **overrides: object) -> Any:
    """Connects in autocommit mode. `overrides` are further arguments of `pymysql.connect`."""
    return Connection(**connection_settings(address) | overrides)


def connection_settings(address: Address) -> dict[str, Any]:
    """The arguments of `pymysql.connect`. Take any option of your own from `address` first."""
    options = {name.replace("-", "_"): value for name, value in address.options.items()}
    if unknown := options.keys() - _OPTIONS:
        known = ", ".join(sorted([*_OPTIONS, "lease", "timeout"]))
        raise UsageError(f"{address.url} has no option {min(unknown)!r}; there is {known}")
    host, port = address.host_and_port(_PORT)
    password = os.environ.get("MYSQL_PWD", "") if address.password is None else address.password
    return {
        "host": host,
        "port": port,
        "unix_socket": options.get("unix_socket"),
        "user": address.user,
        "password": os.fsencode(password),  # PyMySQL would encode a str as Latin-1.
        "database": database_of(address),
        "charset": "utf8mb4",
        "autocommit": True,
        "program_name": "corrie",
        "connect_timeout": min(address.timeout_seconds, TIMEOUT_SECONDS),
        "read_timeout": address.timeout_seconds,
        "write_timeout": address.timeout_seconds,
        **_tls_settings(options, address.url),
    }


def database_of(address: Address) -> str:
    if not (database := unquote(address.path[1:])):
        raise UsageError(f"{address.url} must name a database, as in {address.scheme}://host/shop")
    return database


def code_of(error: BaseException) -> int:
    """The number that the server or PyMySQL gave the error, or 0."""
    code = error.args[0] if isinstance(error, pymysql.Error) and error.args else 0
    return code if isinstance(code, int) else 0


def explained(error: BaseException) -> str:
    """What went wrong and, if it is known, the cure. It is one line, with no password."""
    if not (code := code_of(error)):
        return cause_of(error)
    cause = masked(" ".join(str(error.args[-1]).split())).removesuffix(".")
    if isinstance(getattr(error, "original_exception", None), ssl.SSLError):
        return f"{cause}; check ssl_ca= and ssl_mode= in the URL against the server's certificate"
    return f"{cause}; {_CURES[code]}" if code in _CURES else cause


def _tls_settings(options: dict[str, str], url: str) -> dict[str, Any]:
    authority, certificate = options.get("ssl_ca"), options.get("ssl_cert")
    implied = "verify_identity" if authority else "required" if certificate else "preferred"
    mode = options.get("ssl_mode", implied).lower().replace("-", "_")
    if mode not in _SSL_MODES:
        raise UsageError(f"ssl_mode= in {url} is one of {', '.join(_SSL_MODES)}")
    if mode in ("disabled", "preferred"):
        if authority or certificate:
            raise UsageError(f"ssl_mode={mode} in {url} would ignore ssl_ca= and ssl_cert=")
        return {"ssl_disabled": mode == "disabled"}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify_identity"
    try:
        if authority:
            context.load_verify_locations(authority)
        elif mode == "required":
            context.verify_mode = ssl.CERT_NONE
        else:
            context.load_default_certs()
        if certificate:
            context.load_cert_chain(certificate, options.get("ssl_key"))
    except OSError as error:
        raise UsageError(
            f"cannot load the PEM file of ssl_ca=, ssl_cert= or ssl_key= in {url}: {error}"
        ) from error
    return {"ssl": context}
