"""`query` on a year of flights, for random ranges and groupings."""

import random
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from corrie.stream import Rollup, query
from examples.flights import read_flights
from tests.rounds import rounds, seeds
from tests.stream.places import Place
from tests.stream.test_against_duckdb import PAIRS, compare_groups

FIRST = datetime(2013, 1, 1, tzinfo=UTC)
HOUR_MS = 3_600_000
ZONE = "America/New_York"
CONDITIONS = {
    "true": None,
    "origin = 'JFK'": {"origin": "JFK"},
    "carrier IN ('UA', 'AA') AND origin <> 'EWR'": "carrier in ['UA', 'AA'] and origin != 'EWR'",
    "is_long AND carrier LIKE 'U%'": "is_long and startswith(carrier, 'U')",
    "NOT is_long": {"is_long": [False]},
}


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    raw = read_flights()  # noqa: F841
    events = duckdb.sql(
        "SELECT origin, carrier, distance > 1000 AS is_long, epoch_ms(time_hour) AS t, "
        "dep_delay AS x, arr_delay > 15 AS flag, tailnum AS u FROM raw "
        f"WHERE month <= {rounds(2, 12)}"
    ).to_arrow_table()
    rollup = Rollup(
        "Flight",
        by=["origin", "carrier", "is_long"],
        time="t",
        every=["1h", "6h", "1d", "7d"],
        timezone=ZONE,
        measures={name: ours for name, (ours, _) in PAIRS.items()},
        publish_sketches=True,
    )
    place = Place(tmp_path_factory.mktemp("flights"))
    place.run(rollup, events)
    return events, place.database, place.state()


@pytest.mark.soak
def test_random_questions_get_the_answers_of_the_raw_events(flights):
    events, database, state = flights
    for seed in seeds(15, 300):
        chance = random.Random(seed)
        start = FIRST + timedelta(hours=chance.randrange(-50, 24 * rounds(50, 350)))
        end = start + timedelta(hours=chance.randrange(80, 24 * chance.choice([5, 30])))
        by = chance.sample(["origin", "carrier", "is_long"], chance.randrange(3))
        hours, condition = chance.choice([None, None, 12, 18]), chance.choice([*CONDITIONS])
        every = hours and f"{hours}h"
        question = {"start": start, "end": end, "by": by, "where": CONDITIONS[condition]}
        answer = query(database, "Flight", every=every, **question)
        assert answer == query(state, "Flight", every=every, **question), seed
        rows, keys = answer.to_pylist(), {name: name for name in by}
        if hours:
            keys["b"] = f"t - t % {hours * HOUR_MS}"
            rows = [{**row, "b": row["bucket"].timestamp() * 1000} for row in rows]
        within = f"t >= {start.timestamp() * 1000:.0f} AND t < {end.timestamp() * 1000:.0f}"
        errors = compare_groups(rows, events, keys, f"{within} AND {condition}")
        assert max(errors, default=0) < 0.065, seed
