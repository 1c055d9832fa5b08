"""Trailing windows and expiry, by the events' time and by the clock."""

import random
from collections import Counter

import pytest

from corrie.runtime import env
from corrie.stream import Records, Rollup
from corrie.stream.saving import totals
from tests.rounds import seeds
from tests.stream.places import MINUTE, T0
from tests.stream.test_pipeline import eventually


class SetClock(env.Env):
    seconds = T0 / 1000

    def time(self):
        return self.seconds


@pytest.fixture
def clock():
    with env.using(replacement := SetClock()):
        yield replacement


def windowed(**settings):
    return Rollup("R", by="k", time="t", measures={"n": "count()"}, **settings)


def window(place, table):
    return {row["k"]: row["n"] for row in place.rows(table)}


@pytest.mark.parametrize("mode", ["wall", "event"])
def test_only_the_wall_clock_moves_a_window_and_expiry_in_silence(place, clock, mode):
    rollup = windowed(every="10s", last="20s", keep="1m", clock=mode)
    kept = Records("Kept", fields=["k"], time="t", keep="1m", clock=mode)
    with place.open(rollup, kept, save_every=0.01, publish_every=0) as pipeline:
        pipeline.add_all([{"t": T0, "k": "a"}] * 500)
        pipeline.flush()
        clock.seconds += 19
        pipeline.flush()
        assert window(place, "R_last_20s") == {"a": 500}
        clock.seconds += 1
        if mode == "wall":
            eventually(lambda: not place.published("R_last_20s"))
        assert window(place, "R_10s") == {"a": 500}
        clock.seconds += 60
    left = {} if mode == "wall" else {"a": 500}
    assert window(place, "R_last_20s") == window(place, "R_10s") == left
    assert len(place.saved("Kept")) == sum(left.values())


def test_a_pipeline_that_opens_later_catches_up_with_the_clock(place, clock):
    rollup = windowed(every="10s", last="20s", keep="1m", clock="wall")
    assert place.run(rollup, [{"t": T0 - 2 * MINUTE, "k": "late"}]).late == 1
    place.run(rollup, [{"t": T0, "k": "a"}, {"t": T0 + MINUTE, "k": "early"}])
    assert window(place, "R_last_20s") == {"a": 1}
    clock.seconds += 60
    place.run(rollup, [])
    assert window(place, "R_last_20s") == {"early": 1}


def test_a_save_writes_only_the_rows_of_its_events_until_the_window_moves(place):
    def rows_of_the_last_save():
        saves = Counter(row["_save"] for row in place.query('SELECT _save FROM "R_last_5m"'))
        return saves[max(saves)]

    rollup = windowed(every="1m", last="5m")
    place.run(rollup, [{"t": T0, "k": k} for k in range(50)])
    place.run(rollup, [{"t": T0, "k": 7}])
    assert rows_of_the_last_save() == 1 and window(place, "R_last_5m")[7] == 2
    place.run(rollup, [{"t": T0 + MINUTE, "k": 7}])
    assert rows_of_the_last_save() == 50


@pytest.mark.soak
@pytest.mark.parametrize("seed", seeds(3, 100))
def test_a_named_row_of_a_window_has_all_of_its_events(place, monkeypatch, seed):
    chance, events, minute = random.Random(seed), [], 0
    monkeypatch.setattr(totals, "CACHE_BYTES", chance.choice([1, 1 << 20]))
    most = [3, 4, 100][seed % 3]
    rollup = windowed(every="1m", last="3m", max_groups=most)
    quick = {"publish_every": 0}
    with place.open(rollup, **quick) as one, place.open(rollup, **quick) as other:
        for _ in range(20):
            minute += chance.random() < 0.3
            times = (T0 + (minute - chance.choice([0, 0, 0, 1, 4])) * MINUTE for _ in range(4))
            batch = [{"t": time, "k": chance.choice("aaabbcdef")} for time in times]
            pipeline = chance.choice([one, one, one, other])
            pipeline.add_all(batch)
            pipeline.flush()
            events += batch
            newest = max(it["t"] for it in events)
            wanted = Counter(it["k"] for it in events if it["t"] > newest - 3 * MINUTE)
            found = window(place, "R_last_3m")
            assert sum(found.values()) == wanted.total()
            assert {k: wanted[k] for k in found} | {"(other)": 0} == found | {"(other)": 0}
            assert most < 100 or found == wanted


def test_a_key_that_overflowed_in_one_bucket_has_no_short_row(place):
    rollup = windowed(every="1m", last="2m", max_groups=2)
    place.run(rollup, [{"t": T0, "k": k} for k in "ab"])
    place.run(rollup, [{"t": T0 + MINUTE, "k": k} for k in "bca"])
    assert window(place, "R_last_2m") == {"b": 2, "c": 1, "(other)": 2}
