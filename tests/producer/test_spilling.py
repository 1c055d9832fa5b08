"""A producer whose buffers are files. The allowances are lowered, so that little data is enough."""

import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import corrie
from corrie.producer import cycle_builder, spilling
from corrie.store import MemoryStore

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux spills")

ROWS = 80_000


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(spilling, "ALLOWANCE_BYTES", 1)
    monkeypatch.setattr(spilling, "SCATTERED_SHARE", 0)
    monkeypatch.setattr(spilling, "BUNDLE_BYTES", 1 << 20)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def disk(folder):
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    if os.stat(folder).st_dev in {os.stat(it[1]).st_dev for it in mounts if it[2] == "tmpfs"}:
        pytest.skip("the temporary directory is in memory")
    return folder


def spilled_to(folder):
    return f" {folder}/#" in Path("/proc/self/maps").read_text()


def accounts(day, rows=ROWS):
    ids = np.arange(rows)
    names = pa.array(ids % 50_000).cast(pa.string())
    return pa.table({"id": ids, "name": names, "balance": ids / 3 + day, "score": ids / 7})


def stored(state, name="Account"):
    return pa.table(state[name].to_arrow()).sort_by("id").cast(accounts(0, 0).schema)


def publish_two_days(producer):
    producer.publish(accounts(1), type="Account", key="id")
    producer.publish(accounts(2), type="Account")


def test_a_spilled_producer_publishes_undoes_and_restores_like_any_other(disk):
    store, place = MemoryStore(), disk / "staging"
    place.mkdir()
    with corrie.Producer(store, staging=place) as producer:
        publish_two_days(producer)
        assert spilled_to(place) and not spilled_to(disk) and not list(place.iterdir())
        with pytest.raises(corrie.DataError, match="key"):
            producer.publish([accounts(3), accounts(4, 1)], type="Account")
        assert stored(producer.state) == accounts(2)
    with corrie.Producer(store) as producer:
        assert spilled_to(disk)
        producer.publish(accounts(2), type="Account")
        assert not producer.last_cycle.changed
    with corrie.Consumer(store) as consumer:
        assert stored(consumer.state) == accounts(2)


def test_input_that_waits_for_the_end_of_an_update_spills(disk, monkeypatch):
    monkeypatch.setattr(cycle_builder, "_MAX_COPIED_ROWS", 0)
    table = accounts(1)
    coded = table.set_column(1, "name", table["name"].dictionary_encode())
    with corrie.Producer(MemoryStore()) as producer:
        with producer.update() as update:
            update.replace_all(accounts(1, 10), type="Few", key="id")
            update.replace_all(coded, type="Account", key="id")
            assert spilled_to(disk)
        assert stored(producer.state) == table


@pytest.mark.parametrize("hindrance", ["absent", "full", "unwanted"])
def test_buffers_stay_in_memory_when_there_is_no_disk_for_them(folder, monkeypatch, hindrance):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if hindrance == "absent":
        monkeypatch.setattr(tempfile, "tempdir", str(folder / "absent"))
    staging = "memory" if hindrance == "unwanted" else None
    with corrie.Producer(MemoryStore(), staging=staging) as producer:
        if hindrance == "full":
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, limits[1]))
        try:
            publish_two_days(producer)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not spilled_to(folder)
        assert stored(producer.state) == accounts(2)


def test_a_file_that_grows_keeps_its_content_also_once_the_disk_is_full(disk):
    from corrie.engine.base.memory import Buffer

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with spilling.producer_resources(None, disk).in_use():
        buffer = Buffer.copy_of(b"kept")
        buffer.grow(64 << 20)
        buffer.grow(65 << 20)
        assert spilled_to(disk)
        resource.setrlimit(resource.RLIMIT_FSIZE, (65 << 20, limits[1]))
        try:
            buffer.grow(66 << 20)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not spilled_to(disk)
    assert bytes(memoryview(buffer)[:6]) == b"kept\0\0"
