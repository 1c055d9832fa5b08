"""For your tests: states made from records, and the suites that a back end must pass."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from corrie.testing.states import state_of

if TYPE_CHECKING:
    from corrie.testing.announcers import AnnouncerContract
    from corrie.testing.stores import StoreContract

__all__ = ["AnnouncerContract", "StoreContract", "state_of"]

_CONTRACTS = {"AnnouncerContract": "announcers", "StoreContract": "stores"}


def __getattr__(name: str) -> object:
    """The suites need pytest, which `state_of` does not."""
    if name not in _CONTRACTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import pytest

    if not _CONTRACTS.keys() & globals().keys():
        suites = ("announcers", "files", "stores")
        pytest.register_assert_rewrite(*(f"{__name__}.{suite}" for suite in suites))
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_CONTRACTS[name]}"), name)
    return globals()[name]
