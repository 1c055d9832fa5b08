"""A producer's settings, checked before it touches the store; see docs/producer-reference.md."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from corrie.engine.base.resources import Resources
from corrie.errors import UsageError
from corrie.producer.minting import Minter
from corrie.producer.validation import Validator
from corrie.schema.classes import type_name_of
from corrie.store.admin.retention import Retention

if TYPE_CHECKING:
    from corrie.engine.state import State

TypeLike: TypeAlias = type | str
Compression: TypeAlias = Literal["gzip", "zstd"]
Metadata: TypeAlias = Mapping[str, str] | Callable[["State"], Mapping[str, str]]
Parts: TypeAlias = Mapping[str, frozenset[str]]


@dataclass(frozen=True)
class Settings:
    validators: tuple[Validator, ...]
    check_integrity: bool
    staging: str | os.PathLike[str] | None
    compression: Compression | None
    snapshot_every: int | None
    snapshot_executor: Executor | None
    target_shard_bytes: int | None
    fill_fewest_shards: bool
    minter: Minter
    metadata: Metadata
    parts: Parts | None
    retention: Retention
    heartbeat_seconds: float | None
    wait_seconds: float
    dry_run: bool
    resources: Resources

    def __post_init__(self) -> None:
        every, shard_bytes = self.snapshot_every, self.target_shard_bytes
        _require(self.compression in (None, "gzip", "zstd"), "compression", "'gzip' or 'zstd'")
        _require(every is None or is_count(every), "snapshot_every", "a count from 1 up")
        _require(
            shard_bytes is None or is_count(shard_bytes), "target_shard_bytes", "a count from 1 up"
        )
        _require(callable(self.minter), "minter", "a function of the prior version")
        _require(self.heartbeat_seconds != 0, "heartbeat", "a time above 0, or None for none")
        _require(
            self.snapshot_executor is None or hasattr(self.snapshot_executor, "submit"),
            "snapshot_executor",
            "an executor that runs threads",
        )
        _require(
            self.staging in (None, "memory")
            or (isinstance(self.staging, str | os.PathLike) and os.path.isdir(self.staging)),
            "staging",
            f"'memory' or a directory that exists, not {self.staging!r}",
        )
        if not callable(self.metadata):
            text_mapping(self.metadata, "metadata")

    def metadata_for(self, state: State) -> dict[str, str]:
        found = self.metadata(state) if callable(self.metadata) else self.metadata
        return text_mapping(found, "metadata")


def is_count(value: object) -> bool:
    return type(value) is int and value >= 1


def text_mapping(given: object, setting: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise UsageError(f"{setting}= takes a mapping from str to str")
    for name, value in given.items():
        if not (isinstance(name, str) and isinstance(value, str)):
            raise UsageError(f"{setting}= holds only text, so use str() on {name!r}: {value!r:.60}")
    return dict(given)


def name_of(given: TypeLike) -> str:
    if not isinstance(given, str | type):
        raise UsageError(f"a type is a class or a name, not {given!r:.60}")
    return given if isinstance(given, str) else type_name_of(given)


def names_of(given: TypeLike | Iterable[TypeLike]) -> frozenset[str]:
    if isinstance(given, str | type) or not isinstance(given, Iterable):
        return frozenset([name_of(given)])
    return frozenset(map(name_of, given))


def checked_parts(given: Mapping[str, Collection[TypeLike]] | None) -> Parts | None:
    if given is None:
        return None
    _require(isinstance(given, Mapping), "parts", "a mapping from a part's name to its types")
    parts: dict[str, frozenset[str]] = {}
    for part, types in given.items():
        if not (isinstance(part, str) and re.fullmatch(r"\w{1,64}", part, re.ASCII)):
            raise UsageError(f"the part {part!r} goes into file names; use letters, digits and _")
        names = names_of(types)
        for other, taken in parts.items():
            if names & taken:
                raise UsageError(f"{min(names & taken)} is in both parts {other} and {part}")
        parts[part] = names
    return parts


def _require(holds: bool, setting: str, wanted: str) -> None:
    if not holds:
        raise UsageError(f"{setting}= takes {wanted}")
