"""Runs the benchmarks, and prints their results as Markdown."""

from __future__ import annotations

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import (
    collectors,
    datasets,
    huge,
    queries,
    rollups,
    rules,
    services,
    streams,
    wide,
    wires,
)

REPLICATION_PARTS = ["copy", "catch-up", "latency", "reads", "mysql"]


def main() -> None:
    suites: dict[str, Callable[[Path], str]] = {
        "datasets": lambda folder: datasets.run(folder, arguments.movies, arguments.chart),
        "scale": lambda folder: datasets.run_at_scale(folder, arguments.movies),
        "queries": queries.run,
        "wide": wide.run,
        "huge": lambda folder: huge.run(folder, arguments.records),
        "rules": rules.run,
        "replication": lambda folder: _replication(folder, arguments.products, arguments.only),
        "services": lambda _: services.run(arguments.movies),
        "streams": lambda folder: streams.run(folder, arguments.calls),
        "rollups": lambda folder: rollups.run(folder, arguments.calls),
        "collectors": lambda folder: collectors.run(folder, arguments.calls),
        "wires": lambda folder: wires.run(
            folder, arguments.calls, arguments.only or wires.PARTS, arguments.baseline
        ),
        "explorer": _explorer,
        "spark": lambda folder: _spark(folder, arguments.calls, arguments.movies),
    }
    names = ", ".join(suites)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", default=["datasets", "rules", "streams"], help=names)
    parser.add_argument("--calls", type=int, default=5_000_000)
    parser.add_argument("--movies", type=int, default=1_000_000)
    parser.add_argument("--records", type=int, default=100_000_000, help="for the suite huge")
    parser.add_argument("--products", type=int, default=1_000_000)
    parser.add_argument(
        "--only",
        action="append",
        choices=REPLICATION_PARTS + wires.PARTS,
        help="a part of replication or wires to run",
    )
    parser.add_argument("--baseline", type=Path, help="for wires: another checkout, already built")
    parser.add_argument("--chart", type=Path, help="write the chart of the headline rows here")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - suites.keys():
        parser.error(f"there is no suite {unknown.pop()}; choose from {names}")
    for name in arguments.suites:
        # Not under /tmp, which may be memory: updates are to be measured on a disk.
        with tempfile.TemporaryDirectory(prefix="bench-", dir="build") as folder:
            print(f"## {name}\n\n{suites[name](Path(folder).absolute())}\n", flush=True)


def _replication(folder: Path, products: int, parts: list[str] | None) -> str:
    from benchmarks import replication  # Only this suite needs psycopg.

    return replication.run(folder, products, parts or REPLICATION_PARTS)


def _explorer(folder: Path) -> str:
    from benchmarks import explorer  # Only this suite needs the extra explore.

    return explorer.run(folder)


def _spark(folder: Path, calls: int, movies: int) -> str:
    from benchmarks import spark  # Only this suite needs pyspark.

    return spark.run(folder, calls, movies)


if __name__ == "__main__":
    main()
