"""Control characters in data are spelt out on a terminal, and kept in a pipe."""

import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import corrie

CONTROLS = ["\x1b]0;title\x07", "\x1b[8m", "\x9b", "\u202e", "\u2066", "\x08", "\x7f"]
TEXT = f"é{''.join(CONTROLS)}"

# Runs each command in turn in one process, since a start takes far longer than a command.
COMMANDS = """
import json, sys
from corrie.cli import main

for arguments in json.loads(sys.argv[1]):
    print("<next>", flush=True)
    try:
        main(arguments)
    except SystemExit:
        pass
"""
MESSAGES = """
import logging, sys, time, warnings
from corrie.cli import main
from corrie.cli.commands import log
from corrie.cli.output import busy, say
from corrie.cli.progress import Bar

def noisy(store, limit):
    warnings.warn(f"warning {store}")
    logging.getLogger("other").error("log %s", store)
    with busy(f"spinner {store}"):
        say(f"beside {store}")
    with Bar() as bar:
        time.sleep(0.3)
        bar.show(f"bar {store}", 0.5)
        say(f"above {store}")
    raise RuntimeError(f"crash {store}")

log.log = noisy
main(["log", sys.argv[1]])
"""


def on_terminal(script, argument):
    screen, device = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "300", "PYTHONUTF8": "1"}
    line = [sys.executable, "-c", script, argument]
    with subprocess.Popen(line, stdout=device, stderr=device, env=environment):
        os.close(device)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 1 << 16):
                shown += more
    os.close(screen)
    assert [control for control in CONTROLS if control.encode() in shown] == []
    return shown.decode()


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with corrie.Producer("store") as producer:
        for value in ("plain", TEXT):
            producer.publish([{"id": 1, TEXT: value}], type="T", key="id", tags={"tag": TEXT})


def test_no_command_sends_a_control_from_the_data_to_a_terminal(store, tmp_path):
    (tmp_path / "a.csv").write_text(f"id,{TEXT}\n1,x\n1,y\n")
    lines = [
        *("schema store", "dump store T", "dump store T --format csv", "get store T 1"),
        *("log store", "info store", "diff store", "history store T 1"),
        "publish other a.csv --type T --key id",
        "publish other a.csv --type T --key no",
        f"get store {TEXT} 1",
        f"log store --limit {TEXT}",
        TEXT,
    ]
    shown = on_terminal(COMMANDS, json.dumps([line.split(" ") for line in lines]))
    for line, output in zip(lines, shown.split("<next>")[1:], strict=True):
        assert "]0;title\\" in output, line


def test_warnings_logs_progress_and_tracebacks_are_escaped_too():
    shown = on_terminal(MESSAGES, TEXT)
    for kind in ("warning", "log", "spinner", "beside", "bar", "above", "crash"):
        assert f"{kind} é\\u001b]0;title\\u0007" in shown


def test_a_pipe_gets_the_exact_data(store, run):
    assert json.loads(run("get store T 1").stdout) == {"id": 1, TEXT: TEXT}
    rows = csv.reader(io.StringIO(run("dump store T --format csv").stdout))
    assert list(rows) == [["id", TEXT], ["1", TEXT]]
