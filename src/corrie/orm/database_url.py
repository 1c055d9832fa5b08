"""A database's URL from an ORM's connection settings.

Parameters that are empty, or that only a driver knows, are left out.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

from corrie.extras import needing

_escaped = partial(quote, safe="")
_MYSQL_OPTIONS = ("unix_socket", "ssl_mode", "ssl_ca", "ssl_cert", "ssl_key")


def postgres_url(parameters: Mapping[str, object]) -> str:
    with needing("postgres", "replication"):
        from psycopg import pq

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    given = _among(parameters, known)
    place = ""
    # A socket's folder, an IPv6 address and a list of hosts are simpler to give as options.
    if "host" in given and not set(given["host"]) & set("/:,@"):
        place = given.pop("host") + (f":{given.pop('port')}" if "port" in given else "")
    return _url("postgresql", place, given.pop("dbname", ""), given)


def mysql_url(parameters: Mapping[str, Any]) -> str:
    """From the arguments of a driver's `connect`."""
    tls = parameters.get("ssl")
    files = {f"ssl_{name}": it for name, it in tls.items()} if isinstance(tls, Mapping) else {}
    parameters = {**files, **parameters}
    given = _among(parameters, ("user", "password", "host", "port", "database", *_MYSQL_OPTIONS))
    if "ssl_ca" in given:
        asked = {
            str(parameters.get(it)).lower() for it in ("ssl_verify_identity", "ssl_check_hostname")
        }
        given.setdefault("ssl_mode", "verify_identity" if asked & {"true", "1"} else "verify_ca")
    host = given.pop("host", "localhost")
    place = f"[{host}]" if ":" in host else host
    place += f":{given.pop('port')}" if "port" in given else ""
    return _url("mysql", place, given.pop("database", ""), given)


def _among(parameters: Mapping[str, object], known: Container[str]) -> dict[str, str]:
    return {
        name: str(it) for name, it in parameters.items() if name in known and it not in ("", None)
    }


def _url(scheme: str, place: str, database: str, given: dict[str, str]) -> str:
    login = _escaped(given.pop("user", ""))
    if "password" in given:
        login += ":" + _escaped(given.pop("password"))
    query = "&".join(f"{name}={_escaped(value)}" for name, value in sorted(given.items()))
    authority = f"{login}{'@' * bool(login)}{place}"
    return f"{scheme}://{authority}/{_escaped(database)}{'?' * bool(query)}{query}"
