"""A libpq URL from an ORM's connection settings."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from urllib.parse import quote

from corrie.extras import needing

_escaped = partial(quote, safe="")


def database_url(parameters: Mapping[str, object]) -> str:
    """Parameters that are empty, or that only a driver knows, are left out."""
    with needing("postgres", "replication"):
        from psycopg import pq

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    given = {
        name: str(it) for name, it in parameters.items() if name in known and it not in ("", None)
    }
    login = _escaped(given.pop("user", ""))
    if "password" in given:
        login += ":" + _escaped(given.pop("password"))
    place = ""
    # A socket's folder, an IPv6 address and a list of hosts are simpler to give as options.
    if "host" in given and not set(given["host"]) & set("/:,@"):
        place = given.pop("host") + (f":{given.pop('port')}" if "port" in given else "")
    path = _escaped(given.pop("dbname", ""))
    query = "&".join(f"{name}={_escaped(value)}" for name, value in sorted(given.items()))
    return f"postgresql://{login}{'@' * bool(login)}{place}/{path}{'?' * bool(query)}{query}"
