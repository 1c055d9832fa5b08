"""A consumer's arguments, checked once, so that a mistake shows at the call and not in a thread."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from corrie.consumer.indexes import DeclaredIndexes
from corrie.engine.base.resources import Resources
from corrie.engine.blobs.selection import Selection
from corrie.errors import UsageError
from corrie.schema.classes import type_name_of
from corrie.store.backends.opening import AnnouncerLike, StoreLike
from corrie.store.read.loading import LoadFilter
from corrie.store.read.plan import Policy

Names: TypeAlias = str | type | Iterable[str | type]


@dataclass(frozen=True, repr=False)  # The store's URL may hold a password.
class ConsumerConfig:
    store: StoreLike
    announcer: AnnouncerLike | None
    follows: bool
    version: int | None
    """The version to load first, if not the announced one."""
    poll_seconds: float | None
    jitter_seconds: float
    warn_after_seconds: float | None
    load_filter: LoadFilter
    policy: Policy
    cache_dir: str | os.PathLike[str] | None
    is_shared: bool
    indexes: DeclaredIndexes
    resources: Resources

    def __post_init__(self) -> None:
        if self.poll_seconds == 0:
            raise UsageError("poll= must be above 0; follow=False turns polling off")
        if self.follows and self.version is not None:
            raise UsageError("a consumer either follows or stays at version=; choose one")
        if self.cache_dir is not None:
            _check_cache_dir(self.cache_dir, self.store)

    def portable_arguments(self) -> dict[str, Any] | None:
        """The arguments for such a consumer elsewhere; `None` if the store is an object."""
        if not isinstance(self.store, str | os.PathLike):
            return None
        is_url = isinstance(self.store, str) and "://" in self.store
        return {
            "store": self.store if is_url else _absolute(self.store),
            "announcer": self.announcer if isinstance(self.announcer, str) else None,
            "poll": self.poll_seconds,
            "jitter": self.jitter_seconds,
            "warn_after": self.warn_after_seconds,
            **filter_arguments(self.load_filter),
            "allow_reload": self.policy.allow_reload,
            "max_deltas": self.policy.max_deltas,
            "cache_dir": None if self.cache_dir is None else _absolute(self.cache_dir),
            "shared": self.is_shared,
            "indexes": dict(self.indexes),
            "threads": self.resources.threads,
        }


def policy_of(allow_reload: bool, max_deltas: int | None) -> Policy:
    if max_deltas is not None and (type(max_deltas) is not int or max_deltas < 1):
        raise UsageError(f"max_deltas= takes a count from 1 up, not {max_deltas!r}")
    if max_deltas is not None and not allow_reload:
        raise UsageError("max_deltas= says when to reload, so it needs allow_reload=True")
    return Policy(allow_reload, max_deltas)


def load_filter_of(
    include: Names | None, exclude: Names | None, parts: Iterable[str] | None
) -> LoadFilter:
    included, excluded = _names(include, "include"), _names(exclude, "exclude")
    if included == []:
        raise UsageError("include= is empty, which would load nothing; leave it out to load all")
    selection = Selection(included, excluded) if included or excluded else None
    return LoadFilter(selection, _names(parts, "parts"))


def filter_arguments(load_filter: LoadFilter) -> dict[str, list[str] | None]:
    """The arguments of `load_filter_of` that give `load_filter`, the same in every process."""
    selection = load_filter.selection or Selection()
    given = {"include": selection.include, "exclude": selection.exclude, "parts": load_filter.parts}
    return {name: None if names is None else sorted(names) for name, names in given.items()}


def _names(names: Names | None, argument: str) -> list[str] | None:
    if names is None:
        return None
    given = [names] if isinstance(names, str | type) or not isinstance(names, Iterable) else names
    found = []
    for name in given:
        if not isinstance(name, str | type):
            raise UsageError(f"{argument}= takes names or classes, not {name!r}")
        found.append(name if isinstance(name, str) else type_name_of(name))
    return found


def _real(path: str | os.PathLike[str]) -> str:
    return os.path.realpath(os.path.expanduser(str(os.fspath(path)).removeprefix("file://")))


def _check_cache_dir(cache_dir: object, store: object) -> None:
    path = os.fspath(cache_dir) if isinstance(cache_dir, os.PathLike) else cache_dir
    if not isinstance(path, str) or not path or "://" in path:
        raise UsageError("cache_dir= takes the path of a folder on this host")
    if isinstance(store, str | os.PathLike) and _real(store) == _real(path):
        raise UsageError(f"cache_dir= is the store itself, {path}; give it a folder of its own")


def _absolute(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))
