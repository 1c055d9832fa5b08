import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from pyspark.errors import PythonException
from pyspark.sql import functions

import corrie
from corrie.spark import lookup

PLACES = [{"id": i, "name": f"place {i}", "people": i * 10} for i in range(0, 3000, 2)]


def published(store, records, key="id", **settings):
    with corrie.Producer(store) as producer:
        producer.publish(records, type="Place", key=key)
    with corrie.Consumer(store, **settings) as consumer:
        return consumer.state


def rows(frame):
    return [tuple(row) for row in frame.collect()]


def test_a_lookup_gives_what_a_left_join_gives(spark, tmp_path):
    state = published(tmp_path, [*PLACES, {"id": None, "name": "nowhere", "people": 0}])
    frame = spark.range(0, 5000, 1, 3).selectExpr("id AS n", "nullif(id % 3100, 4) AS id")
    joined = frame.join(spark.createDataFrame(PLACES), "id", "left")
    found = lookup(frame, state, "Place")
    assert found.columns == ["n", "id", "name", "people"]
    assert rows(found) == sorted(rows(joined.select(found.columns)))
    assert rows(lookup(frame.limit(0), state, "Place")) == []


def test_a_job_reads_one_shared_version_while_the_producer_goes_on(spark, tmp_path):
    store, cache = tmp_path / "store", tmp_path / "cache"
    with corrie.Producer(store) as producer:
        producer.publish(PLACES, type="Place", key="id")
    with corrie.Consumer(store, shared=True, cache_dir=cache) as consumer:
        old = consumer.state

        def publishing(batches):
            for batch in batches:
                with corrie.Producer(store, wait=True) as producer, producer.update() as update:
                    update.put({"id": 2, "name": "new", "people": batch[0][0].as_py()})
                yield batch

        frame = spark.range(0, 4000, 1, 2).mapInArrow(publishing, "id long")
        found = lookup(frame, old, "Place", on=functions.lit(2), columns="name")
        assert {row.name for row in found.collect()} == {"place 2"}
        new = consumer.refresh()
    both = lookup(spark.range(2, 3), old, "Place", columns={"name": "old"})
    assert rows(lookup(both, new, "Place", columns={"name": "new"})) == [(2, "place 2", "new")]


def test_executors_share_a_copy_though_the_driver_does_not(spark, tmp_path, tmp_path_factory):
    def copies():
        return set(tmp_path_factory.getbasetemp().glob("spark0/corrie-*/fixed-*"))

    before, state = copies(), published(tmp_path, PLACES)
    assert lookup(spark.range(0, 8, 1, 4), state, "Place").where("people > 0").count() == 3
    assert len(copies() - before) == 1


def test_a_key_of_several_parts_and_types(spark, tmp_path):
    noon, owner = datetime(2024, 3, 1, 12, tzinfo=UTC), UUID(int=5)
    record = {"town": "Oslo", "at": noon, "owner": owner, "price": Decimal("1.50"), "n": 7}
    state = published(tmp_path, [record], key=["town", "at", "owner", "price"])
    frame = spark.sql(
        "SELECT named_struct('town', town) AS `a b`, TIMESTAMP'2024-03-01 12:00:00Z' AS `x.y`, who "
        f"FROM VALUES ('Oslo', '{owner}'), ('Bern', '{owner}'), ('Oslo', 'no UUID'), (null, null) "
        "AS t(town, who)"
    )
    on = ["`a b`.town", "`x.y`", "who"]
    found = lookup(frame, state, "Place", on=[*on, functions.lit(Decimal("1.50"))])
    assert found.columns == ["a b", "x.y", "who", "n"]
    assert [row.n for row in found.collect()] == [7, None, None, None]
    with pytest.raises(corrie.UsageError, match=r"cast it to decimal\(38,2\)"):
        lookup(frame, state, "Place", on=[*on, functions.lit(Decimal("1.5"))])


@dataclass(frozen=True)
class Part:
    serial: UUID
    price: Decimal


@corrie.record(key="id")
@dataclass
class Machine:
    id: int
    price: Decimal
    built: datetime | None
    parts: list[Part]
    owners: dict[str, UUID]
    place: corrie.Vector[corrie.Float32, 2]


def test_a_column_has_one_type_whatever_the_values_of_a_batch(spark, tmp_path):
    one, wall = UUID(int=1), datetime(2024, 3, 1, 12)
    machines = [
        Machine(0, Decimal(3), None, [], {}, [0, 0]),
        Machine(1, Decimal("0.125"), wall, [Part(one, Decimal("1.5"))], {"a": one}, [1, 2]),
    ]
    with corrie.Producer(tmp_path) as producer:
        producer.publish(machines)
    with corrie.Consumer(tmp_path) as consumer:
        found = lookup(spark.range(0, 3, 1, 3), consumer.state, Machine)
    assert found.dtypes[1:3] == [("price", "decimal(38,3)"), ("built", "timestamp_ntz")]
    assert rows(found) == [
        (0, 3, None, [], {}, [0, 0]),
        (1, Decimal("0.125"), wall, [(str(one), Decimal("1.5"))], {"a": str(one)}, [1, 2]),
        (2, None, None, None, None, None),
    ]


def test_a_version_that_was_cleaned_away_fails_the_job(spark, tmp_path):
    state = published(tmp_path, PLACES)
    with corrie.Producer(tmp_path, keep=1, snapshot_every=1) as producer:
        for count in (1, 2):
            producer.publish(PLACES[:count], type="Place")
    with pytest.raises(PythonException, match=f"VersionError.*{state.version}"):
        lookup(spark.range(0, 1, 1, 1), state, "Place").collect()


def test_other_data_under_the_same_version_fails_the_job(spark, tmp_path):
    state = published(store := tmp_path / "store", PLACES)
    shutil.rmtree(store)
    with corrie.Producer(store, minter=lambda _: state.version) as producer:
        producer.publish(PLACES[:1], type="Place", key="id")
    with pytest.raises(PythonException, match="other data here than where"):
        lookup(spark.range(0, 1, 1, 1), state, "Place").collect()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "two columns named name; leave that field of Place out"),
        ({"columns": {"name": "a", "people": "A"}}, "two columns named A"),
        ({"columns": {"name": 1}}, "maps each field to its new name"),
        ({"columns": []}, "no field of Place to add"),
        ({"columns": ["poeple"]}, "no field 'poeple'.*people"),
        ({"on": ["id", "id"]}, r"key \(id\), so on= takes a column for each part"),
        ({"on": "place"}, "name the columns that hold it in on=.*`place`"),
        ({"on": "NAME"}, "type string, which never equals Place.id; cast it to an integer"),
    ],
)
def test_a_mistake_shows_at_the_call(spark, tmp_path, arguments, message):
    frame = spark.sql("SELECT 1 AS id, 'a' AS NAME")
    with pytest.raises(corrie.CorrieError, match=message):
        lookup(frame, published(tmp_path, PLACES[:1]), "Place", **arguments)


def test_a_type_without_a_key_is_refused(spark, tmp_path):
    with pytest.raises(corrie.CorrieError, match="Place has no"):
        lookup(spark.range(1), published(tmp_path, PLACES[:1], key=None), "Place")


def test_only_a_state_that_executors_can_reach_is_taken(spark, tmp_path):
    with corrie.Producer(tmp_path) as producer:
        producer.publish(PLACES, type="Place", key="id")
        with pytest.raises(corrie.UsageError, match="executors cannot reach this state"):
            lookup(spark.range(1), producer.state, "Place")
    with corrie.Consumer(tmp_path) as consumer, pytest.raises(corrie.UsageError, match=r"\.state"):
        lookup(spark.range(1), consumer, "Place")


@corrie.record(key=("id", "at", "path"))
@dataclass
class Forms:
    id: int
    at: time
    path: Path
    attrs: dict
    mixed: list[int | str]
    big: int
    times: list[time]


def test_json_unions_and_times_arrive_as_text_and_wide_integers_as_decimals(spark, tmp_path):
    first = Forms(2**63, time(1), Path("/a"), {"a": 1}, [5, "5"], 2**64 - 1, [time(0)])
    second = Forms(1, time(2, tzinfo=UTC), Path("/b"), {}, [], -1, [time(3, tzinfo=UTC)])
    with corrie.Producer(tmp_path, Forms) as producer:
        producer.publish([first, second])
    with corrie.Consumer(tmp_path) as consumer:
        state = consumer.state
    keys = [(Decimal(2**63), "01:00:00", "/a"), (Decimal(1), "02:00:00+00:00", "/b")]
    frame = spark.createDataFrame(keys, "id decimal(20,0), at string, path string")
    for partitions in 1, 2:
        assert sorted(
            row[3:] for row in rows(lookup(frame.repartition(partitions), state, "Forms"))
        ) == [
            ('{"a":1}', ["5", '"5"'], 2**64 - 1, ["00:00:00"]),
            ("{}", [], -1, ["03:00:00+00:00"]),
        ]
