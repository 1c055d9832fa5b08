"""Loading what a command reads, and keys from their text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from corrie.cli.output import busy
from corrie.consumer import Consumer
from corrie.engine.blobs.header import Header
from corrie.engine.state import State
from corrie.engine.tables.table import Table, type_name_in
from corrie.errors import BlobError, UsageError
from corrie.store.backends.opening import open_store
from corrie.store.format import names
from corrie.store.format.announcement import read_announcement
from corrie.store.read.fetching import fetch_header
from corrie.tools.keys import parse_key


def load(store: str, version: int | None, only: str | None = None) -> State:
    with busy("loading"), Consumer(store, follow=False, version=version, include=only) as consumer:
        return consumer.state


def load_table(store: str, version: int | None, type_name: str) -> Table[Any]:
    """Loads only this type, if the announced version's header shows that it exists."""
    header = announced_header(store) if version is None else None
    only = None if header is None else type_name_in(header.schemas, type_name)
    return load(store, version, only)[type_name]


def announced_header(store: str) -> Header | None:
    """Returns `None` if it cannot be read. A full load then does without, or says what is wrong."""
    with open_store(store) as opened:
        announcement = read_announcement(opened)
        if announcement is None:
            return None
        try:
            return fetch_header(opened, names.header(announcement.version))
        except BlobError:
            return None


def typed_key(table: Table[Any], texts: Sequence[str]) -> Any:
    """Parses a key. The wrong number of values is a usage error, so it exits with 2, not 1."""
    try:
        return parse_key(table, texts)
    except UsageError as error:
        if not table.schema.key:
            raise
        raise click.UsageError(str(error)) from error
