import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import corrie
from corrie import Consumer, Producer
from corrie.store import DirectoryStore
from corrie.testing.helpers import Item, eventually, labels, put_item

pytestmark = pytest.mark.slow

VECTORS = Path(__file__).parents[1] / "compat/vectors"


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def mirror(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def producer(source):
    with Producer(source, Item, snapshot_every=3) as producer:
        put_item(producer, 0)
        yield producer


def blobs(store):
    return {path.name: path.read_bytes() for path in store.glob("*-*")}


@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_a_mirror_has_the_same_blobs_and_gets_only_what_is_new(source, mirror, compression):
    settings = {"compression": compression, "parts": {"text": ["String"]}, "snapshot_every": 3}
    for batch in (range(1), range(1, 2), range(2, 9)):
        before = blobs(mirror)
        with Producer(source, Item, **settings) as producer:
            for item_id in batch:
                put_item(producer, item_id, str(item_id))
        copied = corrie.copy(source, mirror)
        new = [data for name, data in blobs(source).items() if name not in before]
        assert blobs(mirror) == blobs(source)
        assert (copied.version, copied.blobs) == (producer.version, len(new))
        assert copied.size_bytes == sum(map(len, new))
    assert corrie.copy(source, mirror).blobs == 0
    assert corrie.verify(mirror).problems == []
    assert Consumer(mirror, follow=False).status().producer == "stopped"


def test_catching_up_lists_neither_store(source, mirror, producer):
    class Unlisted(DirectoryStore):
        def list(self, folder):
            raise AssertionError("it was listed")

    for item_id in range(1, 8):
        put_item(producer, item_id)
        if item_id % 2:
            assert corrie.copy(Unlisted(source), Unlisted(mirror)).version == producer.version


def test_a_pin_is_mirrored_and_lifted(source, mirror, producer):
    first, second = producer.version, put_item(producer, 1)
    corrie.copy(source, mirror)
    consumer = Consumer(mirror, follow=False)
    corrie.pin(source, first)
    third = put_item(producer, 2)
    assert corrie.copy(source, mirror).version == consumer.refresh().version == first
    assert [entry.version for entry in corrie.log(mirror)] == [third, second, first]
    corrie.unpin(source)
    assert corrie.copy(source, mirror).version == consumer.refresh().version == third


def test_a_mirror_that_fell_behind_retention_goes_on_from_a_snapshot(source, mirror, producer):
    corrie.copy(source, mirror)
    consumer = Consumer(mirror, follow=False)
    for item_id in range(1, 11):
        put_item(producer, item_id)
    corrie.clean(source, keep=1)
    corrie.copy(source, mirror)
    assert len(consumer.refresh()[Item]) == 11


def test_what_was_cleaned_from_a_mirror_is_not_copied_again(source, mirror, producer):
    for item_id in range(1, 11):
        put_item(producer, item_id)
    corrie.copy(source, mirror)
    cleaned = corrie.clean(mirror, keep=1)
    put_item(producer, 11)
    corrie.copy(source, mirror)
    assert cleaned.names and not blobs(mirror).keys() & set(cleaned.names)
    assert len(Consumer(mirror, follow=False).state[Item]) == 12


def zeroed_from_its_tags(sound):
    return sound[: sound.index(b"hollow.")].ljust(len(sound), b"\0")


def flipped(sound):
    return sound[:-20] + bytes([sound[-20] ^ 1]) + sound[-19:]


@pytest.mark.parametrize(
    ("kind", "harm", "cause"),
    [
        ("delta", flipped, "checksum does not match"),
        ("delta", lambda sound: sound[:-20], "cut short"),
        ("delta", zeroed_from_its_tags, "only zeros"),
        ("delta", None, "cannot be mirrored"),
        ("delta_text", flipped, "checksum does not match"),
        ("delta_text", lambda sound: sound[:-20], "cut short"),
        ("delta_text", None, "cannot be mirrored"),
    ],
)
def test_a_version_with_a_bad_blob_is_not_announced(source, mirror, kind, harm, cause):
    with Producer(source, Item, parts={"text": ["String"]}, snapshot_every=3) as producer:
        put_item(producer, 0)
        first = corrie.copy(source, mirror).version
        delta = source / f"{kind}-{first}-{put_item(producer, 1, 'new')}"
        sound = delta.read_bytes()
        delta.unlink()
        if harm:
            delta.write_bytes(harm(sound))
        with pytest.raises(corrie.CorrieError, match=cause):
            corrie.copy(source, mirror)
        assert Consumer(mirror, follow=False).version == first
        delta.write_bytes(sound)
        corrie.copy(source, mirror)
    assert corrie.verify(mirror).problems == []


@pytest.mark.parametrize("kind", ["reversedelta", "reversedelta_text", "snapshot_text", "header"])
def test_deleting_a_damaged_blob_lets_the_copy_go_on(source, mirror, kind):
    with Producer(source, Item, parts={"text": ["String"]}, snapshot_every=1) as producer:
        put_item(producer, 0)
        corrie.copy(source, mirror)
        second = put_item(producer, 1, "new")
    (path,) = source.glob(f"{kind}-{second}*")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(corrie.BlobError, match=f"{path.name} .* in .*source, or delete it"):
        corrie.copy(source, mirror)
    path.unlink()
    assert corrie.copy(source, mirror).version == Consumer(mirror, follow=False).version == second
    assert not any("its part" in problem for problem in corrie.verify(mirror).problems)


@pytest.mark.parametrize("kind", ["snapshot", "snapshot_text"])
def test_a_mirror_gets_back_what_it_lost_of_the_snapshot_in_use(source, mirror, kind):
    with Producer(source, Item, parts={"text": ["String"]}, snapshot_every=3) as producer:
        first = put_item(producer, 0)
        corrie.copy(source, mirror)
        (mirror / f"{kind}-{first}").unlink()
        put_item(producer, 1)
    corrie.copy(source, mirror)
    assert blobs(mirror) == blobs(source)


@pytest.mark.parametrize(("side", "kind"), [("source", "header"), ("mirror", "snapshot")])
def test_damage_to_what_was_copied_before_does_not_stop_a_copy(
    source, mirror, producer, side, kind
):
    first = corrie.copy(source, mirror).version
    source.with_name(side).joinpath(f"{kind}-{first}").write_bytes(b"junk" * 5)
    second = put_item(producer, 1)
    assert corrie.copy(source, mirror).version == second


def test_every_blob_comes_with_its_own_parts_when_the_parts_change(source, mirror):
    for item_id, parts in enumerate([{"text": ["String"]}, {"words": ["String"]}, {}]):
        with Producer(source, Item, parts=parts) as producer:
            put_item(producer, item_id, str(item_id))
        corrie.copy(source, mirror)
        assert blobs(mirror) == blobs(source)


@pytest.mark.parametrize("vector", sorted(VECTORS.glob("*/store")), ids=lambda it: it.parent.name)
def test_no_blob_of_javas_is_mirrored_before_it_is_whole(source, mirror, vector):
    shutil.copytree(vector, source)
    corrie.copy(source, mirror)
    whole = {name: data for name, data in blobs(mirror).items() if not name.startswith("header")}
    assert whole
    for name, data in whole.items():
        shutil.rmtree(mirror, ignore_errors=True)
        (source / name).write_bytes(data[:-1])
        with pytest.raises(corrie.BlobError, match=f"{name} .*cannot be used.*Java.* in .*source"):
            corrie.copy(source, mirror)
        (source / name).write_bytes(data)


def test_a_snapshot_that_is_finished_during_a_copy_comes_with_its_parts(source, mirror, tmp_path):
    class Finishing(DirectoryStore):
        def open(self, name):
            stream = super().open(name)
            if name in late:
                finish()
            return stream

    def finish():
        shutil.copytree(aside, source, dirs_exist_ok=True)

    with Producer(source, Item, parts={"text": ["String"]}, snapshot_every=1) as producer:
        put_item(producer, 0)
        version = put_item(producer, 1)
    late, aside = [f"snapshot_text-{version}", f"snapshot-{version}"], tmp_path / "aside"
    aside.mkdir()
    for name in late:
        (source / name).rename(aside / name)
    assert corrie.copy(Finishing(source), mirror).version == version
    assert corrie.verify(mirror).problems == []
    finish()
    corrie.copy(source, mirror)
    assert corrie.verify(mirror).problems == []


def test_a_mirror_can_be_promoted_and_is_then_left_alone(source, mirror, producer):
    corrie.copy(source, mirror)
    with Producer(mirror, Item) as promoted:
        put_item(promoted, 1, "own")
    put_item(producer, 1, "source's")
    with pytest.raises(corrie.UsageError, match="a producer has written to"):
        corrie.copy(source, mirror)
    assert labels(Consumer(mirror, follow=False).state) == {0: "", 1: "own"}


def test_the_wrong_stores_are_refused(source, mirror, producer, tmp_path):
    with pytest.raises(corrie.StoreError, match="nothing is published"):
        corrie.copy(tmp_path / "misspelt", mirror)
    assert not mirror.exists()
    with pytest.raises(corrie.UsageError, match="copied to itself"):
        corrie.copy(source, source)
    corrie.copy(source, mirror)
    with pytest.raises(corrie.UsageError, match="a producer has written to"):
        corrie.copy(mirror, source)
    with Producer(tmp_path / "other", Item) as other:
        put_item(other, 0)
    with pytest.raises(corrie.UsageError, match="holds another dataset"):
        corrie.copy(tmp_path / "other", mirror)


def test_javas_chain_is_mirrored_as_it_grows_and_is_pinned(source, mirror):
    shutil.copytree(VECTORS / "04-lists/store", source)
    first, second, third = (entry.version for entry in reversed(corrie.log(source)))
    for version in (second, third, first, third):
        (source / "announced.version").write_text(str(version))
        assert corrie.copy(source, mirror).version == Consumer(mirror, follow=False).version
        assert Consumer(mirror, follow=False).version == version
        if version == second:
            assert not any(str(third) in name for name in blobs(mirror))
    assert blobs(mirror) == blobs(source)


def test_the_command_follows_through_an_outage_until_it_is_ended(source, mirror, producer):
    line = [sys.executable, "-m", "corrie", "copy", source, mirror, "--follow", "--poll", "0.02s"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as copy:
        try:
            assert int(copy.stdout.readline()) == producer.version
            away = source.rename(source.with_name("away"))
            eventually(lambda: "falling behind" in copy.stderr.readline())
            away.rename(source)
            version = put_item(producer, 1)
            assert int(copy.stdout.readline()) == version == Consumer(mirror, follow=False).version
        finally:
            copy.terminate()
    assert copy.returncode == 0
