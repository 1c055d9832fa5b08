import subprocess
import sys
from dataclasses import dataclass

import pyarrow as pa
import pytest

import corrie
from corrie.testing import state_of
from corrie.testing.helpers import Item


@corrie.record(key="name")
@dataclass
class Shelf:
    name: str
    items: list[Item]


def test_a_state_of_objects_has_tables_indexes_and_diffs():
    old = state_of([Shelf("a", [Item(1, "x")])], [Item(2, "y")])
    new = state_of([Shelf("a", [Item(1, "z")]), Item(2, "y")], version=2)
    assert (old.version, new.version, sorted(old[Item])) == (1, 2, [1, 2])
    assert [shelf.name for shelf in new[Shelf].by("items.label")["z"]] == ["a"]
    assert list(new.diff(old)[Item].modified) == [1]


@pytest.mark.parametrize("rows", [[{"id": 1}], pa.table({"id": [1]})])
def test_a_state_needs_no_class(rows):
    assert state_of(rows, type="T", key="id")["T"][1].id == 1


def test_a_type_may_be_empty_and_a_key_may_not_repeat():
    assert len(state_of(types=[Item])[Item]) == 0
    with pytest.raises(corrie.DataError):
        state_of([Item(1, "x"), Item(1, "y")])


def test_it_needs_no_pytest_and_corrie_imports_no_client():
    code = "import sys, corrie.testing; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"pytest", "urllib3", "boto3", "azure", "redis", "psycopg", "pika"}
