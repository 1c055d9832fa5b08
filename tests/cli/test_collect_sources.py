"""What `corrie collect` says of the [[sources]] of a config before it opens anything."""

import os
import sys
from pathlib import Path

import pytest

ROLLUP = '[rollups.R]\nmeasures = { n = "count()" }\n'


def configure(text):
    Path("c.toml").write_text(f'database = "r.db"\n{text}\n{ROLLUP}')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[sources]\ntype = "http"', "sources: start each one with the heading [[sources]]"),
        ("[[sources]]\nlisten = 1", "sources[1].type: this setting is missing; choose from http"),
        ('[[sources]]\ntype = "Kafak"', "type: there is no such source; did you mean kafka?"),
        ('[[sources]]\ntype = "http"\nlisen = 1', "sources[1].lisen: there is no such setting"),
        ('[[sources]]\ntype = "http"\npublish = "x"', "publish: this belongs at the top"),
        ("[monitor]\nlisten = 0", "monitor: this is a heading, [monitor], for a config that has"),
    ],
)
def test_a_mistake_is_named_with_its_place(run, text, message):
    configure(text)
    assert message in run("collect c.toml", 1).stderr
    assert os.listdir() == ["c.toml"]


def test_a_source_without_its_extra_gives_the_install_command(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "corrie.sources.live.kafka", raising=False)
    configure('[[sources]]\ntype = "kafka"\nurl = "kafka://127.0.0.1:1/t"')
    assert 'pip install ".[kafka]"' in run("collect c.toml", 1).stderr


def test_files_take_the_place_of_the_sources(run):
    configure('[[sources]]\ntype = "kafka"\nurl = "kafka://127.0.0.1:1/t"')
    Path("old.jsonl").write_text("{}\n{}\n")
    assert "2 events" in run("collect c.toml old.jsonl").stderr
