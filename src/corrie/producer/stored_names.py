"""The names under which the next version's types and fields are stored; see `schema.aliases`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from corrie.engine.blobs.header import aliases_in
from corrie.engine.state import State
from corrie.errors import BlobError
from corrie.schema.aliases import Aliases
from corrie.schema.evolve import fields_lacking
from corrie.schema.name_history import Name, NameHistory
from corrie.schema.schemas import Schemas
from corrie.store.errors import VanishedError
from corrie.store.format import names
from corrie.store.format.tags import retired_of
from corrie.store.protocols import BlobStore
from corrie.store.read.fetching import fetch_header
from corrie.store.read.listing import Listing


@dataclass(frozen=True)
class StoredNames:
    aliases: Aliases
    retired: Mapping[Name, str] | None
    """`None` until the first change of schemas in a chain that Java or corrie 0.1 began."""
    returning: frozenset[str] = frozenset()
    """The types that get a field back under a stored name that it had before."""


def stored_names(store: BlobStore, prior: State | None, schemas: Schemas) -> StoredNames:
    if prior is None:
        return StoredNames(Aliases(), {})
    aliases, retired = aliases_in(prior.tags), retired_of(prior.tags, prior.state_tag)
    if schemas == prior.schemas:
        return StoredNames(aliases, retired)
    before = NameHistory(aliases, retired or {})
    if retired is None:
        before = before.with_past(_past_schemas(store))
    after = before.after(prior.schemas, schemas)
    returning = frozenset(
        name
        for name, added in fields_lacking(schemas, prior.schemas)
        if (after.aliases.of_type(name), after.aliases.of_field(name, added)) in before.retired
    )
    return StoredNames(after.aliases, after.retired, returning)


def _past_schemas(store: BlobStore) -> Iterator[Schemas]:
    """A producer writes a snapshot when the schemas change, so the snapshots have all of them."""
    blobs = Listing(store).blobs
    for version in sorted({it.version for it in blobs if it == names.snapshot(it.version)}):
        # Only the header blob has the schemas of the optional parts.
        blob = names.header(version) if names.header(version) in blobs else names.snapshot(version)
        with suppress(BlobError, VanishedError):
            if (header := fetch_header(store, blob)) is not None:
                yield aliases_in(header.tags).all_stored(header.schemas)
