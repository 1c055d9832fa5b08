import pickle

import pyarrow as pa
import pytest

from corrie import DataError, UsageError
from corrie.stream import Rollup
from corrie.stream.ingest.remote import RemoteFoldTask, merge_payloads
from corrie.stream.model.plan import Plan
from corrie.stream.source_port import SourcePort
from tests.stream.places import Place
from tests.stream.remote_rollups import ROLLUPS, events, outcome

BY_KEY = Rollup("R", by=["k"], measures={"n": "count()"})
TEXTS, NUMBERS = pa.table({"k": ["a", "b"]}), pa.table({"k": [1]})


def payloads_of(plan, table, max_bytes=1 << 30):
    order = pickle.loads(pickle.dumps(RemoteFoldTask.of(plan, max_bytes, "elsewhere")))
    return list(order.payloads(table.to_batches(1000)))


def submit(port, payloads):
    assert port.submit(merge_payloads(payloads, port.plan)).result()


@pytest.mark.parametrize(("max_bytes", "count"), [(1 << 30, 2), (1, 20)])
def test_remote_partials_leave_the_database_as_the_events_would(tmp_path, max_bytes, count):
    table, here, there = events(20_000), Place(tmp_path / "here"), Place(tmp_path / "there")
    with here.open(*ROLLUPS, save_rows=10**6, save_every=60) as plain:
        plain.add_all(table)
    with there.open(*ROLLUPS) as pipeline:
        port, halves = SourcePort(pipeline), (table[12_000:], table[:12_000])
        payloads = [it for half in halves for it in payloads_of(port.plan, half, max_bytes)]
        submit(port, payloads)
    assert len(payloads) == count
    assert outcome(there) == outcome(here)
    assert {row["span"] is None for row in there.saved("R_1m")} == {True, False}
    assert there.saved("All")[0]["users"] > 768
    assert (pipeline.metrics().events, pipeline.metrics().rejected) == (20_000, 40)
    assert there.query("SELECT DISTINCT source FROM corrie_rejects") == [{"source": "elsewhere"}]


def test_the_type_that_a_pipeline_has_settled_holds_elsewhere(place):
    place.run(BY_KEY, TEXTS)
    with place.open(BY_KEY) as pipeline:
        submit(port := SourcePort(pipeline), payloads_of(port.plan, NUMBERS))
    assert place.column("R", "k") == ["a", "b"]
    assert place.reasons() == ["R: k is an integer, not text as before; declare it in types"]


def test_a_type_that_was_settled_elsewhere_holds_in_the_pipeline(place):
    with place.open(BY_KEY) as pipeline:
        submit(port := SourcePort(pipeline), payloads_of(port.plan, TEXTS))
        pipeline.add_all(NUMBERS)
    assert place.column("R", "k") == ["a", "b"]
    assert pipeline.metrics().rejected == 1


def test_shipments_that_settled_differently_are_refused_and_settle_nothing(place):
    with place.open(BY_KEY) as pipeline:
        plan = SourcePort(pipeline).plan
        with pytest.raises(DataError, match="R: k is text in some events and a number in others"):
            merge_payloads(payloads_of(plan, TEXTS) + payloads_of(plan, NUMBERS), plan)
        pipeline.add_all(NUMBERS)
    assert place.column("R", "k") == [1]


def test_a_type_that_the_pipeline_settles_while_shipments_arrive_is_not_overruled(place):
    with place.open(BY_KEY) as pipeline:
        plan = SourcePort(pipeline).plan

        def arriving():
            yield from payloads_of(plan, TEXTS)
            pipeline.add_all(NUMBERS)

        with pytest.raises(DataError, match="declare it in types"):
            merge_payloads(arriving(), plan)
    assert place.column("R", "k") == [1]


def test_a_shipment_for_other_rollups_is_refused():
    other = Plan([Rollup("R", by=["k"], measures={"n": "count(k)"})])
    with pytest.raises(UsageError, match="other rollups"):
        merge_payloads(payloads_of(other, TEXTS), Plan([BY_KEY]))


def test_a_damaged_shipment_is_refused():
    [payload] = payloads_of(plan := Plan([BY_KEY]), TEXTS)
    for at in range(len(payload)):
        for damaged in (payload[:at], payload[:at] + b"?" + payload[at:]):
            with pytest.raises((DataError, UsageError)):
                merge_payloads([damaged], plan)
