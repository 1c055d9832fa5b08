"""Java Hollow's figures, when HOLLOW_JAR names its jar."""

from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

from benchmarks.measuring import Figures
from benchmarks.movie_files import MovieFiles


def hollow(files: MovieFiles) -> Figures:
    jar = os.environ.get("HOLLOW_JAR")
    if not jar:
        return {}
    source = Path(__file__).with_name("HollowBench.java")
    command = ["java", "-Xmx6g", "-Dfile.encoding=UTF-8", "-cp", jar, source, files.tsv]
    run = subprocess.run([*command, files.folder / "java"], capture_output=True, check=True)
    figures = json.loads(run.stdout.splitlines()[-1])
    figures["memory"] = figures["data_bytes"] + figures["key_index_bytes"]
    return {f"java_{name}": value for name, value in figures.items()}
