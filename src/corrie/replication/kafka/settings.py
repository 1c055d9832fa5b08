"""What a `kafka://` URL says: the brokers, the topics' prefix, and how messages are written."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from corrie.errors import UsageError
from corrie.extras import needing
from corrie.replication.planning import digest
from corrie.replication.tables import Table
from corrie.sources.live.kafka import OWN_OFFSETS, TOPIC
from corrie.sources.live.secrets import secret
from corrie.store.backends.address import Address
from corrie.stream.settings import error_context

if TYPE_CHECKING:
    from corrie.sources.live.schemas.registry import RegistrySettings

FIXED = {**OWN_OFFSETS, "isolation.level": "read_committed", "allow.auto.create.topics": False}
"""The client's settings that a URL cannot change."""

_FORMATS = ("auto", "json", "text", "int", "bytes")
_REGISTRY = "schema_registry"
_FROM_ENVIRONMENT = ".env"


class Settings:
    def __init__(self, url: str, name: str | None) -> None:
        self.address = address = Address(url)
        self.url, self._name = address.url, name
        self._prefix = address.prefix.removesuffix("/")
        if not address.hosts or address.dataset or not TOPIC.fullmatch(self._prefix or "."):
            raise UsageError(
                f"{self.url} is not kafka://host:9092, or kafka://host:9092/prefix for topics "
                "that are named prefix.table"
            )
        self.options = self._take_options()
        """Once ours are taken out, these are librdkafka's."""
        if fixed := self.options.keys() & FIXED.keys():
            raise UsageError(f"{min(fixed)} cannot be set in {self.url}")
        self.key_field = self.options.pop("key_field", "") or "key"
        self.key_format = self._take_format("key_format")
        self.value_format = self._take_format("value_format")
        self.placeholder = self.options.pop("placeholder", "") or "__debezium_unavailable_value"
        self.skipped = frozenset(map(_place, filter(None, self.options.pop("skip", "").split(","))))
        self.registry = self._take_registry()

    def topic_of(self, table: Table) -> str:
        return f"{self._prefix}.{table.name}" if self._prefix else table.name

    def choice_for(self, table: Table) -> str:
        """A digest of all that decides, besides its messages, which rows a topic gives."""
        formats = self.key_field, self.key_format, self.value_format, self.placeholder
        return digest(self.topic_of(table), table.columns, table.exclude, self._name, formats)

    def masked(self, text: str) -> str:
        hidden = [it for name, it in self.options.items() if name.endswith(("password", "secret"))]
        for password in filter(None, [self.address.password, *hidden]):
            text = text.replace(password, "***")
        return text

    def _take_options(self) -> dict[str, str]:
        options = {}
        for name, value in self.address.options.items():
            self.address.take(name)
            with error_context(name):
                given = {"env": value} if name.endswith(_FROM_ENVIRONMENT) else value
                options[name.removesuffix(_FROM_ENVIRONMENT)] = secret(given, "text")
        return options

    def _take_format(self, option: str) -> str:
        if (format := self.options.pop(option, "auto")) not in _FORMATS:
            raise UsageError(f"{option}= in {self.url} is one of {', '.join(_FORMATS)}")
        return format

    def _take_registry(self) -> RegistrySettings | None:
        table: dict[str, Any] = {}
        for name in [it for it in self.options if it.partition(".")[0] == _REGISTRY]:
            setting, value = name.partition(".")[2] or "url", self.options.pop(name)
            is_number = setting in ("timeout", "max.retries") and value.isdecimal()
            table[setting] = int(value) if is_number else value
        if not table:
            return None
        with error_context(_REGISTRY), needing("schema-registry", "it"):
            from corrie.sources.live.schemas.registry import RegistrySettings

            return RegistrySettings(table)


def _place(text: str) -> tuple[str, int, int]:
    match text.split(":"):
        case [topic, partition, offset] if partition.isdecimal() and offset.isdecimal():
            return topic, int(partition), int(offset)
    raise UsageError(
        f"skip= takes TOPIC:PARTITION:OFFSET, or several with commas, not {text!r:.60}"
    )
