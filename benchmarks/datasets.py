"""The dataset benchmarks: the movie catalog beside its peers, and at ten times the size."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import (
    chart,
    consuming,
    forking,
    importing,
    java,
    looking_up,
    other_stores,
    producing,
)
from benchmarks.measuring import Figures, in_fresh_process
from benchmarks.movie_files import MovieFiles
from benchmarks.report import Contest, contests, duration, megabytes

JAVA, WARM = "Java Hollow", "Java Hollow, warm"
DICT, LEAN = "a dict of dataclasses", "a dict with shared repeats"
RATING, LEAD = "`table[key].rating`", "`table[key].cast[0].name`"
SMALL = f"{looking_up.SMALL_TABLE_ROWS:,} rows"
OBJECTS, ARROW = "first publish, from dataclasses", "first publish, from Arrow"
LOAD, ATTACH = "load, with the key index", "attach to the shared copy"
INDEX, UPDATE, APPLY = "index on `cast.name`", "update 1,000 records", "apply that delta"
ONE, MANY = "one consumer's memory", f"{consuming.WORKERS} workers' memory"
IMPORT = "`import corrie`, up to a first lookup"
WORST_DELTA = f"the worst of {producing.UPDATES} deltas"
WORST_UPDATE = f"the worst of {producing.UPDATES} updates"

TARGETS = [
    Contest(ONE, "memory", JAVA, "java_memory", 1.1, megabytes),
    Contest(MANY, "shared_memory", "one Java consumer", "java_memory", 1.7, megabytes),
    Contest(RATING, "lookup", DICT, "dict_lookup", 0.4),
    Contest(f"{RATING}, {SMALL}", "small_lookup", DICT, "small_dict_lookup", 2.5),
    Contest(LEAD, "nested_lookup", DICT, "dict_nested_lookup", 1.5),
    Contest("`take` of one column, per key", "take", DICT, "dict_lookup", 0.15),
    Contest("a lookup after 10,000 deltas", "worn_lookup", "corrie, fresh", "fresh_lookup", 1.5),
    Contest(OBJECTS, "publish_objects", JAVA, "java_publish", 0.25),
    Contest(ARROW, "publish_arrow", JAVA, "java_publish", 0.15),
    Contest(LOAD, "load", JAVA, "java_load", 0.2),
    Contest(ATTACH, "attach", "Java's load", "java_load", 0.05),
    Contest(INDEX, "index_build", JAVA, "java_index_build", 0.2),
    Contest(UPDATE, "update", JAVA, "java_update", 0.007),
    Contest(APPLY, "apply", JAVA, "java_apply", 0.025),
    Contest(WORST_DELTA, "apply_worst", "Java's median", "java_apply", 0.5),
    Contest(IMPORT, "import", "corrie 0.1.0, scaled", "first_release_import", 0.4),
]
STRONGER_PEERS = [
    Contest(ONE, "memory", LEAN, "lean_memory", show=megabytes),
    Contest(MANY, "shared_memory", f"{LEAN}, forked", "lean_forked_memory", show=megabytes),
    Contest(RATING, "lookup", LEAN, "lean_lookup"),
    Contest(LEAD, "nested_lookup", LEAN, "lean_nested_lookup"),
    Contest(RATING, "lookup", f"{WARM}, called from Java", "warm_java_lookup"),
    Contest(OBJECTS, "publish_objects", WARM, "warm_java_publish"),
    Contest(ARROW, "publish_arrow", WARM, "warm_java_publish"),
    Contest(LOAD, "load", WARM, "warm_java_load"),
    Contest(INDEX, "index_build", WARM, "warm_java_index_build"),
    Contest(UPDATE, "update", WARM, "warm_java_update"),
    Contest(APPLY, "apply", WARM, "warm_java_apply"),
    Contest(WORST_UPDATE, "update_worst", f"{WARM}: its worst", "warm_java_update_worst"),
    Contest(WORST_DELTA, "apply_worst", f"{WARM}: its worst", "warm_java_apply_worst"),
]
OTHERS = [
    Contest(ONE, "memory", DICT, "dict_memory", show=megabytes),
    Contest(f"{RATING}, live", "live_lookup", DICT, "dict_lookup"),
    Contest(f"{RATING}, live, {SMALL}", "small_live_lookup", DICT, "small_dict_lookup"),
    Contest(f"{LEAD}, {SMALL}", "small_nested_lookup", DICT, "small_dict_nested_lookup"),
    Contest(IMPORT, "import", "the standard modules that it needs", "library_import"),
    Contest(RATING, "lookup", "LMDB", "lmdb_lookup"),
    Contest(RATING, "lookup", "SQLite", "sqlite_lookup"),
    Contest(RATING, "lookup", "Redis on loopback", "redis_lookup"),
    Contest(
        "producer's peak, from objects", "publish_objects_peak", DICT, "dict_memory", show=megabytes
    ),
    Contest(
        "producer's peak, from Arrow", "publish_arrow_peak", DICT, "dict_memory", show=megabytes
    ),
]
HEADLINES = [
    *STRONGER_PEERS[:3],
    replace(TARGETS[3], peer=LEAN),
    *(row for row in STRONGER_PEERS if row.work in (OBJECTS, LOAD, UPDATE, APPLY)),
]

GROWTH = {
    ARROW: ("publish_arrow", 12),
    "its peak memory": ("publish_arrow_peak", 12),
    LOAD: ("load", 12),
    ONE: ("memory", 12),
    UPDATE: ("update", 2),
    APPLY: ("apply", 2),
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
        forking.lean_dict,
        looking_up.in_a_large_table,
        looking_up.in_a_small_table,
        importing.first_lookup,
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
    tables = [contests(rows, figures) for rows in (TARGETS, STRONGER_PEERS, OTHERS)]
    return "\n\n".join([*tables, waits])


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
