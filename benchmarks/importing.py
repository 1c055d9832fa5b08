"""What a new process waits for before its first lookup: corrie's import, and a small load."""

from __future__ import annotations

import subprocess
import sys

from benchmarks.measuring import Figures, summary
from benchmarks.movie_files import MovieFiles

ROUNDS = 15
READER = "import corrie; assert 0 not in corrie.Consumer(sys.argv[1]).state['Movie']"
LIBRARY = "import concurrent.futures, dataclasses, json, logging, typing"
"""The modules of Python's own that a reader cannot do without."""
FIRST_RELEASE = 6.5
"""What `READER` took with corrie 0.1.0 on Python 3.11, as a multiple of `LIBRARY`'s time."""

_TIMED = """
import sys, time
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""


def first_lookup(files: MovieFiles) -> Figures:
    def once(code: str) -> float:
        command = [sys.executable, "-c", _TIMED.format(code), files.small_store]
        return float(subprocess.check_output(command))

    once(READER)  # Compiling Python is no part of an import.
    rounds = [(once(READER), once(LIBRARY)) for _ in range(ROUNDS)]
    ours, library = zip(*rounds, strict=True)
    return (
        summary("import", ours)
        | summary("library_import", library)
        | summary("first_release_import", [FIRST_RELEASE * it for it in library])
    )
