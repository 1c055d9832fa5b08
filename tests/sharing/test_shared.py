import os
import shutil
import signal
import tempfile
from dataclasses import dataclass

import pytest

import corrie
from corrie.store.backends.directory import DirectoryStore
from tests.engine.films import Film, ids
from tests.processes import wait_until_frozen
from tests.sharing.host import COUNT, eventually, films


def is_mapped(consumer):
    return consumer.state.data.indexes.cache is not None


def test_workers_map_the_same_files_and_all_follow(host):
    workers = [host.worker() for _ in range(3)]
    version = host.retitle("New")
    for worker in workers:
        assert worker.title_at(version) == "New"
        assert worker("len(c.state[Film].by('cast.name')['A7'])") == 8
    mapped = [worker("mapped()") for worker in workers]
    assert mapped[0] == mapped[1] == mapped[2]
    assert sum("." in os.path.basename(path) for path in mapped[0]) == 2  # The two indexes.


def test_a_start_or_a_refresh_never_lags_behind_the_store(host):
    with host.consumer(poll=60) as first:
        version = host.retitle("New")
        with host.consumer(follow=False) as second:
            assert second.version == version
            version = host.retitle("Newer")
            assert second.refresh().version == version
            assert is_mapped(second)
        assert first.refresh()[Film][0].title == "Newer"


def test_an_idle_host_asks_the_store_once_a_poll_and_lists_nothing(host):
    calls = []

    class Counting(DirectoryStore):
        def read(self, name):
            calls.append((id(self), name))
            return super().read(name)

        def list(self, folder):
            calls.append("list")
            return super().list(folder)

    settings = {"shared": True, "cache_dir": host.cache, "poll": 0.02}
    consumers = [corrie.Consumer(Counting(host.store), **settings) for _ in range(16)]
    eventually(lambda: len(calls) > 60)
    calls.clear()
    eventually(lambda: len(calls) > 10)
    assert len(set(calls)) == 1 and calls[0][1] == "announced.version"
    for consumer in consumers:
        consumer.close()


def test_the_others_carry_on_when_one_is_killed_and_old_files_go(host):
    poller, other = host.worker(), host.worker()
    assert poller.title_at(host.retitle("One")) == "One"
    (host.files()[0].parent / "segment-0123.4567.partial").write_text("left by a killed writer")
    poller.kill()
    for step in range(40):
        version = host.retitle(f"Step {step}", range(step, 400))
        assert other.title_at(version, 399) == f"Step {step}"
    eventually(
        lambda: {str(path) for path in host.files("segment-*[!k]")} <= set(other("mapped()"))
    )
    assert len(host.files()) < 30


@pytest.mark.parametrize("post", ["poller", "builder"])
def test_the_others_carry_on_while_one_is_frozen(host, post):
    frozen, other = host.worker(), host.worker()
    assert other.title_at(host.retitle("One")) == "One"
    if post == "builder":
        frozen("c.add_listener(lambda event: os.kill(os.getpid(), signal.SIGSTOP))")
    else:
        frozen.process.send_signal(signal.SIGSTOP)
        wait_until_frozen(frozen.process)
    assert other.title_at(host.retitle("Two")) == "Two"
    assert host.worker()("c.state[Film][0].title") == "Two"
    assert other("c.status().condition") == "current"
    frozen.kill()
    assert other.title_at(host.retitle("Three")) == "Three"
    eventually(lambda: other("c.state.data.indexes.cache is not None"))


def test_deleting_the_folder_disturbs_no_reader_and_sharing_resumes(host):
    with host.consumer() as one, host.consumer() as other:
        held = other.state
        # In one step, since its users make it again as soon as they miss it.
        shutil.rmtree(host.cache.rename(host.cache.with_name("deleted")))
        version = host.retitle("New")
        assert (
            one.wait_for(version, 20)[Film][0].title == other.wait_for(version, 20)[Film][0].title
        )
        assert len(held[Film].by_range("year")[1950]) == COUNT // 100
        eventually(lambda: is_mapped(one) and is_mapped(other) and host.files())


def test_a_full_disk_costs_the_sharing_but_not_the_following(host):
    worker = host.worker()
    worker("resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))")
    assert worker.title_at(host.retitle("One")) == "One"
    assert worker("len(c.state[Film].by('year')[1950])") == COUNT // 100
    assert worker("c.state.data.indexes.cache") is None
    assert not host.files("*.partial")
    worker("resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)")
    eventually(lambda: worker("c.state.data.indexes.cache is not None"))
    assert worker.title_at(host.retitle("Two")) == "Two"


@pytest.mark.parametrize("damage", ["cut", "garbled", "swapped", "empty"])
def test_a_torn_or_foreign_file_is_rebuilt(host, damage):
    with host.consumer() as consumer:
        assert consumer.state[Film][7].title == "Film 7"
    del consumer
    paths = sorted(host.files("segment-*[!k]"), key=lambda path: path.stat().st_size)
    for path in (paths[-1], *host.files("segment-*.*[!k]")):
        content = path.read_bytes()
        path.unlink()
        path.write_bytes(
            {
                "cut": content[: len(content) // 2],
                "garbled": content[:4000] + bytes(4000) + content[8000:],
                "swapped": paths[0].read_bytes(),
                "empty": b"",
            }[damage]
        )
    with host.consumer() as consumer:
        assert dict(consumer.state[Film]) == {film.id: film for film in films(COUNT)}
        assert is_mapped(consumer)


def test_datasets_and_filters_in_one_folder_keep_apart(host, tmp_path):
    with corrie.Producer(tmp_path / "other", Film, minter=lambda _: host.version) as producer:
        assert producer.publish([Film(0, "Other")]) == host.version
    with (
        host.consumer() as whole,
        host.consumer(include=["Film.year"]) as narrow,
        corrie.Consumer(tmp_path / "other", shared=True, cache_dir=host.cache) as other,
    ):
        assert whole.state[Film][0].title == "Film 0"
        assert other.state[Film][0].title == "Other"
        assert corrie.to_dict(narrow.state["Film"][0]) == {"id": 0, "year": 1900}


def test_a_pin_a_schema_change_and_a_new_chain_reach_every_worker(host):
    @corrie.record(key="id", name="Film")
    @dataclass
    class Wider:
        id: int
        title: str
        minutes: int = 0

    with host.consumer() as one, host.consumer() as other:

        def titles(version):
            return {c.wait_for(version, 20, exact=True)["Film"][0].title for c in (one, other)}

        assert titles(host.retitle("New")) == {"New"}
        corrie.pin(host.store, host.version)
        assert titles(host.version) == {"Film 0"}
        assert one.status().pinned and other.status().pinned
        corrie.unpin(host.store)
        host.producer.close()
        with corrie.Producer(host.store, Wider) as producer:
            version = producer.publish([Wider(0, "Wider", 90)])
        assert titles(version) == {"Wider"}
        shutil.rmtree(host.store)
        with corrie.Producer(host.store, Film, minter=lambda _: version) as producer:
            producer.publish([Film(0, "Afresh")])
        eventually(lambda: titles(version) == {"Afresh"})


def test_every_worker_learns_that_the_store_is_out_and_a_new_one_starts_from_the_copy(host):
    with host.consumer() as one, host.consumer() as other:
        away = host.store.rename(host.store.with_name("away"))
        eventually(lambda: one.status().stale and other.status().stale)
        with host.consumer() as late:
            assert late.status().from_cache and late.state[Film][7].title == "Film 7"
        away.rename(host.store)
        eventually(lambda: not one.status().stale and not other.status().stale)


def test_an_old_state_is_not_served_an_index_that_a_later_one_built(host):
    with host.consumer(follow=False) as slow, host.consumer(follow=False) as quick:
        host.retitle("New", [50])
        assert 50 not in ids(quick.refresh()[Film].by("year")[1950])
        assert 50 in ids(slow.state[Film].by("year")[1950])


def test_subscribers_get_the_true_difference_without_having_fetched_it(host):
    with host.consumer(follow=False) as builder, host.consumer(follow=False) as other:
        seen = []
        other.subscribe(lambda old, new: seen.append(sorted(new.diff(old)[Film].modified)))
        for step in range(8):
            host.retitle("New", [step])
            builder.refresh()
            other.refresh()
    assert seen == [[step] for step in range(8)]


def test_a_fixed_version_is_shared_without_moving_the_others(host):
    with host.consumer() as following:
        following.wait_for(version := host.retitle("New"), 20)
        with host.consumer(version=host.version) as one, host.consumer(version=host.version) as two:
            assert is_mapped(one) and is_mapped(two)
            assert two.state[Film][0].title == "Film 0"
            assert two.refresh().version == version
        assert following.refresh().version == version


def test_the_default_folder_is_the_users_alone(host, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with corrie.Consumer(host.store, shared=True) as consumer:
        assert is_mapped(consumer)
    [folder] = tmp_path.glob("corrie-*")
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    with pytest.raises(corrie.CorrieError, match="only this user can write"):
        corrie.Consumer(host.store, shared=True)


def test_a_dataset_larger_than_memory_loads_and_reading_it_takes_none(host, tmp_path):
    @corrie.record(key="id")
    @dataclass
    class Page:
        id: int
        content: bytes

    with corrie.Producer(tmp_path / "pages", Page) as producer:
        producer.publish(Page(key, key.to_bytes(4) * 1024) for key in range(25_000))
    worker = host.process()
    # Of the 100 MB, it may hold 40. Thread stacks count too, so it has only the one.
    worker(
        "resource.setrlimit(resource.RLIMIT_DATA, (kilobytes('VmData') * 1024 + 40_000_000,) * 2)"
    )
    arguments = f"shared=True, follow=False, threads=1, cache_dir={str(host.cache)!r}"
    worker(f"pages = corrie.Consumer({str(tmp_path / 'pages')!r}, {arguments}).state['Page']")
    before = worker("kilobytes('RssAnon')")
    assert worker("all(pages[key].content == key.to_bytes(4) * 1024 for key in pages)")
    assert worker("kilobytes('RssAnon')") - before < 2_000
