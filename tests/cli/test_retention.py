"""The commands that add versions for as long as they run, and remove old ones as they go."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

import corrie
from corrie.testing.helpers import Item, put_item


@contextmanager
def running(*arguments):
    line = [sys.executable, "-m", "corrie", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.terminate()
    assert child.returncode == 0


def test_publish_every_removes_old_versions(tmp_path):
    store, data, draft = tmp_path / "store", tmp_path / "data.csv", tmp_path / "draft"
    data.write_text("id,n\n1,0\n")
    flags = ["--type", "T", "--key", "id", "--every", "0.01s", "--keep", "2", "--keep-for", "0s"]
    with running("publish", store, data, *flags) as child:
        first = int(child.stdout.readline())
        for number in range(1, 9):
            draft.write_text(f"id,n\n1,{number}\n")
            draft.replace(data)
            last = int(child.stdout.readline())
    versions = [entry.version for entry in corrie.log(store)]
    assert versions[0] == last and first not in versions and len(versions) >= 2
    assert corrie.verify(store).ok


def test_copy_follow_removes_old_versions_from_the_mirror_alone(tmp_path):
    source, mirror = tmp_path / "source", tmp_path / "mirror"
    with corrie.Producer(source, Item, snapshot_every=2) as producer:
        versions = [put_item(producer, 0)]
        with running("copy", source, mirror, "--follow", "--poll", "0.01s", "--keep", "1") as child:
            for item_id in range(1, 8):
                assert int(child.stdout.readline()) == versions[-1]
                versions.append(put_item(producer, item_id))
            assert int(child.stdout.readline()) == versions[-1]
    assert len(corrie.log(source)) == 8
    assert [entry.version for entry in corrie.log(mirror)][:1] == versions[-1:]
    assert len(corrie.log(mirror)) <= 4 and corrie.verify(mirror).ok


@pytest.mark.parametrize(
    ("name", "written_bytes"), [("snapshot-*", 100), ("snapshot-*", 0), ("announced.version", 0)]
)
def test_copy_follow_waits_for_a_file_that_is_half_written_as_it_starts(
    tmp_path, name, written_bytes
):
    source, mirror = tmp_path / "source", tmp_path / "mirror"
    with corrie.Producer(source, Item) as producer:
        version = put_item(producer, 0)
    (file,) = source.glob(name)
    whole = file.read_bytes()
    file.write_bytes(whole[:written_bytes])
    with running("copy", source, mirror, "--follow", "--poll", "0.01s") as child:
        assert "the mirror is falling behind" in child.stderr.readline()
        file.write_bytes(whole)
        assert int(child.stdout.readline()) == version
    assert corrie.verify(mirror).ok


def test_copy_follow_of_a_misspelt_store_fails_at_once(run):
    assert "nothing is published" in run("copy misspelt mirror --follow", exit_code=1).stderr
