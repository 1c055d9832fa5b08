"""Each command, its streams and its exit codes."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

import corrie
from corrie.cli import COMMANDS, main

CORRIE = [sys.executable, "-m", "corrie"]
DOCS = Path(__file__).parents[2] / "docs/cli.md"


@pytest.fixture
def versions(publish):
    first = publish("id,name\n10,ten\n-1,minus\n2,two\n").stdout.strip()
    return first, publish("id,name\n2,deux\n3,trois\n", "--update --tag by=test").stdout.strip()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_documented(name):
    command = main.get_command(None, name)
    section = re.search(rf"^## {name}\n(.*?)(?=^## |\Z)", DOCS.read_text(), re.M | re.S)
    assert command.help and section
    for option in command.params:
        if isinstance(option, click.Option):
            assert option.help
            assert re.search(rf"{max(option.opts, key=len)}(?![\w-])", section[1]), option.opts


def test_every_module_of_commands_is_listed():
    folder = Path(sys.modules["corrie.cli"].__file__).with_name("commands")
    assert {path.stem for path in folder.glob("[!_]*.py")} == set(COMMANDS)


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "corrie", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and "publish" in done.stdout
    assert not imported & {"pyarrow", "numpy", "asyncio", "zstandard", "prometheus_client"}


def test_get_reads_a_key_by_its_stored_type(run, publish, versions):
    assert json.loads(run("get store T -1").stdout) == {"id": -1, "name": "minus"}
    assert json.loads(run(f"get store T 2 --version {versions[0]}").stdout)["name"] == "two"
    assert "no key 7" in run("get store T 7", 1).stderr
    assert "no value of id" in run("get store T seven", 1).stderr
    assert "no type 'U'" in run("get store U 1", 1).stderr
    run("get store T 1 2", 2)
    Path("u.csv").write_text("zip,day,n\n00501,2024-01-31,5\n")
    run("publish store u.csv --type U --key zip,day")
    assert json.loads(run("get store U 00501 2024-01-31").stdout)["n"] == 5
    assert len(run("dump store T").stdout.splitlines()) == 4


def test_dump_is_in_key_order_with_nulls_first(dump, versions, run):
    assert [row["id"] for row in dump()] == [-1, 2, 3, 10]
    Path("u.csv").write_text("a,b\nx,2\nx,\n,1\nx,10\n")
    run("publish store u.csv --type U --key a,b")
    assert run("dump store U --format csv").stdout == "a,b\n,1\nx,\nx,2\nx,10\n"


def test_delete_takes_a_file_of_keys(publish, dump, versions):
    assert "T: 1 removed" in publish("id\n2\n99\n", "--delete").stderr
    assert [row["id"] for row in dump()] == [-1, 3, 10]
    assert "lacks" in publish("name\nten\n", "--delete", exit_code=1).stderr
    publish("id\n2\n", "--delete --update", exit_code=2)


@pytest.mark.parametrize(
    ("name", "data"), [("a.csv", "id,name\n"), ("a.jsonl", ""), ("a.json", "[]")]
)
def test_an_empty_file_empties_a_type_only_if_allowed(publish, dump, versions, name, data):
    assert "--allow-empty" in publish(data, "", name, exit_code=1).stderr
    publish(data, "--allow-empty", name)
    assert dump() == []


@pytest.mark.parametrize(
    "flag",
    [
        "--min-count 4",
        "--max-count-change 10%",
        "--max-added 0.1",
        "--max-removed 10%",
        "--max-modified 10%",
        "--no-null-keys",
    ],
)
def test_a_validator_flag_refuses_the_version(publish, dump, versions, flag):
    data, before = "id,name\n2,zwei\n3,trois\n,none\n", dump()
    assert "nothing was published" in publish(data, flag, exit_code=1).stderr
    assert dump() == before
    publish(data, "--max-removed 50%")


def test_a_dry_run_says_what_would_change_and_writes_nothing(publish, dump):
    result = publish("id\n1\n", "--key id --dry-run")
    assert (result.stdout, Path("store").exists()) == ("", False)
    publish("id\n1\n")
    assert "1 added, 1 removed" in publish("id\n2\n", "--dry-run").stderr
    assert dump() == [{"id": 1}]


def test_log_info_and_schema_describe_the_store(run, versions):
    first, second = versions
    log = [json.loads(line) for line in run("log store --json").stdout.splitlines()]
    assert [(row["version"], row["parent"]) for row in log] == [(second, first), (first, None)]
    assert re.fullmatch(
        rf"{second} .* T \+2 -1 +announced, by=test\n", run("log store --limit 1").stdout
    )
    info = json.loads(run(f"info store --json --version {first}").stdout)
    assert (info["version"], info["announced"], info["types"]["T"]["records"]) == (first, second, 3)
    assert re.search(r"^T +4 ", run("info store").stdout, re.M)
    assert "T @PrimaryKey(id) {\n\tlong id;" in run("schema store").stdout
    assert run(f"schema store --version {first}").stdout == run("schema store").stdout


def test_pin_unpin_and_rollback(run, publish, dump, versions):
    first, _ = versions
    old = dump(f"--version {first}")
    run(f"pin store {first}")
    result = publish("id,name\n1,one\n")
    for stderr in (result.stderr, publish("id,name\n1,one\n").stderr):
        assert stderr.count("until `corrie unpin`") == 1
    assert dump() == dump("--version announced") == old != dump("--version latest")
    assert run("unpin store").stdout == result.stdout and len(dump()) == 1
    assert json.loads(run(f"rollback store {first} --dry-run --json").stdout)["changed"]
    assert int(run(f"rollback store {first}").stdout) > int(result.stdout) and dump() == old
    assert first in run("pin store 5", 1).stderr
    with corrie.Producer("store"):
        assert f"corrie pin STORE {first}" in run(f"rollback store {first}", 1).stderr


def test_clean_removes_what_its_dry_run_lists(run, publish, dump, versions):
    publish("id,name,more\n1,one,x\n", "--alter")
    listed = run("clean store --keep 1 --dry-run").stdout.split()
    before = {path.name for path in Path("store").iterdir()}
    run("clean store --keep 1")
    assert before - {path.name for path in Path("store").iterdir()} == set(listed) != set()
    assert len(dump()) == 1


def test_verify_names_a_damaged_blob(run, versions):
    assert run("verify store").stdout == ""
    (path,) = Path("store").glob("reversedelta-*")
    path.write_bytes(path.read_bytes()[:-1])
    assert path.name in run("verify store", 1).stdout
    assert json.loads(run("verify store --json", 1).stdout)["ok"] is False


@pytest.mark.parametrize(
    "line",
    [
        *(
            f"{name} nowhere"
            for name in ["watch", "log", "info", "schema", "unpin", "clean", "verify"]
        ),
        *("get nowhere T 1", "dump nowhere T", "pin nowhere 1", "rollback nowhere 1"),
        "publish store nowhere --type T",
    ],
)
def test_a_misspelt_path_is_named_and_not_created(run, line):
    assert "nowhere" in run(line, 1).stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "line",
    [
        "fly",
        "pin s newest",
        "clean s --keep-for 3",
        "publish s f --type T --max-added 5",
        "get s T",
    ],
)
def test_wrong_usage_exits_with_2(run, line):
    assert run(line, 2).stdout == ""


def test_watch_prints_each_change_until_interrupted(publish, versions):
    line = [*CORRIE, "watch", "store", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        try:
            assert versions[1].encode() in watch.stderr.readline()
            version = publish("id,name\n2,zwei\n", "--update").stdout.strip()
            assert json.loads(watch.stdout.readline()) == {
                "version": version,
                "previous": versions[1],
                "changes": {"T": {"added": 0, "modified": 1, "removed": 0}},
            }
            watch.send_signal(signal.SIGINT)
            assert (watch.wait(30), watch.stderr.read()) == (0, b"")
        finally:
            watch.kill()


@pytest.mark.parametrize("format", ["jsonl", "csv", "parquet"])
def test_a_broken_pipe_is_quiet(publish, format):
    publish("id\n" + "".join(f"{n}\n" for n in range(50_000)))
    line = [*CORRIE, "dump", "store", "T", "--format", format]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as dump:
        dump.stdout.read(1)
        dump.stdout.close()
        assert (dump.wait(30), dump.stderr.read()) == (0, b"")
