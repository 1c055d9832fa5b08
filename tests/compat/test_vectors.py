"""Stores that Java Hollow wrote read to the values that Java reads from them."""

import itertools
import json
import shutil
from dataclasses import make_dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import corrie
from corrie.schema.schemas import ObjectSchema
from corrie.schema.text import format_schemas
from tests.compat.dumps import dump, strict

VECTORS = Path(__file__).parent / "vectors"

each_case = pytest.mark.parametrize("case", sorted(VECTORS.iterdir()), ids=lambda case: case.name)


def expected_of(case):
    paths = sorted((case / "expected").iterdir())
    return {int(path.stem): strict(json.loads(path.read_text())) for path in paths}


def copy_with_few_snapshots(case, store):
    """Keeps the first snapshot, and those on either side of a schema change."""
    shutil.copytree(case / "store", store)
    needed = {str(min(expected_of(case)))}
    for older, newer in itertools.pairwise(sorted(case.glob("schemas/*.txt"))):
        if older.read_bytes() != newer.read_bytes():
            needed |= {older.stem, newer.stem}
    for path in store.glob("snapshot*"):
        if path.name.rpartition("-")[2] not in needed:
            path.unlink()
    return store


@each_case
def test_every_version_loads_from_its_snapshot(case):
    for version, expected in expected_of(case).items():
        with corrie.Consumer(case / "store", follow=False, version=version) as consumer:
            assert dump(consumer.state) == expected
            assert consumer.state.verify() == []


@each_case
def test_deltas_lead_forward_and_back_and_leave_old_states_alone(case, tmp_path):
    expected = expected_of(case)
    versions = list(expected)
    store = copy_with_few_snapshots(case, tmp_path / "store")
    states = []
    with corrie.Consumer(store, follow=False, version=versions[0]) as consumer:
        for version in versions + versions[::-1] + versions[-1:]:
            consumer.refresh(to=version)
            assert dump(consumer.state) == expected[version]
            states.append(consumer.state)
    assert [dump(state) for state in states] == [expected[state.version] for state in states]


@each_case
def test_the_announced_version_has_javas_schemas_and_is_readable_by_key(case):
    with corrie.Consumer(case / "store", follow=False) as consumer:
        state = consumer.state
    expected = expected_of(case)
    assert state.version == max(expected)
    assert format_schemas(state.schemas) == (case / "schema.txt").read_text("utf-8")
    for name, schema in state.schemas.items():
        if isinstance(schema, ObjectSchema):
            table = state[name]
            values = sorted(repr(corrie.to_dict(record)) for record in table.records())
            assert len(values) == len(expected[state.version][name])
            if schema.key:
                assert sorted(repr(corrie.to_dict(table[key])) for key in table) == values


@each_case
def test_a_producer_goes_on_from_javas_chain(case, tmp_path):
    store = copy_with_few_snapshots(case, tmp_path / "store")
    note = corrie.record(make_dataclass("AddedNote", [("id", int)]), key="id")
    parts = {"art": ["Cover"], "reviews": ["ListOfReview", "Review"]}
    with corrie.Producer(store, note, parts=parts if "parts" in case.name else None) as producer:
        producer.publish([note(1)])
    with corrie.Consumer(store, follow=False) as consumer:
        assert list(consumer.state[note].values()) == [note(1)]
        kept = dump(consumer.state)
    del kept["AddedNote"]
    expected = expected_of(case)
    assert kept == expected[max(expected)]


def test_header_tags_keep_their_text():
    for version, tags in json.loads((VECTORS / "02-text/tags.json").read_text()).items():
        with corrie.Consumer(VECTORS / "02-text/store", follow=False, version=int(version)) as it:
            assert dict(it.state.tags) == tags


def test_javas_dates_and_instants_are_datetimes_only_where_the_model_asks():
    fields = [("id", int), ("opened", datetime | None), ("edited", datetime | None)]
    with corrie.Consumer(VECTORS / "17-object-mapper/store", follow=False) as consumer:
        plain, typed = consumer.state["Movie"], consumer.state[make_dataclass("Movie", fields)]
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    keys = [key for key, movie in plain.items() if movie.opened and movie.edited]
    assert keys
    for key in keys:
        edited = plain[key].edited
        assert typed[key].opened == epoch + timedelta(milliseconds=plain[key].opened)
        assert typed[key].edited == epoch + timedelta(0, edited.seconds, edited.nanos // 1000)
