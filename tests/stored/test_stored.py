"""What each release has stored opens whole, and can be written on. And its examples still run.

Never edit `releases/` or `manuals/`.
"""

import shutil
from pathlib import Path

import pytest

import corrie
from corrie.stream import query
from tests.stored.collecting import STORED_SALES, check_opens_whole_and_goes_on
from tests.stored.later_samples import POSITION, RULE_VERSIONS, SALES, Rule, rule, sales
from tests.stored.manual import run_examples
from tests.stored.samples import VERSIONS, Movie, movie
from tests.stream.places import Place

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
PAGES = sorted(Path(__file__).with_name("manuals").glob("*/*.md"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "release")


@pytest.fixture(params=RELEASES[1:], ids=lambda path: path.name)
def later_release(request, tmp_path):
    """From 0.2.0 on."""
    return shutil.copytree(request.param, tmp_path / "release")


def movies_in(consumer):
    return sorted(map(corrie.to_object, consumer.state[Movie].values()), key=lambda it: it.id)


@pytest.mark.parametrize("name", ["movies", "movies-zstd"])
def test_a_store_opens_at_every_version_and_takes_the_next(release, name):
    check_movies_open_and_take_the_next(release / name)


def check_movies_open_and_take_the_next(store):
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


def test_unions_json_trees_an_alias_and_a_position_are_read_and_written_on(later_release):
    store, new = later_release / "rules", rule(Rule, 9)
    versions = [entry.version for entry in reversed(corrie.log(store))]
    with corrie.Consumer(store, follow=False) as consumer:
        assert consumer.wait_for_position(POSITION, 0).version == versions[-1]
        with corrie.Producer(store, Rule) as producer, producer.update() as update:
            update.put(new)
        expected = [*RULE_VERSIONS, (Rule, [*RULE_VERSIONS[-1][1], new])]
        for version, (cls, rules) in zip([*versions, update.version], expected, strict=True):
            found = [corrie.to_object(it) for _, it in sorted(consumer.at(version)[cls].items())]
            assert repr(found) == repr(rules)  # Unlike ==, this tells 5 from 5.0.
    assert corrie.verify(store).ok


def test_decimals_weights_and_published_sketches_are_read_and_counted_on(later_release):
    stored, fresh = Place(later_release / "sales"), Place(later_release / "fresh")
    fresh.run(SALES, sales(0, STORED_SALES))
    for more in (None, sales(STORED_SALES, STORED_SALES + 200)):
        for place in (stored, fresh) if more else ():
            place.run(SALES, more)
        for table in ("Sale_1m", "Sale_1h", "Sale_last_2m"):
            assert stored.published(table) == fresh.published(table)
        wanted = query(fresh.database, "Sale", by="brand")
        assert wanted.num_rows == 3
        for source in (stored.database, stored.state()):
            assert query(source, "Sale", by="brand") == wanted


def test_a_sqlite_database_opens_whole_and_counts_on(release):
    check_opens_whole_and_goes_on(Place(release / "sqlite"))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_examples_of_a_releases_manual_run_unchanged(page, tmp_path):
    run_examples(page, tmp_path)
