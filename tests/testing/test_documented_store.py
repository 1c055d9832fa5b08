"""The back end that the manual shows passes the contract, through an entry point."""

import re
from importlib import metadata
from pathlib import Path

import pytest

from corrie.testing import StoreContract

PAGE = (Path(__file__).parents[2] / "docs/custom-store.md").read_text()
EXAMPLE = {}
exec(re.search(r"```python\n(import io\n.*?)```", PAGE, re.DOTALL)[1], EXAMPLE)
SqliteStore = EXAMPLE["SqliteStore"]


class TestSqliteStore(StoreContract):
    test_both_sides_ride_out_an_outage = None  # It has no server.

    @pytest.fixture
    def location(self, tmp_path, monkeypatch):
        point = metadata.EntryPoint("sqlite", f"{__name__}:SqliteStore", "corrie.stores")
        monkeypatch.setattr(metadata, "entry_points", lambda group: [point])
        return f"sqlite://{tmp_path}/store.db"
