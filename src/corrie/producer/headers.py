"""The header of a new version: a fresh state tag, the tags that Java writes, and corrie's own."""

from __future__ import annotations

from collections.abc import Mapping

from corrie.engine.blobs.header import MAX_TAG_BYTES, Header, aliases_in, with_aliases
from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.producer.model import Model
from corrie.producer.settings import Parts, text_mapping
from corrie.producer.stored_names import StoredNames
from corrie.store.format import tags

_MAX_USER_TAGS = 1000


def checked_tags(given: Mapping[str, str] | None) -> dict[str, str]:
    found = {} if given is None else text_mapping(given, "tags")
    if len(found) > _MAX_USER_TAGS:
        raise UsageError(f"a version takes at most {_MAX_USER_TAGS:,} tags; publish them as data")
    for name, value in found.items():
        if name.startswith(tags.RESERVED_PREFIXES):
            raise UsageError(f"the tag {name!r} has a reserved prefix; choose another name")
        if max(_stored_bytes(name), _stored_bytes(value)) > MAX_TAG_BYTES:
            raise UsageError(f"the tag {name!r:.60} is over {MAX_TAG_BYTES:,} bytes; shorten it")
    return found


def next_header(
    prior: State | None,
    version: int,
    model: Model,
    names: StoredNames,
    *,
    parts: Parts,
    schema_changed: bool,
    start_time: float,
    extra_tags: Mapping[str, str],
) -> Header:
    state_tag = tags.new_state_tag()
    all_tags = {
        **extra_tags,
        tags.VERSION_TAG: str(version),
        tags.COUNTER_TAG: str((0 if prior is None else tags.counter_of(prior.tags)) + 1),
        tags.CYCLE_START_TAG: str(int(start_time * 1000)),
        **model.schema_tags(names.aliases),
        tags.ROOTS_TAG: tags.encode_roots(model.roots, state_tag),
    }
    if names.retired is not None:
        all_tags |= tags.retired_tags(names.retired, state_tag)
    if schema_changed:
        all_tags[tags.SCHEMA_CHANGED_TAG] = "true"
    if parts:
        all_tags[tags.PARTS_TAG] = tags.encode_parts(parts)
    origin_tag = tags.NO_STATE_TAG if prior is None else prior.state_tag
    return Header(origin_tag, state_tag, model.schemas, all_tags)


def reverse_header(header: Header, prior: State) -> Header:
    """A reverse delta is in the new schemas, but carries the tags of the state that it gives."""
    prior_tags = with_aliases(prior.tags, aliases_in(header.tags))
    return Header(header.destination_tag, header.origin_tag, header.schemas, prior_tags)


def _stored_bytes(text: str) -> int:
    """In Java's modified UTF-8, where NUL takes two bytes and an astral character six."""
    astral = 0 if text.isascii() else sum(character > "\uffff" for character in text)
    return len(text.encode(errors="surrogatepass")) + text.count("\0") + 2 * astral
