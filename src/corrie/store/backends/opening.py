"""Opening a store or an announcer from a path, a URL or an object.

A back end is imported only when its scheme is used. Other packages add schemes through the entry
point groups `corrie.stores` and `corrie.announcers`: each names a callable that takes the URL.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, TypeAlias

from corrie.errors import CorrieError, StoreError, UsageError
from corrie.extras import needing
from corrie.runtime.masking import cause_of, unless_secret
from corrie.store.backends.announcer import Announcer, Callback, Stop
from corrie.store.backends.directory import BatchingDirectoryStore
from corrie.store.backends.handle import StoreHandle
from corrie.store.backends.sending import AnnouncementSender
from corrie.store.format.announcement import Announcement
from corrie.store.protocols import BlobStore

StoreLike: TypeAlias = "str | os.PathLike[str] | BlobStore"
AnnouncerLike: TypeAlias = "str | Announcer"

STORE_SCHEMES = {
    "file": "corrie.store.backends.opening:_directory_at",
    "memory": "corrie.store.backends.memory:store_at",
    "s3": "corrie.store.backends.s3:S3Store",
    "az": "corrie.store.backends.azure:AzureStore",
    "http": "corrie.store.backends.http:HttpStore",
    "mysql": "corrie.store.backends.mysql:MysqlStore",
    "postgresql": "corrie.store.backends.postgres:PostgresStore",
    "redis": "corrie.store.backends.redis:RedisStore",
}
ANNOUNCER_SCHEMES = {
    "memory": "corrie.store.backends.memory:store_at",
    "amqp": "corrie.store.backends.rabbitmq:RabbitAnnouncer",
    "kafka": "corrie.store.backends.kafka:KafkaAnnouncer",
    "postgresql": "corrie.store.backends.postgres:PostgresAnnouncer",
    "redis": "corrie.store.backends.redis:RedisAnnouncer",
    "rocketmq": "corrie.store.backends.rocketmq:RocketAnnouncer",
}
_SCHEME_ALIASES = {
    "amqps": "amqp",
    "https": "http",
    "mariadb": "mysql",
    "postgres": "postgresql",
    "rediss": "redis",
}
_EXTRAS = {
    "amqp": "rabbitmq",
    "az": "azure",
    "kafka": "kafka",
    "mysql": "mysql",
    "postgresql": "postgres",
    "redis": "redis",
    "rocketmq": "rocketmq",
    "s3": "s3",
}

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")


def open_store(store: StoreLike) -> StoreHandle:
    """The store, with every failure a `StoreError`. Opening creates nothing."""
    if isinstance(store, StoreHandle):
        return StoreHandle(lambda: store.backend, owned=False)
    if isinstance(store, str) and _SCHEME.match(store):
        return StoreHandle(_connector(store, STORE_SCHEMES, "corrie.stores"), owned=True)
    if isinstance(store, str | os.PathLike):
        if not os.fspath(store):
            raise UsageError("the store's path is empty; use '.' for the current directory")
        _refuse_mangled_url(os.fspath(store))
        directory = BatchingDirectoryStore(os.path.expanduser(store))
        return StoreHandle(lambda: directory, owned=True)
    if isinstance(store, BlobStore):
        return StoreHandle(lambda: store, owned=False)
    lacking = [name for name in vars(BlobStore) if name[0] != "_" and not hasattr(store, name)]
    raise UsageError(
        f"a store is a path, a URL or a BlobStore; this {type(store).__name__} is none of them, "
        f"as it lacks {', '.join(lacking)}"
    )


def open_announcers(store: StoreHandle, announcer: AnnouncerLike | None) -> list[Announcer]:
    """The push channels: the store's own if it has one, and `announcer`. Close each when done."""
    found: list[Announcer] = []
    if isinstance(store.backend, Announcer):
        found.append(_UnownedAnnouncer(store.backend))
    if isinstance(announcer, str) and _SCHEME.match(announcer):
        found.append(
            AnnouncementSender(_connector(announcer, ANNOUNCER_SCHEMES, "corrie.announcers")())
        )
    elif isinstance(announcer, Announcer):
        found.append(_UnownedAnnouncer(announcer))
    elif announcer is not None:
        raise UsageError(
            "announcer= takes a URL or an object with announce, listen and close, "
            f"and this {type(announcer).__name__} is neither"
        )
    return found


def _scheme_of(url: str) -> str:
    scheme = url.partition(":")[0].lower()
    return _SCHEME_ALIASES.get(scheme, scheme)


def _refuse_mangled_url(path: str) -> None:
    """`Path` turns :// into :/, and the result would be a folder with a password in its name."""
    scheme = _scheme_of(path)
    if path.partition(":")[2].startswith("/") and scheme in STORE_SCHEMES:
        raise UsageError(f"a URL is a str that starts with {scheme}://, with both slashes")


def _connector(url: str, schemes: Mapping[str, str], group: str) -> Callable[[], Any]:
    scheme = _scheme_of(url)
    if scheme not in schemes:
        from importlib.metadata import entry_points

        schemes = {**{point.name: point.value for point in entry_points(group=group)}, **schemes}
    if scheme not in schemes:
        known = ", ".join(f"{name}://" for name in sorted(schemes))
        role = group.removeprefix("corrie.").removesuffix("s")
        raise UsageError(f"no {role} is installed for {scheme}://; there is {known}")

    def connect() -> Any:
        import pkgutil

        # The URL may hold a password, so only its scheme goes into a message.
        try:
            with needing(_EXTRAS[scheme], f"{scheme}://") if scheme in _EXTRAS else nullcontext():
                return pkgutil.resolve_name(schemes[scheme])(url)
        except CorrieError:
            raise
        except ImportError as error:
            lacking = error.name or cause_of(error)
            raise UsageError(f"{scheme}:// needs {lacking}; install it") from error
        except Exception as error:
            message = f"cannot open the {scheme}:// back end: {cause_of(error)}"
            raise StoreError(message) from unless_secret(error)

    return connect


def _directory_at(url: str) -> BatchingDirectoryStore:
    from urllib.parse import unquote, urlsplit

    parts = urlsplit(url)
    if parts.netloc not in ("", "localhost") or not parts.path or parts.query or parts.fragment:
        raise UsageError("a file URL is file:///absolute/path; a plain path works too")
    return BatchingDirectoryStore(unquote(parts.path))


class _UnownedAnnouncer:
    """Wraps an announcer that belongs to the user or to a store, so that we do not close it."""

    def __init__(self, announcer: Announcer) -> None:
        self._announcer = announcer

    def announce(self, announcement: Announcement) -> None:
        self._announcer.announce(announcement)

    def listen(self, callback: Callback) -> Stop:
        return self._announcer.listen(callback)

    def close(self) -> None:
        pass
