import json

import pytest
from click.testing import CliRunner

from corrie.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command line in an empty directory, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(line, exit_code=0, stdin=None):
        result = CliRunner().invoke(main, line.split(), input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        if exit_code == 1:
            assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
        return result

    return run


@pytest.fixture
def publish(run, tmp_path):
    def publish(data, flags="--key id", name="data.csv", exit_code=0):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return run(f"publish store {name} --type T {flags}", exit_code)

    return publish


@pytest.fixture
def dump(run):
    def dump(flags=""):
        return [json.loads(line) for line in run(f"dump store T {flags}").stdout.splitlines()]

    return dump
