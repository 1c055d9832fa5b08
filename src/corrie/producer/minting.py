"""Version numbers. They must rise along the chain, and for Java have one number of digits."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeAlias

from corrie.errors import UsageError
from corrie.producer.reporting import log
from corrie.runtime import env

Minter: TypeAlias = Callable[[int | None], int]
"""Takes the prior version, or `None` for the first, and returns the next."""

_MAX_VERSION = 2**63 - 2  # One more is Java's "latest".


def timestamp_version(prior: int | None) -> int:
    """The UTC time to the second and three more digits, rising even if the clock steps back."""
    now = int(time.strftime("%Y%m%d%H%M%S", time.gmtime(env.time()))) * 1000 + 1
    if prior is None:
        return now
    # A chain that was numbered in another way keeps its number of digits.
    return max(now, prior + 1) if len(str(now)) == len(str(prior)) else prior + 1


def mint(minter: Minter, prior: int | None) -> int:
    version = minter(prior)
    lowest = 0 if prior is None else prior + 1
    if type(version) is not int or not lowest <= version <= _MAX_VERSION:
        raise UsageError(
            f"the minter gave {version!r}, but the next version must be an int "
            f"from {lowest} to {_MAX_VERSION}"
        )
    if prior is not None and len(str(version)) != len(str(prior)):
        log.warning("version %d has more digits than %d, which can mislead Java", version, prior)
    return version
