"""Checks an installed corrie, with no extras and no test tools: `tests/install/check` runs it."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import corrie

FOLLOWER = """
import corrie
with corrie.Consumer("movies", shared=True, cache_dir="cache", poll=0.05) as consumer:
    print(consumer.table("Movie")[2].title, flush=True)
    consumer.wait_for(int(input()), timeout=60)
    print(consumer.table("Movie").by_prefix("title")["high"][0].id)
"""
CONFIG = """
database = "rollups.db"
publish = "metrics"
[rollups.Calls]
by = ["path"]
measures = { calls = "count()", median = "percentile(ms, 50)" }
"""


@corrie.record(key="id")
@dataclass
class Movie:
    id: int
    title: str


def command(line):
    program = Path(sys.executable).with_name("corrie")
    return subprocess.run([program, *line.split()], capture_output=True, text=True)


def publish_and_follow():
    with corrie.Producer("movies", Movie) as producer:
        producer.publish([Movie(1, "Low Tide"), Movie(2, "The Orchard")])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", FOLLOWER], **pipes) as follower:
            assert follower.stdout.readline() == "The Orchard\n"
            with producer.update() as update:
                update.put(Movie(3, "High Water"))
            assert follower.communicate(str(update.version))[0] == "3\n"


def collect():
    Path("calls.csv").write_text("path,ms\n/,10\n/,20\n/,30\n")
    Path("calls.toml").write_text(CONFIG)
    assert command("collect calls.toml calls.csv").returncode == 0
    row = json.loads(command("get metrics Calls /").stdout)
    assert row == {"path": "/", "calls": 3, "median": 20}


def miss_extras():
    for line, extra in (("info redis://127.0.0.1:1#a", "redis"), ("explore movies", "explore")):
        assert f'pip install ".[{extra}]"' in command(line).stderr


def find_data_files():
    for name in ("py.typed", "engine/views/records.pyi", "tools/explorer/templates/base.html"):
        assert files("corrie").joinpath(name).is_file(), name
    assert any(it.name.endswith(".binpb") for it in files("corrie.sources.live.traces").iterdir())


if __name__ == "__main__":
    assert "site-packages" in corrie.__file__ and "pyarrow" not in sys.modules
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for step in (publish_and_follow, collect, miss_extras, find_data_files):
            step()
    print("The installed corrie works.")
