"""Checks of a consumer's arguments, so that a mistake shows at the call and not in a thread."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TypeAlias

from corrie.engine.blobs.selection import Selection
from corrie.errors import UsageError
from corrie.schema.classes import type_name_of
from corrie.store.read.loading import LoadFilter
from corrie.store.read.plan import Policy

Names: TypeAlias = str | type | Iterable[str | type]


def check_cache_dir(cache_dir: object, store: object) -> None:
    if cache_dir is None:
        return
    path = os.fspath(cache_dir) if isinstance(cache_dir, os.PathLike) else cache_dir
    if not isinstance(path, str) or not path or "://" in path:
        raise UsageError("cache_dir= takes the path of a folder on this host")
    if isinstance(store, str | os.PathLike) and _real(store) == _real(path):
        raise UsageError(f"cache_dir= is the store itself, {path}; give it a folder of its own")


def policy_of(allow_reload: bool, max_deltas: int | None) -> Policy:
    if max_deltas is not None and (type(max_deltas) is not int or max_deltas < 1):
        raise UsageError(f"max_deltas= takes a count from 1 up, not {max_deltas!r}")
    if max_deltas is not None and not allow_reload:
        raise UsageError("max_deltas= says when to reload, so it needs allow_reload=True")
    return Policy(allow_reload, max_deltas)


def wanted_of(
    include: Names | None, exclude: Names | None, parts: Iterable[str] | None
) -> LoadFilter:
    included, excluded = _names(include, "include"), _names(exclude, "exclude")
    if included == []:
        raise UsageError("include= is empty, which would load nothing; leave it out to load all")
    selection = Selection(included, excluded) if included or excluded else None
    return LoadFilter(selection, _names(parts, "parts"))


def wanted_arguments(wanted: LoadFilter) -> dict[str, list[str] | None]:
    """The arguments of `wanted_of` that give `wanted`, the same in every process."""
    selection = wanted.selection or Selection()
    given = {"include": selection.include, "exclude": selection.exclude, "parts": wanted.parts}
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
