"""The dataset benchmarks: the movie catalog beside its peers, and at ten times the size."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks import chart, consuming, java, looking_up, other_stores, producing
from benchmarks.measuring import Figures, in_fresh_process
from benchmarks.movie_files import MovieFiles
from benchmarks.report import Contest, contests, duration, megabytes

JAVA, DICT = "Java Hollow", "a dict of dataclasses"
RATING = "`table[key].rating`"
APPLY = "java_apply_delta_with_key_index"
LOAD = "java_load_with_key_index"

TARGETS = [
    Contest("one consumer's memory", "memory", JAVA, "java_memory", 1.1, megabytes),
    Contest(
        "16 workers' memory", "shared_memory", "one Java consumer", "java_memory", 1.7, megabytes
    ),
    Contest(RATING, "lookup", DICT, "dict_lookup", 0.7),
    Contest("`table[key].cast[0].name`", "nested_lookup", DICT, "dict_nested_lookup", 1.5),
    Contest("`take` of one column, per key", "take", DICT, "dict_lookup", 0.15),
    Contest("a lookup after 10,000 deltas", "worn_lookup", "corrie, fresh", "fresh_lookup", 1.5),
    Contest("first publish, from dataclasses", "publish_objects", JAVA, "java_publish", 0.6),
    Contest("first publish, from Arrow", "publish_arrow", JAVA, "java_publish", 0.33),
    Contest("load, with the key index", "load", JAVA, LOAD, 0.7),
    Contest("attach to the shared copy", "attach", "Java's load", LOAD, 0.05),
    Contest("index on `cast.name`", "index_build", JAVA, "java_hash_index_build", 0.2),
    Contest("update 1,000 records", "update", JAVA, "java_update", 0.02),
    Contest("apply that delta", "apply", JAVA, APPLY, 0.1),
]
OTHERS = [
    Contest("one consumer's memory", "memory", DICT, "dict_memory", show=megabytes),
    Contest(f"{RATING}, on a live table", "live_lookup", DICT, "dict_lookup"),
    Contest(RATING, "lookup", "LMDB", "lmdb_lookup"),
    Contest(RATING, "lookup", "SQLite", "sqlite_lookup"),
    Contest(RATING, "lookup", "Redis on loopback", "redis_lookup"),
    Contest("the worst of 200 updates", "update_worst", "Java's median", "java_update"),
    Contest("the worst of 200 deltas", "apply_worst", "Java's median", APPLY),
    Contest(
        "producer's peak, from objects", "publish_objects_peak", DICT, "dict_memory", show=megabytes
    ),
    Contest(
        "producer's peak, from Arrow", "publish_arrow_peak", DICT, "dict_memory", show=megabytes
    ),
]
HEADLINES = [OTHERS[0], *(TARGETS[index] for index in (1, 2, 6, 8, 11, 12))]

GROWTH = {
    "first publish, from Arrow": ("publish_arrow", 12),
    "its peak memory": ("publish_arrow_peak", 12),
    "load, with the key index": ("load", 12),
    "one consumer's memory": ("memory", 12),
    "update 1,000 records": ("update", 2),
    "apply that delta": ("apply", 2),
}

Probe = Callable[[MovieFiles], Figures]


def run(folder: Path, count: int, chart_path: Path | None) -> str:
    # Those that change the store come last.
    probes = [
        MovieFiles.write,
        java.hollow,
        producing.publish_objects,
        producing.publish_arrow,
        consuming.load,
        consuming.memory,
        consuming.shared,
        looking_up.beside_a_dict,
        other_stores.lookups,
        looking_up.after_small_deltas,
        producing.update,
        consuming.apply_deltas,
        consuming.gil_waits,
    ]
    figures = _measure(MovieFiles(folder, count), probes)
    if chart_path:
        title = f"{count:,} movies. Shorter is better."
        chart_path.write_text(chart.draw(title, HEADLINES, figures), encoding="utf-8")
    usual, worst = duration(figures["gil_wait_p99"]), duration(figures["gil_wait_worst"])
    waits = (
        f"Beside a load and 200 deltas, a thread waits for the GIL {usual} at the 99th "
        f"percentile, and {worst} at worst."
    )
    return "\n\n".join([contests(TARGETS, figures), contests(OTHERS, figures), waits])


def run_at_scale(folder: Path, count: int) -> str:
    probes = [
        partial(MovieFiles.write, arrow_only=True),
        producing.publish_arrow,
        consuming.load,
        consuming.memory,
        producing.update,
        consuming.apply_deltas,
    ]
    small = _measure(MovieFiles(folder / "small", count), probes)
    figures = _measure(MovieFiles(folder / "large", 10 * count), probes)
    figures |= {f"small_{name}": figure for name, figure in small.items()}
    rows = [
        Contest(work, name, f"{count:,} movies", f"small_{name}", most)
        if "memory" not in work
        else Contest(work, name, f"{count:,} movies", f"small_{name}", most, megabytes)
        for work, (name, most) in GROWTH.items()
    ]
    return contests(rows, figures)


def _measure(files: MovieFiles, probes: Iterable[Probe]) -> Figures:
    figures: Figures = {}
    for probe in probes:
        found = in_fresh_process(probe, files)
        for name, figure in found.items():
            print(f"{name}: {figure:.4g}", file=sys.stderr, flush=True)
        figures |= found
    return figures
