import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

import corrie
from corrie.prometheus import RollupCollector
from corrie.stream import Rollup
from tests.stream.places import T0

MEASURES = {
    "calls": "count()",
    "ms_total": "sum(ms)",
    "ms": "histogram(ms, [10, 100])",
    "p99": "percentile(ms, 99)",
    "slowest": "top(ms, 1)",
}


def scrape(collector):
    (registry := CollectorRegistry()).register(collector)
    families = list(text_string_to_metric_families(generate_latest(registry).decode()))
    samples = (sample for family in families for sample in family.samples)
    found = {
        (it.name, *(it.labels[name] for name in sorted(it.labels))): it.value for it in samples
    }
    return found, {family.name: family.type for family in families}


def test_a_running_total_gives_counters_gauges_and_histograms(place):
    measures = {"spent" if name == "ms_total" else name: it for name, it in MEASURES.items()}
    rollup = Rollup("WEBCall", by=["content-type", "le"], measures=measures)
    place.run(rollup, [{"content-type": 'a"\n', "le": True, "ms": ms} for ms in (5, 50, 50)])
    found, types = scrape(RollupCollector(place.database, "WEBCall"))
    key = ('a"\n', "true")
    assert {name: value for name, value in found.items() if name[0].startswith("web")} == {
        ("web_call_calls_total", *key): 3,
        ("web_call_spent_total", *key): 105,
        ("web_call_p99", *key): 50,
        ("web_call_ms_bucket", key[0], "10.0", key[1]): 1,
        ("web_call_ms_bucket", key[0], "100.0", key[1]): 3,
        ("web_call_ms_bucket", key[0], "+Inf", key[1]): 3,
        ("web_call_ms_count", *key): 3,
        ("web_call_ms_sum", *key): 105,
    }
    wanted = {"web_call_calls": "counter", "web_call_ms": "histogram", "web_call_p99": "gauge"}
    assert wanted.items() <= types.items()


def test_windows_give_gauges_from_a_consumers_memory(place):
    rollup = Rollup(
        "Call", time="t", every="1m", last=["1m", "5m"], measures=MEASURES, publish_sketches=True
    )
    place.run(rollup, [{"t": T0, "ms": 5}, {"t": T0 + 60_000, "ms": 50}])
    with corrie.Consumer(place.store) as consumer:
        found, types = scrape(RollupCollector(consumer, ["Call"]))
    assert (found["call_calls", "1m"], found["call_calls", "5m"]) == (1, 2)
    assert found["call_ms", "10.0", "5m"] == 1 and set(types.values()) == {"gauge"}


def test_keys_past_the_bound_share_a_row_and_no_counter_falls(place):
    with place.open(Rollup("R", by="k", measures={"n": "count()"})) as pipeline:
        collector, seen = RollupCollector(pipeline, "R", max_series=3), []
        for keys in ("aabbbc", "ccccd"):
            pipeline.add_all({"k": k} for k in keys)
            pipeline.flush()
            found, _ = scrape(collector)
            seen.append({name[1]: value for name, value in found.items() if name[0] == "r_n_total"})
    assert seen == [{"a": 2, "b": 3, "(other)": 1}, {"a": 2, "b": 3, "(other)": 6}]
    assert found["corrie_rollup_merged_rows", "R"] == 2


def test_a_source_that_cannot_be_read_is_reported_and_fails_no_scrape(place, caplog):
    assert scrape(RollupCollector(place.database, "R"))[0] == {("corrie_rollup_up", "R"): 0}
    assert "no such file" in caplog.text


@pytest.mark.parametrize(
    ("name", "most", "words"),
    [("Cal", 99, "did you mean Call"), ("Call", 99, "has only buckets"), ("All", 3, "no room")],
)
def test_a_mistake_is_found_when_a_pipelines_rollups_are_chosen(place, name, most, words):
    rollups = (
        Rollup("Call", time="t", every="1m", measures=MEASURES),
        Rollup("All", measures={"ms": MEASURES["ms"]}),
    )
    with place.open(*rollups) as pipeline, pytest.raises(corrie.UsageError, match=words):
        RollupCollector(pipeline, name, max_series=most)
