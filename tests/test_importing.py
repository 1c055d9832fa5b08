"""`import corrie` loads what a reader needs, and the rest when it is first named."""

import pickle
import subprocess
import sys

import pytest

import corrie

PUBLISH_AT_EXIT = """
import atexit, dataclasses, sys, corrie

assert set(corrie.__all__) <= set(dir(corrie))
late = "producer engine.write engine.queries engine.tables.finders store.admin consumer.events"
assert not {f"corrie.{name}" for name in late.split()} & set(sys.modules)
assert corrie.consumer.events.RefreshFailed

@corrie.record(key="id")
@dataclasses.dataclass
class Item:
    id: int

@atexit.register
def publish():
    with corrie.Producer(sys.argv[1], Item) as producer:
        producer.publish([Item(7)])
"""


def test_the_producer_is_imported_when_it_is_named_even_at_exit(tmp_path):
    subprocess.run([sys.executable, "-c", PUBLISH_AT_EXIT, tmp_path], check=True)
    with corrie.Consumer(tmp_path, follow=False) as consumer:
        assert list(consumer.state["Item"]) == [7]


def test_every_public_name_is_there_and_no_other():
    assert all(hasattr(corrie, name) for name in corrie.__all__)
    assert corrie.producer.Producer is pickle.loads(pickle.dumps(corrie.Producer))
    with pytest.raises(AttributeError, match="'corrie' has no attribute 'Produce'"):
        _ = corrie.Produce


def test_publishing_a_file_does_not_import_pandas(tmp_path):
    (tmp_path / "pandas.py").write_text("open('imported', 'w'); raise ImportError")
    (tmp_path / "items.csv").write_text("id,name,day\n1,NA,2024-01-01\n")
    arguments = ["publish", "store", "items.csv", "--type", "Item", "--key", "id"]
    subprocess.run([sys.executable, "-m", "corrie", *arguments], cwd=tmp_path, check=True)
    assert not (tmp_path / "imported").exists()
