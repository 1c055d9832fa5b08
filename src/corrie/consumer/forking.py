"""Consumers in a forked child: each keeps its state, and gets new locks, clients and threads."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from weakref import WeakKeyDictionary

log = logging.getLogger("corrie.consumer")

_revivals: WeakKeyDictionary[object, Callable[[object], None]] = WeakKeyDictionary()


def revive_after_fork(owner: object, revive: Callable[..., None]) -> None:
    """Calls `revive(owner)` in every child that is forked while `owner` lives."""
    _revivals[owner] = revive


def _revive_all() -> None:
    for owner, revive in list(_revivals.items()):
        try:
            revive(owner)
        except Exception:
            log.exception("%r cannot go on following in process %d", owner, os.getpid())


os.register_at_fork(after_in_child=_revive_all)
