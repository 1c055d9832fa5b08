"""Which source a URL names. Each is imported only when it is used."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple, Protocol

from corrie.errors import UsageError
from corrie.extras import needing
from corrie.replication.source import Context, Source


class SourceOpener(Protocol):
    def __call__(self, url: str, context: Context, store_url: str, name: str | None) -> Source: ...


class _Kind(NamedTuple):
    folder: str
    """It is also the name of the extra."""
    class_name: str


_KINDS = {
    "postgresql": _Kind("postgres", "PostgresSource"),
    "postgres": _Kind("postgres", "PostgresSource"),
    "mysql": _Kind("mysql", "MySQLSource"),
    "mariadb": _Kind("mysql", "MySQLSource"),
    "kafka": _Kind("kafka", "KafkaSource"),
}


def source_opener(url: object) -> SourceOpener:
    scheme, separator, _ = url.partition("://") if isinstance(url, str) else ("", "", "")
    if not separator or (kind := _KINDS.get(scheme)) is None:
        raise UsageError(
            "the database comes first, and is given by a URL: "
            "postgresql://..., mysql://... or kafka://..."
        )
    with needing(kind.folder, "replication"):
        module = import_module(f"corrie.replication.{kind.folder}.source")
    opener: SourceOpener = getattr(module, kind.class_name)
    return opener
