"""Java Hollow's figures, when HOLLOW_JAR names its jar.

One JVM does all the work twice. The brief pass has a few rounds, and gives the figures that the
targets refer to. It also warms the JVM up for the second, which has as many rounds as corrie.
"""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from benchmarks.measuring import LONG_ROUNDS, ROUNDS, Figures, summary
from benchmarks.movie_files import MovieFiles
from benchmarks.producing import UPDATES

# The rounds of publishing, updating, loading, looking up and indexing.
PASSES = {
    "java": (1, 9, ROUNDS, ROUNDS, 1),
    "warm_java": (LONG_ROUNDS, UPDATES, ROUNDS, ROUNDS, LONG_ROUNDS),
}


def hollow(files: MovieFiles) -> Figures:
    jar = os.environ.get("HOLLOW_JAR")
    if not jar:
        return {}
    source = Path(__file__).with_name("HollowBench.java")
    command = ["java", "-Xmx6g", "-Dfile.encoding=UTF-8", "-cp", jar, source, files.tsv]
    command += [files.folder / "java", *(",".join(map(str, it)) for it in PASSES.values())]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    figures: Figures = {}
    for prefix, line in zip(PASSES, run.stdout.splitlines()[-len(PASSES) :], strict=True):
        for work, rounds in json.loads(line).items():
            name = f"{prefix}_{work}"
            if len(rounds) == 1:
                figures[name] = rounds[0]
            else:
                figures |= summary(name, rounds) | {f"{name}_worst": max(rounds)}
    return figures
