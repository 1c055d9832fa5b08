"""The stream benchmarks: two rollups of service calls, beside their peers.

"End to end" runs from opening a pipeline on an empty database and store until it is closed, with
every row durable in SQLite and announced. Every rival's answer is checked against an exact one.
"""

from __future__ import annotations

import gc
import shutil
import statistics
from collections.abc import Callable
from functools import partial
from itertools import count as numbers
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import corrie
from benchmarks import stream_peers as peers
from benchmarks.calls import SPAN_MS, calls
from benchmarks.measuring import Figures, in_fresh_process, medians, rss_bytes, seconds
from benchmarks.report import Contest, contests, megabytes, rate, table
from corrie.stream import Pipeline, Rollup
from corrie.stream.ingest.arrow_events import arrow_batches
from corrie.stream.ingest.worker import Worker
from corrie.stream.model.plan import Plan

_A = {
    "calls": "count()",
    "errors": "count(where=error)",
    "total": "sum(latency_ms)",
    "worst": "max(latency_ms)",
}
MEASURES = {"a": _A, "b": {**_A, "p99": "percentile(latency_ms, 99)", "users": "distinct(user)"}}

DUCKDB = "DuckDB `GROUP BY`, one thread"
CONTESTS = [
    ("L1 alone, Arrow, one thread", "level_one", DUCKDB, "duckdb", 1.5),
    ("end to end, Arrow", "arrow", DUCKDB, "duckdb", 0.6),
    ("end to end, Arrow", "arrow", "the same, with an exact p99", "duckdb_exact", None),
    ("end to end, `add(dict)`", "add", "a dict loop that saves nothing", "loop", 1.3),
    ("end to end, `add(dict)`", "add", "Bytewax `fold_final`", "bytewax", 5.0),
    ("L1 alone, shuffled", "shuffled_level_one", DUCKDB, "shuffled_duckdb", None),
    ("end to end, shuffled Arrow", "shuffled_arrow", DUCKDB, "shuffled_duckdb", None),
]
ARROW_TIMES = [
    Contest("job (a) from Arrow, in order", "arrow", DUCKDB, "duckdb", 1.2),
    Contest("the same, shuffled", "shuffled_arrow", DUCKDB, "shuffled_duckdb", 2.5),
]
HOURS = 10


def run(folder: Path, count: int) -> str:
    rows, times = [], {}
    for job in MEASURES:
        figures: Figures = {}
        for probe in (from_arrow, partial(from_arrow, is_shuffled=True), from_dicts):
            figures |= in_fresh_process(probe, folder, count, job)
        times[job] = contests(ARROW_TIMES, figures)
        for work, ours, peer, theirs, target in (it for it in CONTESTS if it[3] in figures):
            ratio = figures[theirs] / figures[ours]
            verdict = "" if target is None else f"{target:g}{' (missed)' * (ratio < target)}"
            rates = [rate(count, figures, name) for name in (ours, theirs)]
            rows.append([f"({job}) {work}", rates[0], peer, rates[1], f"{ratio:.2f}", verdict])
    header = ["work", "corrie, M events/s", "peer", "peer's", "ratio", "at least"]
    long = in_fresh_process(for_hours, folder, count)
    memory = [[f"{hour * count:,}", megabytes(long[str(hour)])] for hour in range(1, HOURS + 1)]
    return (
        f"{table(header, rows)}\n\n{times['a']}\n\n"
        f"Job (b) for {HOURS} hours of events, keeping one, at "
        f"{HOURS * count / long['seconds'] / 1e6:.2f} M events/s:\n\n"
        f"{table(['events', 'resident, beyond the input'], memory)}"
    )


def rollup(job: str, keep: str | None = None) -> Rollup:
    by = ["service", "endpoint"]
    return Rollup("Endpoint", by=by, time="time", every=["1m"], keep=keep, measures=MEASURES[job])


def from_arrow(folder: Path, count: int, job: str, is_shuffled: bool = False) -> Figures:
    events, runs = calls(count), _Runs(folder, job)
    if is_shuffled:
        events = events.take(np.random.RandomState(2).permutation(count))
    exact = peers.exact_answer(events, job)
    assert level_one(events, job) == len(exact)
    rivals = {
        "duckdb": lambda: peers.group_by(events, job),
        "level_one": lambda: level_one(events, job),
        "arrow": lambda: runs.end_to_end(lambda pipeline: pipeline.add_all(events)),
    }
    if job == "b" and not is_shuffled:
        rivals["duckdb_exact"] = lambda: peers.group_by(events, job, "quantile_disc")
    figures = medians(rivals)
    check(runs.answer(), exact)
    return {"shuffled_" * is_shuffled + name: figure for name, figure in figures.items()}


def from_dicts(folder: Path, count: int, job: str) -> Figures:

    source, runs = calls(count), _Runs(folder, job)
    exact, events = peers.exact_answer(source, job), peers.as_dicts(source)
    # Events that arrive one by one would not all be there for the collector to walk.
    gc.freeze()
    loop = peers.dict_loop_a if job == "a" else peers.dict_loop_b

    def add_each(pipeline: Pipeline) -> None:
        for event in events:
            pipeline.add(event)

    figures = medians({"loop": lambda: loop(events), "add": lambda: runs.end_to_end(add_each)}, 3)
    answers = [runs.answer(), loop(events)]
    figures["bytewax"] = seconds(lambda: answers.append(peers.bytewax_fold(events, job)))
    for answer in answers:
        check(answer, exact)
    return figures


def for_hours(folder: Path, count: int) -> Figures:
    hour, figures = calls(count), {"seconds": 0.0}
    times, baseline = hour["time"].cast(pa.int64()), rss_bytes()
    place = {"database": folder / "long.db", "publish": folder / "long"}
    with Pipeline([rollup("b", keep="1h")], **place) as pipeline:

        def play(shift_ms: int) -> None:
            for start in range(0, count, 100_000):
                shifted = pc.add(times.slice(start, 100_000), shift_ms)
                pipeline.add_all(hour.slice(start, 100_000).set_column(0, "time", shifted))
            pipeline.flush()

        for number in range(1, HOURS + 1):
            figures["seconds"] += seconds(partial(play, number * SPAN_MS))
            figures[str(number)] = rss_bytes() - baseline
        assert pipeline.metrics().events == HOURS * count
    return figures


def level_one(events: pa.Table, job: str) -> int:
    plan = Plan([rollup(job)])
    worker = Worker(plan)
    for batch in arrow_batches(events, plan):
        worker.fold(batch)
    return worker.partials.rows


def check(answer: peers.Answer, exact: peers.Answer) -> None:
    assert answer.keys() == exact.keys()
    errors = []
    for key, row in answer.items():
        assert tuple(row[:4]) == exact[key][:4], key
        if row[4:]:
            assert abs(row[4] / exact[key][4] - 1) <= 0.01, key
            errors.append(abs(row[5] / exact[key][5] - 1))
    assert not errors or (max(errors) < 0.1 and statistics.mean(errors) < 0.001)


class _Runs:
    def __init__(self, folder: Path, job: str) -> None:
        self._folder, self._job, self._numbers = folder / "runs", job, numbers()

    def end_to_end(self, feed: Callable[[Pipeline], None]) -> None:
        place = self._last = self._folder / str(next(self._numbers))
        place.mkdir(parents=True)
        with Pipeline([rollup(self._job)], database=place / "db", publish=place / "store") as it:
            feed(it)

    def answer(self) -> peers.Answer:
        """Of the last run, as a consumer reads it. All runs' files are then removed."""
        with corrie.Consumer(self._last / "store", follow=False) as consumer:
            found = {
                (row.service, row.endpoint, int(row.bucket.timestamp()) // 60): tuple(
                    getattr(row, name) for name in MEASURES[self._job]
                )
                for row in consumer.state["Endpoint_1m"].records()
            }
        shutil.rmtree(self._folder)
        return found
