"""Java Hollow reads what corrie writes, and finds each member and key by its own hashing."""

import math
from dataclasses import dataclass, make_dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pytest

import corrie
from corrie import Float32, HashKey, Inline, Int32, TypeName
from tests.compat.catalog import Actor, Genre, Movie, movies
from tests.compat.java import JavaError, assert_sees

EDITIONS = [movies(0, 40, 0), movies(5, 60, 1), movies(0, 3, 1), movies(0, 70, 2)]

VALUES = {
    "Int32": (Int32, [0, -1, 2**31 - 1, -(2**31) + 1, 77]),
    "int": (int, [0, -1, 2**63 - 1, -(2**63) + 1, 2**32]),
    "Float32": (Float32, [0.5, -0.0, math.inf, -1e10, 2.0**-149]),
    "float": (float, [0.1, -0.0, -math.inf, 1e300, 5e-324]),
    "bool": (bool, [True, False]),
    "str": (str, ["", "a", "é\0", "\u4e2d\U0001f600", "\ud800", "long " * 40]),
    "Inline": (Inline[str], ["", "a", "é\0", "\u4e2d\U0001f600", "\ud800"]),
    "bytes": (bytes, [b"", b"a", b"\xff\0", b"abc", b"\x80bcd", b"hello"]),
    "enum": (Genre, list(Genre)),
    "Decimal": (Decimal, [Decimal("1.50"), Decimal("-1E+9")]),
    "UUID": (UUID, [UUID(int=0), UUID(int=2**128 - 1), UUID(int=2**64)]),
    "date": (date, [date.min, date.max]),
    "datetime": (datetime, [datetime(1960, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)]),
    "timedelta": (timedelta, [timedelta.min, timedelta(microseconds=-1)]),
}


def keyed(name, fields, key="id", **options):
    return corrie.record(make_dataclass(name, fields, frozen=True), key=key, **options)


def publish_each(store, cls, editions, **settings):
    states = []
    with corrie.Producer(store, cls, **settings) as producer:
        for records in editions:
            producer.publish(records, allow_empty=True)
            states.append(producer.state)
    return states


@pytest.mark.parametrize(
    "settings", [{"snapshot_every": 1}, {"snapshot_every": 100}, {"compression": "gzip"}], ids=str
)
def test_snapshots_and_deltas_both_ways(java, tmp_path, settings):
    java.check(tmp_path, publish_each(tmp_path, Movie, [*EDITIONS, [], EDITIONS[0]], **settings))


def test_updates_that_reuse_ordinals(java, tmp_path):
    with corrie.Producer(tmp_path, Movie, snapshot_every=3) as producer:
        producer.publish(movies(0, 20, 0))
        states = [producer.state]
        for n in range(12):
            with producer.update() as update:
                update.delete(Movie, n)
                update.put_all(movies(19 + n, 21 + n, n))
            states.append(producer.state)
    assert max(states[-1].data.dump("Movie")) < 25
    java.check(tmp_path, states)


@pytest.mark.parametrize(("annotation", "values"), VALUES.values(), ids=VALUES)
def test_every_type_as_a_key_a_set_member_and_a_map_key(java, tmp_path, annotation, values):
    item = keyed("Item", [("id", annotation), ("n", Int32)])
    fields = [
        ("id", int),
        ("maybe", annotation | None),
        ("members", frozenset[annotation]),
        ("entries", dict[annotation, int]),
        ("by_key", frozenset[item]),
        ("by_two", Annotated[frozenset[item], HashKey("n", "id"), TypeName("ByTwo")]),
        ("by_ordinal", Annotated[frozenset[item], HashKey(), TypeName("ByOrdinal")]),
    ]
    row = keyed("Row", fields)

    def make(count):
        some = values[:count]
        items = frozenset(item(value, n) for n, value in enumerate(some))
        entries = {value: n for n, value in enumerate(some)}
        return row(count, some[-1] if some else None, frozenset(some), entries, *[items] * 3)

    rows = [make(count) for count in range(len(values) + 1)]
    java.check(tmp_path, publish_each(tmp_path, row, [rows[:2], rows, rows[2:]], snapshot_every=2))


def test_sets_of_every_size_and_a_hash_key_that_is_an_ordinal(java, tmp_path):
    by_name = Annotated[frozenset[Actor], HashKey("name!")]
    row = keyed("Row", [("id", int), ("numbers", frozenset[int]), ("actors", by_name)])
    rows = [
        row(n, frozenset(range(0, 7 * n, 7)), frozenset(Actor(i, str(i % 9)) for i in range(n)))
        for n in range(50)
    ]
    java.check(tmp_path, publish_each(tmp_path, row, [rows[::2], rows, rows[1::2]]))


def test_nan_and_null_stay_apart(java, tmp_path):
    row = keyed("Row", [("id", int), ("wide", float | None), ("narrow", Float32 | None)])
    rows = [row(0, math.nan, -math.nan), row(1, None, None)]
    view = java.check(tmp_path, publish_each(tmp_path, row, [rows, rows[:1]]))[0]
    found = {it["id"]: (it["wide"], it["narrow"]) for it in view["records"]["Row"].values()}
    assert found == {0: ("NaN", "NaN"), 1: (None, None)}


def test_widths_that_grow_and_shrink(java, tmp_path):
    row = keyed("Row", [("id", int), ("n", int | None), ("text", Inline[str]), ("l", list[int])])
    steady = [row(0, None, "", []), row(1, 1, "a", [1])]
    editions = [
        [*steady, row(2, 2**bits - 1, "x" * bits**2, list(range(bits * 9)))]
        for bits in (1, 2, 8, 56, 57, 63, 3, 1, 31, 0)
    ]
    java.check(tmp_path, publish_each(tmp_path, row, editions, snapshot_every=4))


def test_more_shards_than_records(java, tmp_path):
    row = keyed("Row", [("id", int), ("text", Inline[str])], shards=8)
    editions = [[row(n, "x" * n) for n in range(count)] for count in (3, 30, 0, 9)]
    views = java.check(tmp_path, publish_each(tmp_path, row, editions, snapshot_every=2))
    assert {view["shards"]["Row"] for view in views} == {8}


def test_every_kind_of_type_in_several_shards(java, tmp_path):
    states = publish_each(tmp_path, Movie, EDITIONS, target_shard_bytes=16, snapshot_every=2)
    shards = java.check(tmp_path, states)[0]["shards"]
    kinds = ("Movie", "ListOfActor", "SetOfActor", "MapOfStringToListOfInteger")
    assert min(shards[name] for name in kinds) > 1


def test_resharding_at_a_restart(java, tmp_path):
    states = []
    for edition, shards in enumerate([1, 4, 2]):
        row = keyed("Row", [("id", int), ("text", Inline[str])], shards=shards)
        editions = [[row(n, "x" * (n % m)) for n in range(20)] for m in (edition + 2, edition + 7)]
        states += publish_each(tmp_path, row, editions, snapshot_every=100)
    views = java.check(tmp_path, states)
    assert [view["shards"]["Row"] for view in views[:6]] == [1, 1, 4, 4, 2, 2]


def test_a_schema_change_for_a_fresh_consumer_and_for_one_that_follows(java, tmp_path):
    old = keyed("Row", [("id", int), ("name", str), ("dropped", Int32)])
    new = keyed("Row", [("id", int), ("added", list[int]), ("name", str)])
    before = publish_each(tmp_path, old, [[old(n, f"n{n}", n) for n in range(k)] for k in (3, 9)])
    after = publish_each(tmp_path, new, [[new(n, [n], f"m{n}") for n in range(k)] for k in (7, 12)])
    java.check(tmp_path, before)
    java.check(tmp_path, after)

    # A Java consumer keeps the schemas that it started with, and matches fields by name.
    records = java.ask("walk", tmp_path, before[0].version, after[-1].version)[-1]["records"]
    names = {
        it["id"]: records["String"][str(it["name"])]["value"] for it in records["Row"].values()
    }
    assert names == {n: f"m{n}" for n in range(12)}


def test_optional_parts(java, tmp_path):
    parts = {"people": ["Actor", "ListOfActor", "SetOfActor"], "days": ["LocalDate"]}
    states = publish_each(tmp_path, Movie, EDITIONS, parts=parts, snapshot_every=2)
    assert list(tmp_path.glob("delta_people-*"))
    java.check(tmp_path, states)


def test_names_and_tags_beyond_ascii(java, tmp_path):
    @corrie.record(key="größe", name="Maß\U0001d4b3")
    @dataclass
    class Row:
        größe: int

    with corrie.Producer(tmp_path, Row) as producer:
        producer.publish([Row(1)], tags={"é\U0001f600": "a\0b"})
        [view] = java.walk(tmp_path, [producer.state])
    assert view["tags"]["é\U0001f600"] == "a\0b"


def test_javas_watcher_follows_a_pin_and_the_fix_behind_it(java, tmp_path):
    with corrie.Producer(tmp_path, Movie) as producer:

        def publish(records):
            producer.publish(records)
            return producer.state

        def arrives(state):
            assert_sees(java.ask("await", tmp_path, state.version), state)

        good = publish(EDITIONS[0])
        assert java.ask("follow", tmp_path) == good.version
        try:
            arrives(publish([replace(movie, title="") for movie in EDITIONS[0]]))
            corrie.pin(tmp_path, good.version)
            fixed = publish(EDITIONS[1])
            arrives(good)
            corrie.unpin(tmp_path)
            arrives(fixed)
        finally:
            java.ask("unfollow", tmp_path)


def test_the_check_notices_a_missing_delta_and_other_records(java, tmp_path):
    first, second = publish_each(tmp_path, Movie, EDITIONS[:2])
    with pytest.raises(AssertionError):
        assert_sees(java.walk(tmp_path, [first])[0], second)
    (tmp_path / f"delta-{first.version}-{second.version}").unlink()
    with pytest.raises(JavaError, match="could not reach"):
        java.walk(tmp_path, [first, second])


@pytest.mark.parametrize(("kind", "value"), [(float, 0.5), (str, "text"), (int | None, None)])
def test_a_running_consumer_never_misreads_a_field_that_left_and_came_back(
    java, tmp_path, kind, value
):
    first, bare = keyed("Row", [("id", int), ("x", int)]), keyed("Row", [("id", int)])
    last = keyed("Row", [("id", int), ("x", kind)])
    states = publish_each(tmp_path, first, [[first(n, 2**40 + n) for n in range(9)]])
    states += publish_each(tmp_path, bare, [[bare(n) for n in range(9)]])
    states += publish_each(tmp_path, last, [[last(n, value) for n in range(k)] for k in (9, 12)])

    running = java.ask("walk", tmp_path, *(state.version for state in states))[-1]["records"]
    assert [it["x"] for it in running["Row"].values()] == [None] * 12
    [started] = java.ask("walk", tmp_path, states[-1].version)
    assert started["schema_hash"] == started["tags"]["hollow.schema.hash"]
    assert started["records"]["Row"].popitem()[1].keys() == {"id", "x__2" if value else "x"}


def test_a_running_consumer_does_not_follow_a_removed_reference_to_another_record(java, tmp_path):
    first = keyed("Row", [("id", int), ("name", str), ("note", str)])
    bare = keyed("Row", [("id", int), ("name", str)])
    states = publish_each(tmp_path, first, [[first(n, "same", f"note {n}") for n in range(3)]])
    same, more = [bare(n, "same") for n in range(3)], [bare(n, f"name {n}") for n in range(3, 9)]
    states += publish_each(tmp_path, bare, [same, same + more[:1], same + more])

    running = java.ask("walk", tmp_path, *(state.version for state in states))[-1]["records"]
    assert [it["note"] for it in running["Row"].values()] == [None] * 9
