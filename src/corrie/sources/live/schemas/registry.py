"""confluent-kafka's client for a Schema Registry, with errors that say whose fault a failure is."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeGuard

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from corrie.errors import DataError, UsageError
from corrie.runtime.masking import cause_of
from corrie.sources.live.partitions import SchemaUnavailable
from corrie.sources.live.secrets import read_file, secret
from corrie.store.backends.address import Address
from corrie.stream.settings import error_context

_DEFAULTS = {"timeout": 5, "max.retries": 0}
_NO_SUCH_SCHEMA = 40403
_URL = re.compile(r"https?://[^/]", re.IGNORECASE)
_SECRET_WORDS = ("info", "password", "secret", "token")


class UnknownSchema(DataError):
    """The registry has answered that it has no schema with a message's id."""


class RegistrySettings:
    def __init__(self, given: object) -> None:
        """`given` is a URL, or a table of the client's settings."""
        table = dict(_flattened(given)) if _is_table(given) else {"url": given}
        if "url" not in table:
            raise UsageError("the setting url is missing")
        self._settings = dict[str, Any](_DEFAULTS)
        for key, value in table.items():
            with error_context(key):
                is_plain = key != "url" and isinstance(value, int | float)
                self._settings[key] = value if is_plain else secret(value, "text")
                if key.endswith(".location"):  # The client's own error would not name the file.
                    read_file(self._settings[key])
                    self._settings[key] = os.path.expanduser(self._settings[key])
        urls = [it.strip() for it in self._settings["url"].split(",")]
        if not all(map(_URL.match, urls)):
            raise UsageError('expected a URL, as in "https://user:password@host:8081"')
        addresses = list(map(Address, urls))
        self.url = ",".join(f"{it.scheme}://{it.hosts}{it.path}" for it in addresses)
        """It holds no secret."""
        self._settings["url"] = self.url
        if addresses[0].user is not None:
            login = f"{addresses[0].user}:{addresses[0].password or ''}"
            self._settings.setdefault("basic.auth.user.info", login)
        self.client()

    def client(self) -> Registry:
        try:
            return Registry(self._settings, self)
        except (ValueError, TypeError, OSError) as error:
            raise UsageError(self.cause_of(error)) from None

    def cause_of(self, error: Exception) -> str:
        cause = cause_of(error)
        for key, value in self._settings.items():
            if key.endswith(_SECRET_WORDS) and (hidden := str(value).split(":", 1)[-1]):
                cause = cause.replace(hidden, "***")
        return cause[:300]


def _is_table(given: object) -> TypeGuard[Mapping[str, object]]:
    return isinstance(given, Mapping) and given.keys() not in ({"env"}, {"file"})


def _flattened(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML makes nested tables of a key that has dots and no quotes."""
    for key, value in table.items():
        if _is_table(value):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class Registry(SchemaRegistryClient):  # type: ignore[misc]
    """The deserialisers call it too, so their other errors cannot be the registry's."""

    def __init__(self, config: dict[str, Any], settings: RegistrySettings) -> None:
        super().__init__(config)
        self._settings = settings

    def get_schema(self, *arguments: Any, **options: Any) -> Any:
        return self._ask(super().get_schema, *arguments, **options)

    def get_schema_by_guid(self, *arguments: Any, **options: Any) -> Any:
        return self._ask(super().get_schema_by_guid, *arguments, **options)

    def get_version(self, *arguments: Any, **options: Any) -> Any:
        return self._ask(super().get_version, *arguments, **options)

    def _ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except Exception as error:
            name = f"the schema registry {self._settings.url}"
            if isinstance(error, SchemaRegistryError) and error.error_code == _NO_SUCH_SCHEMA:
                raise UnknownSchema(f"{name} has no schema {arguments[0]}") from None
            raise SchemaUnavailable(f"{name} fails: {self._settings.cause_of(error)}") from None
