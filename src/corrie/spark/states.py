"""Sends a version of a dataset to the executors. Each executor's host maps it once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from corrie.consumer.pickling import StateUnpickler
from corrie.engine.tables.table import Table
from corrie.errors import UsageError


@dataclass(frozen=True)
class RemoteTable:
    unpickler: StateUnpickler
    version: int
    state_tag: int
    model: type | str

    @classmethod
    def of(cls, table: Table[Any], model: type | str) -> RemoteTable:
        unpickler, version, state_tag = table.origin
        if not isinstance(unpickler, StateUnpickler):
            raise UsageError(
                "executors cannot reach this state; take it from a Consumer whose store is a path "
                "or a URL"
            )
        arguments = unpickler.arguments
        cache_dir = arguments["cache_dir"] if arguments["shared"] else None
        own = {"shared": True, "cache_dir": cache_dir, "announcer": None, "indexes": None}
        return cls(replace(unpickler, arguments=arguments | own), version, state_tag, model)

    def load(self) -> Table[Any]:
        return self.unpickler(self.version, self.state_tag)[self.model]


def load_all(tables: Mapping[str, RemoteTable]) -> dict[str, Table[Any]]:
    return {name: table.load() for name, table in tables.items()}
