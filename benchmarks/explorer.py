"""The explorer's pages over HTTP, on a type of a million records and on one of a thousand.

`first` opens a page in an explorer that has only just started, `new` after a version has changed
one record, and `again` at the same version. Drawing the page in a browser takes the same for both.
"""

from __future__ import annotations

import random
import statistics
import time
from pathlib import Path

import pyarrow as pa

import corrie
from benchmarks.report import duration, table
from corrie.tools.explorer import create_app
from tests.tools.serving import fetch, serving

_ROUNDS = 5
_PAGES = {
    "overview": "",
    "a type": "type?type=Item",
    "its last page": "type?type=Item&page=999999",
    "sorted": "type?type=Item&sort=-price",
    "filtered": "type?type=Item&path=stock&op=gt&value=50",
    "filtered, sorted, last page": "type?type=Item&path=stock&op=gt&value=50&sort=name&page=999999",
    "searched": "type?type=Item&field=name&q=item+7",
    "a record": "record?type=Item&key=7",
    "its history": "history?type=Item&key=7",
    "versions": "versions",
}


def run(folder: Path) -> str:
    small, large = (_measure(folder / str(count), count) for count in (1_000, 1_000_000))
    times = ("first", "new", "again")
    header = ["page", *(f"{it}: {size}" for it in times for size in ("thousand", "million"))]
    rows = [
        [
            name,
            *(duration(it) for pair in zip(small[name], large[name], strict=True) for it in pair),
        ]
        for name in _PAGES
    ]
    return table(header, rows)


def _measure(store: Path, count: int) -> dict[str, tuple[float, float, float]]:
    chance = random.Random(1)
    ids = chance.sample(range(count), count)
    columns = {
        "id": ids,
        "name": [f"item {it}" for it in ids],
        "price": [chance.randrange(100_000) / 100 for _ in ids],
        "stock": [chance.randrange(100) for _ in ids],
    }
    with corrie.Producer(store) as producer:
        producer.publish(pa.table(columns), type="Item", key="id")
        with serving(create_app(store)) as site:
            first = {name: _seconds(site + page) for name, page in _PAGES.items()}
            rounds = []
            for stock in range(_ROUNDS):
                with producer.update() as update:
                    update.put({"id": 7, "name": "7", "price": 1.0, "stock": stock}, type="Item")
                _seconds(f"{site}status")
                rounds.append(
                    {name: [_seconds(site + it) for _ in range(2)] for name, it in _PAGES.items()}
                )
    return {
        name: (
            first[name],
            statistics.median(it[name][0] for it in rounds),
            statistics.median(it[name][1] for it in rounds),
        )
        for name in _PAGES
    }


def _seconds(url: str) -> float:
    start = time.perf_counter()
    with fetch(url) as response:
        assert response.status == 200 and b'class="problem"' not in response.read(), url
    return time.perf_counter() - start
