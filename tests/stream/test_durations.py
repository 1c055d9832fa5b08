"""Every duration of a pipeline is spelt as a producer's is."""

import math
from datetime import timedelta

import pytest

import corrie
from corrie.stream import Records, Rollup
from tests.stream.places import MINUTE, T0
from tests.stream.test_pipeline import COUNT, total


@pytest.mark.parametrize("timeout", ["30s", "20.5s", "1w", 30, timedelta(minutes=1), math.inf])
def test_flush_and_close_take_any_duration(place, timeout):
    pipeline = place.open(COUNT, save_every="1.5h", publish_every=timedelta(hours=1))
    pipeline.add({"k": 1})
    pipeline.flush(timeout)
    assert total(place) == 1
    pipeline.add({"k": 1})
    pipeline.close(timeout)
    assert total(place) == 2


@pytest.mark.parametrize("timeout", ["soon", "30", "-1s", math.nan, [30]], ids=str)
def test_a_bad_timeout_leaves_the_pipeline_open_with_its_events(place, timeout):
    with place.open(COUNT, save_every="1h") as pipeline:
        pipeline.add({"k": 1})
        for call in (pipeline.flush, pipeline.close):
            with pytest.raises(corrie.UsageError, match="timeout= takes seconds"):
                call(timeout)
        pipeline.add({"k": 1})
    assert total(place) == 2


def test_a_deadline_that_has_passed_times_out(place):
    with place.open(COUNT) as pipeline, place.locked(pipeline):
        pipeline.add({"k": 1})
        with pytest.raises(corrie.WaitTimeout):
            pipeline.flush(-0.5)
    assert total(place) == 1


def test_a_width_keeps_a_whole_spelling_and_otherwise_is_named_by_its_largest_unit(place):
    rollup = Rollup(
        "R",
        time="t",
        every=["60s", 300, "0.5h", timedelta(days=1), "1w"],
        last=timedelta(minutes=90),
        keep={timedelta(minutes=5): "1.5h", "30m": 86_400},
        measures={"n": "count()"},
    )
    with place.open(rollup, Records("Kept", fields=["t"], time="t", keep="1w")) as pipeline:
        for minute in (0, 180):
            pipeline.add({"t": T0 + minute * MINUTE})
            pipeline.flush()
    labels = ["60s", "5m", "30m", "1d", "1w", "last_90m"]
    counts = [place.column(f"R_{label}", "n") for label in labels]
    assert counts == [[1, 1], [1], [1, 1], [2], [2], [1]]
    assert len(place.saved("Kept")) == 2
