import pickle

import pyarrow as pa
import pytest

from corrie import DataError, UsageError
from corrie.stream import Rollup
from corrie.stream.ingest.remote import Order, received
from corrie.stream.inlet import Inlet
from corrie.stream.model.plan import Plan
from tests.stream.places import Place
from tests.stream.shipped import ROLLUPS, events, outcome

BY_KEY = Rollup("R", by=["k"], measures={"n": "count()"})
TEXTS, NUMBERS = pa.table({"k": ["a", "b"]}), pa.table({"k": [1]})


def shipped(plan, table, max_bytes=1 << 30):
    order = pickle.loads(pickle.dumps(Order.of(plan, max_bytes, "elsewhere")))
    return list(order.shipments(table.to_batches(1000)))


def submit(inlet, shipments):
    assert inlet.submit(received(shipments, inlet.plan)).result()


@pytest.mark.parametrize(("max_bytes", "count"), [(1 << 30, 2), (1, 20)])
def test_shipped_partials_leave_the_database_as_the_events_would(tmp_path, max_bytes, count):
    table, here, there = events(20_000), Place(tmp_path / "here"), Place(tmp_path / "there")
    with here.open(*ROLLUPS, save_rows=10**6, save_every=60) as plain:
        plain.add_all(table)
    with there.open(*ROLLUPS) as pipeline:
        inlet, halves = Inlet(pipeline), (table[12_000:], table[:12_000])
        shipments = [it for half in halves for it in shipped(inlet.plan, half, max_bytes)]
        submit(inlet, shipments)
    assert len(shipments) == count
    assert outcome(there) == outcome(here)
    assert {row["span"] is None for row in there.saved("R_1m")} == {True, False}
    assert there.saved("All")[0]["users"] > 768
    assert (pipeline.metrics().events, pipeline.metrics().rejected) == (20_000, 40)
    assert there.query("SELECT DISTINCT source FROM corrie_rejects") == [{"source": "elsewhere"}]


def test_the_type_that_a_pipeline_has_settled_holds_elsewhere(place):
    place.run(BY_KEY, TEXTS)
    with place.open(BY_KEY) as pipeline:
        submit(inlet := Inlet(pipeline), shipped(inlet.plan, NUMBERS))
    assert place.column("R", "k") == ["a", "b"]
    assert place.reasons() == ["R: k is an integer, not text as before; declare it in types"]


def test_a_type_that_was_settled_elsewhere_holds_in_the_pipeline(place):
    with place.open(BY_KEY) as pipeline:
        submit(inlet := Inlet(pipeline), shipped(inlet.plan, TEXTS))
        pipeline.add_all(NUMBERS)
    assert place.column("R", "k") == ["a", "b"]
    assert pipeline.metrics().rejected == 1


def test_shipments_that_settled_differently_are_refused_and_settle_nothing(place):
    with place.open(BY_KEY) as pipeline:
        plan = Inlet(pipeline).plan
        with pytest.raises(DataError, match="R: k is text in some events and a number in others"):
            received(shipped(plan, TEXTS) + shipped(plan, NUMBERS), plan)
        pipeline.add_all(NUMBERS)
    assert place.column("R", "k") == [1]


def test_a_type_that_the_pipeline_settles_while_shipments_arrive_is_not_overruled(place):
    with place.open(BY_KEY) as pipeline:
        plan = Inlet(pipeline).plan

        def arriving():
            yield from shipped(plan, TEXTS)
            pipeline.add_all(NUMBERS)

        with pytest.raises(DataError, match="declare it in types"):
            received(arriving(), plan)
    assert place.column("R", "k") == [1]


def test_a_shipment_for_other_rollups_is_refused():
    other = Plan([Rollup("R", by=["k"], measures={"n": "count(k)"})])
    with pytest.raises(UsageError, match="other rollups"):
        received(shipped(other, TEXTS), Plan([BY_KEY]))


def test_a_damaged_shipment_is_refused():
    [shipment] = shipped(plan := Plan([BY_KEY]), TEXTS)
    for at in range(len(shipment)):
        for damaged in (shipment[:at], shipment[:at] + b"?" + shipment[at:]):
            with pytest.raises((DataError, UsageError)):
                received([damaged], plan)
