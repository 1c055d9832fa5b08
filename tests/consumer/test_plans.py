"""Which blobs a consumer takes, and how it goes round those that are bad or gone."""

import shutil
from dataclasses import make_dataclass
from pathlib import Path

import pytest

import corrie
from corrie import Consumer
from corrie.consumer import events
from tests.consumer.stores import (
    Item,
    Link,
    bump,
    content,
    counting,
    damage,
    items,
    overwrite,
    put,
    wipe,
)

VECTORS = Path(__file__).parents[1] / "compat/vectors"


def kinds(link):
    found = [name.split("-")[0] for name in link.opened()]
    link.calls.clear()
    return found


def still(link, **settings):
    consumer = Consumer(link, follow=False, **settings)
    link.calls.clear()
    return consumer


def test_one_step_reads_the_announcement_and_one_delta(link, producer):
    consumer, first = still(link), producer.version
    (second,) = bump(producer, 1)
    consumer.refresh()
    assert [name for _, name, _ in link.calls] == ["announced.version", f"delta-{first}-{second}"]


def test_an_idle_poll_is_one_small_read(link, producer):
    still(link).refresh()
    assert link.calls == [("read", "announced.version", True)]


def test_a_long_way_forward_and_back_needs_no_listing(link, start):
    link.may_list = False
    producer = start(size=20_000)
    consumer, first, before = still(link), producer.version, content(producer.state)
    bump(producer, 150)
    assert content(consumer.refresh()) == content(producer.state)
    assert kinds(link) == ["delta"] * 150
    assert content(consumer.refresh(to=first)) == before
    assert kinds(link) == ["reversedelta"] * 150
    assert content(still(link).state) == content(producer.state)


def test_a_snapshot_is_taken_when_it_is_fewer_bytes(link, start):
    producer = start(snapshot_every=1)
    consumer = still(link)
    for edition in (1, 2, 3):
        producer.publish(items(2000, edition))
    assert content(consumer.refresh()) == content(producer.state)
    assert kinds(link) == ["snapshot"]


def test_max_deltas_prefers_a_snapshot_to_a_longer_run(link, start):
    producer = start(snapshot_every=1)
    consumer = still(link, max_deltas=3)
    bump(producer, 3)
    consumer.refresh()
    assert kinds(link) == ["delta"] * 3
    bump(producer, 4)
    consumer.refresh()
    assert kinds(link) == ["snapshot"]


def test_without_reloading_a_broken_chain_is_an_error_that_names_the_setting(link, start):
    producer = start(snapshot_every=1)
    consumer, first = still(link, allow_reload=False), producer.version
    second, _ = bump(producer, 2)
    link.store.delete(f"delta-{first}-{second}")
    with pytest.raises(corrie.VersionError, match="allow_reload=True"):
        consumer.refresh()
    assert consumer.version == first
    assert consumer.status().condition == "failing"


def test_a_bad_delta_is_gone_round_by_a_snapshot(link, start):
    producer = start(snapshot_every=1)
    seen = []
    consumer, first = still(link, listeners=[seen.append]), producer.version
    (second,) = bump(producer, 1)
    damage(link.store, f"delta-{first}-{second}")
    assert content(consumer.refresh()) == content(producer.state)
    assert [e.name for e in seen if isinstance(e, events.BlobRejected)] == [
        f"delta-{first}-{second}"
    ]


def test_with_no_way_round_the_last_good_state_stays(link, producer):
    consumer, first = still(link), producer.version
    second, third = bump(producer, 2)
    damage(link.store, f"delta-{second}-{third}")
    with pytest.raises(corrie.BlobError, match=f"delta-{second}-{third}"):
        consumer.refresh()
    assert consumer.version == first
    assert "snapshot" not in kinds(link)


def test_a_bad_snapshot_and_a_bad_header_are_gone_round(link, start):
    producer = start(snapshot_every=1)
    last = bump(producer, 3)[-1]
    damage(link.store, f"snapshot-{last}")
    damage(link.store, f"header-{last}")
    assert content(still(link).state) == content(producer.state)


def test_an_outage_is_not_taken_for_a_broken_chain(link, start):
    producer = start(snapshot_every=1)
    consumer = still(link)
    bump(producer, 1)

    def fail(name):
        if name.startswith("delta"):
            raise TimeoutError("too slow")

    link.before_open = fail
    with pytest.raises(corrie.StoreError, match="too slow"):
        consumer.refresh()
    assert kinds(link) == []


def test_a_cleanup_during_a_refresh_makes_it_plan_again(link, start):
    producer = start(snapshot_every=1)
    consumer = still(link)
    versions = bump(producer, 4)

    def clean(name):
        if name == f"delta-{versions[0]}-{versions[1]}":
            corrie.clean(link.store, keep=1)

    link.before_open = clean
    assert content(consumer.refresh()) == content(producer.state)
    assert kinds(link)[:2] == ["delta", "snapshot"]


def test_an_absent_version_names_the_nearest_and_nothing_moves(link, start):
    producer = start(snapshot_every=1)
    first = producer.version
    last = bump(producer, 6)[-1]
    oldest = corrie.clean(link.store, keep=2).oldest_version
    consumer = still(link)
    for version, nearest in [(first, oldest), (last + 1000, last)]:
        for move in (consumer.refresh, consumer.at):
            with pytest.raises(corrie.VersionError, match=f"{version}; the nearest .*{nearest}"):
                move(version)
    assert consumer.version == last
    assert consumer.status().condition == "current"


def test_a_new_field_and_type_read_as_in_a_fresh_consumer(link, producer):
    consumer = still(link)
    live = consumer.table("Item")
    producer.close()
    fields = [("id", int), ("label", str), ("count", int), ("rank", int)]
    wider = corrie.record(key="id")(make_dataclass("Item", fields))
    shelf = corrie.record(key="id")(make_dataclass("Shelf", [("id", int)]))
    with corrie.Producer(link.store, wider, shelf) as again, again.cycle() as cycle:
        cycle.add_all(wider(item.id, item.label, 0, item.id + 1) for item in items(2000))
        cycle.add(shelf(7))
    state = consumer.refresh()
    assert content(state) == content(still(link).state)
    assert (live[1999].rank, list(state["Shelf"])) == (2000, [7])


@pytest.mark.parametrize("more", [0, 1])
def test_a_store_published_afresh_is_loaded_whole_even_at_equal_versions(link, start, more):
    producer = start(minter=counting())
    consumer = still(link)
    producer.close()
    wipe(link.store)
    with corrie.Producer(link.store, Item, minter=counting()) as again:
        again.publish(items(5, edition=9))
        bump(again, more)
        assert content(consumer.refresh()) == content(again.state)
    assert kinds(link)[0] == "snapshot"


def test_a_stale_announcement_does_not_step_back_but_a_pin_does(link, producer):
    first, stale = producer.version, link.store.read("announced.version").data
    (second,) = bump(producer, 1)
    consumer = still(link)
    overwrite(link.store, "announced.version", stale)
    assert consumer.refresh().version == second
    corrie.pin(link.store, first)
    assert consumer.refresh().version == first
    assert consumer.status().pinned


def test_a_version_that_was_pinned_away_is_not_served_on_the_way_to_its_fix(link, producer):
    good = producer.version
    put(producer, Item(1, "bad"))
    corrie.pin(link.store, good)
    consumer, served = still(link), []
    consumer.add_listener(lambda _: served.append(consumer.table(Item)[1].label))
    put(producer, Item(1, "fixed"))
    corrie.unpin(link.store)
    consumer.refresh()
    assert set(served) == {"item 1 of edition 0", "fixed"}


def test_an_orphan_in_a_java_chain_is_passed_by(tmp_path):
    store = shutil.copytree(VECTORS / "12-ordinal-reuse/store", tmp_path / "store")
    versions = sorted(int(path.name[9:]) for path in store.glob("snapshot-*"))
    for path in [*store.glob("header-*"), *sorted(store.glob("snapshot-*"))[1:]]:
        path.unlink()
    (store / f"delta-{versions[0]}-{versions[0] + 1}").write_bytes(b"half a blob")
    link = Link(corrie.store.DirectoryStore(store))
    assert Consumer(link, follow=False).version == versions[-1]
    assert kinds(link) == ["snapshot"] + ["delta"] * (len(versions) - 1)


def test_optional_parts_are_loaded_unless_parts_leaves_them_out(link, start):
    producer = start(parts={"text": ["String"]})
    whole, bare = still(link), still(link, parts=[])
    bump(producer, 1)
    assert whole.refresh()["Item"][0].label == "bumped"
    link.calls.clear()
    assert bare.refresh()["Item"][0].count == 1
    assert "String" not in bare.state
    assert kinds(link) == ["delta"]


def test_parts_may_begin_in_the_middle_of_a_chain(link, producer):
    consumer, first, before = still(link), producer.version, content(producer.state)
    producer.close()
    with corrie.Producer(link.store, Item, parts={"text": ["String"]}) as again:
        bump(again, 2)
        assert content(consumer.refresh()) == content(again.state)
    assert content(consumer.refresh(to=first)) == before


def test_a_few_deltas_are_planned_from_one_header_however_far_back_the_snapshot_is(link, start):
    producer = start(size=20_000)
    bump(producer, 70)
    with Consumer(link, follow=False) as consumer:
        bump(producer, 3)
        link.calls.clear()
        assert consumer.refresh().version == producer.version
    assert sum(name.startswith("header") for _, name, _ in link.calls) == 1
