"""What each release has stored opens whole, and can be written on. And its examples still run.

Never edit `releases/` or `manuals/`.
"""

import shutil
from pathlib import Path

import pytest

import corrie
from tests.stored.collecting import check_opens_whole_and_goes_on
from tests.stored.manual import run_examples
from tests.stored.samples import VERSIONS, Movie, movie
from tests.stream.places import Place

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
PAGES = sorted(Path(__file__).with_name("manuals").glob("*/*.md"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


def movies_in(consumer):
    return sorted(map(corrie.to_object, consumer.state[Movie].values()), key=lambda it: it.id)


@pytest.mark.parametrize("name", ["movies", "movies-zstd"])
def test_a_store_opens_at_every_version_and_takes_the_next(release, name):
    store = release / name
    versions = [entry.version for entry in reversed(corrie.log(store))]
    with corrie.Consumer(store, follow=False) as consumer:
        stored = list(zip(versions, VERSIONS, strict=True))
        for version, movies in [*reversed(stored), *stored]:
            consumer.refresh(to=version)
            assert movies_in(consumer) == movies
            assert consumer.state.tags["movies"] == str(len(movies))
        with corrie.Producer(store, Movie) as producer, producer.update() as update:
            update.put(movie(20))
        consumer.refresh()
        assert movies_in(consumer) == [*VERSIONS[-1], movie(20)]
    assert corrie.log(store)[0].parent == versions[-1] and corrie.verify(store).ok


def test_a_sqlite_database_opens_whole_and_counts_on(release):
    check_opens_whole_and_goes_on(Place(release / "sqlite"))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_examples_of_a_releases_manual_run_unchanged(page, tmp_path):
    run_examples(page, tmp_path)
