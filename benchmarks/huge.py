"""A producer of very many flat records, beside the same at a tenth and a hundredth of the size."""

from __future__ import annotations

import shutil
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import corrie
from benchmarks.measuring import SPAWN, Figures, in_fresh_process, seconds
from benchmarks.private_memory import PrivatePeak
from benchmarks.report import Contest, contests, duration, megabytes

BATCH_ROWS = 50_000
UPDATES = 50
UPDATE_RECORDS = 1_000
WORKERS = 4
LOOKUPS = 100_000
COUNTRIES = ["DE", "FR", "GB", "IN", "JP", "US", "BR"]


def run(folder: Path, count: int) -> str:
    figures: Figures = {"allowed": 4e9}
    for size, rows in {"small": count // 100, "medium": count // 10, "large": count}.items():
        found = in_fresh_process(publish_and_update, folder / size, rows)
        print(f"{rows:,}: {found}", file=sys.stderr, flush=True)
        figures |= {f"{size}_{name}": figure for name, figure in found.items()}
    tenth, hundredth = f"{count // 10:,} records", f"{count // 100:,} records"
    rows_shown = [
        Contest(f"publish {count:,} records", "large_publish", tenth, "medium_publish", 13),
        Contest("its peak of private memory", "large_peak", "4 GB", "allowed", 1, megabytes),
        Contest("update 1,000 records", "large_update", hundredth, "small_update", 2),
        Contest("the same, as a mean", "large_mean", hundredth, "small_mean"),
        Contest("the first update, with the key index", "large_first", hundredth, "small_first"),
    ]
    return f"{contests(rows_shown, figures)}\n\n{read_in_workers(folder, count)}"


def accounts(ids: np.ndarray, day: int = 0) -> pa.RecordBatch:
    """Every value follows from the row's number, so that a reader can check it."""
    mixed = scrambled(ids)
    return pa.record_batch(
        {
            "id": mixed,
            "plan": mixed % 12,
            "logins": (mixed % 5_000 + day).astype(np.int32),
            "created": 1_500_000_000 + mixed % 300_000_000,
            "balance": mixed % 10_000_000 / 100,
            "score": (mixed % 1_000 / 1_000).astype(np.float32),
            "active": mixed % 3 > 0,
            "country": pc.take(COUNTRIES, mixed % len(COUNTRIES)),
        }
    )


def scrambled(ids: np.ndarray) -> np.ndarray:
    """Distinct keys in no order."""
    return ids * 2_654_435_761 % 2**40


def batches(count: int) -> Iterator[pa.RecordBatch]:
    for start in range(0, count, BATCH_ROWS):
        yield accounts(np.arange(start, min(start + BATCH_ROWS, count)))


def publish_and_update(store: Path, count: int) -> Figures:
    """Making the input, a batch at a time, counts as part of the publish."""

    def update(rows: pa.RecordBatch) -> None:
        with producer.update() as change:
            change.put_all(rows, type="Account")

    accounts(np.arange(1))  # pyarrow imports what it needs.
    random, times = np.random.default_rng(1), []
    with PrivatePeak() as peak, corrie.Producer(store) as producer:
        publish = seconds(lambda: producer.publish(batches(count), type="Account", key="id"))
        for day in range(1, UPDATES + 2):
            rows = accounts(random.choice(count, UPDATE_RECORDS, replace=False), day)
            times.append(seconds(lambda rows=rows: update(rows)))
        assert producer.state is not None and len(producer.state["Account"]) == count
    return {
        "publish": publish,
        "peak": peak.private_bytes,
        "first": times[0],
        "update": statistics.median(times[1:]),
        "mean": statistics.mean(times[1:]),
    }


def read_in_workers(folder: Path, count: int) -> str:
    with ProcessPoolExecutor(WORKERS, mp_context=SPAWN) as pool:
        jobs = [pool.submit(read, folder, count, seed) for seed in range(WORKERS)]
        found = [job.result() for job in jobs]
    shutil.rmtree(folder / "shared")
    start, peak = max(it["start"] for it in found), max(it["peak"] for it in found)
    return (
        f"{WORKERS} shared workers were ready in {duration(start)}, and each checked {LOOKUPS:,} "
        f"records. The largest peak of private memory among them was {megabytes(peak)}."
    )


def read(folder: Path, count: int, seed: int) -> Figures:
    expected = accounts(np.random.default_rng(seed).integers(count, size=LOOKUPS))
    opened = []

    def start() -> None:
        opened.append(corrie.Consumer(folder / "large", shared=True, cache_dir=folder / "shared"))
        assert expected["id"][0].as_py() in opened[0].state["Account"]

    with PrivatePeak() as peak:
        elapsed = seconds(start)
        with opened[0] as consumer:
            table = consumer.state["Account"]
            assert len(table) == count
            for row in expected.drop_columns("logins").to_pylist():
                record = table[row["id"]]
                assert all(getattr(record, name) == value for name, value in row.items())
    return {"start": elapsed, "peak": peak.private_bytes}
