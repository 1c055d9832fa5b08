"""Ready-made rules for `Producer(validators=[...])`.

Each judges the root type that `type` names, as a class or by name, or else every root type. A
share is a fraction of the prior count, so 0.05 is 5%; rules about shares pass when there was
nothing before. All cost time in proportion to the change, not to the dataset.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.runtime.arguments import checked_callback
from corrie.schema.classes import type_name_of
from corrie.schema.schemas import ObjectSchema
from corrie.store.format.tags import roots_of

__all__ = ["ChangedShare", "CountChange", "EachRecord", "MinCount", "NoNullKeys"]

_Type: TypeAlias = type | str

_EXAMPLES = 3


@dataclass(frozen=True)
class MinCount:
    """There are at least `count` records."""

    count: int
    _: KW_ONLY
    type: _Type | None = None

    def __post_init__(self) -> None:
        _require_limit(self, self.count)

    def __call__(self, old: State | None, new: State) -> Iterator[str]:
        for name in _names(self.type, new):
            if (count := _count(new, name)) < self.count:
                yield f"{name} has {count:,} records, fewer than the minimum of {self.count:,}"


@dataclass(frozen=True)
class CountChange:
    """The number of records rises or falls by at most `share`."""

    share: float
    _: KW_ONLY
    type: _Type | None = None

    def __post_init__(self) -> None:
        _require_limit(self, self.share)

    def __call__(self, old: State | None, new: State) -> Iterator[str]:
        for name in _names(self.type, new):
            before, after = _count(old, name), _count(new, name)
            if before and abs(after - before) / before > self.share:
                yield (
                    f"{name} went from {before:,} to {after:,} records, "
                    f"a change of more than {_percent(self.share)}"
                )


@dataclass(frozen=True)
class ChangedShare:
    """At most these shares of the records are added, removed or modified."""

    _: KW_ONLY
    added: float | None = None
    removed: float | None = None
    modified: float | None = None
    type: _Type | None = None

    def __post_init__(self) -> None:
        if not self._limits():
            raise UsageError("ChangedShare needs at least one of added=, removed= and modified=")
        for limit in self._limits().values():
            _require_limit(self, limit)

    def __call__(self, old: State | None, new: State) -> Iterator[str]:
        names = _names(self.type, new)
        if old is None:
            return
        diff = new.diff(old)
        for name in names:
            if not (before := _count(old, name)):
                continue
            for verb, limit in self._limits().items():
                if (count := len(getattr(diff[name], verb))) / before > limit:
                    yield (
                        f"{name} had {before:,} records and {count:,} were {verb}, "
                        f"more than {_percent(limit)}"
                    )

    def _limits(self) -> dict[str, float]:
        limits = {"added": self.added, "removed": self.removed, "modified": self.modified}
        return {verb: limit for verb, limit in limits.items() if limit is not None}


@dataclass(frozen=True)
class NoNullKeys:
    """No record that was added has a null in its primary key."""

    _: KW_ONLY
    type: _Type | None = None

    def __call__(self, old: State | None, new: State) -> Iterator[str]:
        for name in _names(self.type, new):
            if not _has_key(new, name):
                if self.type is not None:
                    yield f"{name} has no primary key, so NoNullKeys cannot judge it"
                continue
            keys = new[name] if old is None or name not in old else new.diff(old)[name].added
            null = [key for key in keys if key is None or (isinstance(key, tuple) and None in key)]
            if null:
                yield f"{name} has a null in {_some(null, 'key')}"


@dataclass(frozen=True)
class EachRecord:
    """`predicate(record)` is true of each record that was added or modified."""

    type: _Type
    predicate: Callable[[Any], object]
    _: KW_ONLY
    message: str | None = None
    """What the rule is, for the error. By default, the predicate's name."""

    def __post_init__(self) -> None:
        checked_callback(self.predicate, "predicate")

    def __call__(self, old: State | None, new: State) -> Iterator[str]:
        [name] = _names(self.type, new)
        keyed = _has_key(new, name)
        changed: Iterable[tuple[Any, Any]]
        if old is None or name not in old:
            table = new[self.type]
            changed = table.items() if keyed else enumerate(table.records())
        else:
            diff = new.diff(old)[self.type]
            modified = ((key, record) for key, (_, record) in diff.modified.items())
            changed = itertools.chain(diff.added.items(), modified)
        bad = [key if keyed else record for key, record in changed if not self.predicate(record)]
        if bad:
            rule = self.message or getattr(self.predicate, "__name__", repr(self.predicate))
            yield f"{name} breaks the rule {rule!r} in {_some(bad, 'key' if keyed else 'record')}"


def _names(wanted: _Type | None, state: State) -> list[str]:
    if wanted is None:
        return sorted(roots_of(state.tags, state.state_tag) or ())
    name = wanted if isinstance(wanted, str) else type_name_of(wanted)
    if name not in state:
        raise UsageError(f"there is no type {name}, only {', '.join(sorted(state.schemas))}")
    return [name]


def _count(state: State | None, name: str) -> int:
    return state.sizes()[name].records if state is not None and name in state else 0


def _has_key(state: State, name: str) -> bool:
    schema = state.schemas[name]
    return isinstance(schema, ObjectSchema) and bool(schema.key)


def _require_limit(rule: object, limit: object) -> None:
    if isinstance(limit, bool) or not isinstance(limit, int | float) or not limit >= 0:
        raise UsageError(f"{type(rule).__name__} takes a number from 0 up, not {limit!r}")


def _percent(share: float) -> str:
    return f"{share * 100:g}%"


def _some(items: list[Any], noun: str) -> str:
    shown = ", ".join(f"{item!r:.100}" for item in items[:_EXAMPLES])
    if len(items) == 1:
        return f"the {noun} {shown}"
    return f"{len(items):,} {noun}s, such as {shown}"
