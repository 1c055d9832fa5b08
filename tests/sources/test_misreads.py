"""Files that would be misread without a word: each is read right, or refused with its flag."""

import re
from datetime import datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corrie.sources.files import lines

REQUEST = '[01/Mar/2024:12:00:05 +0000] "GET /a HTTP/1.1" 200 12 "-" "curl/8"'


def column(rows, name):
    return [row[name] for row in rows]


@pytest.mark.parametrize("mark", ["\t", ",", "|"])
@pytest.mark.parametrize("between", [["Plain"], []])
def test_stray_quotes_that_would_swallow_rows(publish, dump, mark, between):
    titles = ['"Night train', *between, 'Vinyl 12"', "End"]
    text = f"id{mark}title\n" + "".join(f"{n}{mark}{it}\n" for n, it in enumerate(titles))
    error = publish(text, exit_code=1).stderr
    assert "line 2" in error and "--quoting none" in error
    publish(text, "--key id --quoting none")
    assert column(dump(), "title") == titles
    publish(text, "--key id --quoting standard")
    assert len(dump()) == 2


@pytest.mark.parametrize(
    "text", ["Dear Bob\nyours, Ann", "12 High St, Flat 2\nLondon, UK", "C:\\dir\\", "a\n\nb"]
)
def test_standard_cells_that_resemble_those_are_read(publish, dump, text):
    publish(f'id,text\n1,"{text}"\n2, "b"\n')
    assert column(dump(), "text") == [text, "b"]


@pytest.mark.parametrize("text", ['say "hi" now', '5"', '"a", "b"', 'a\\b "c"\nd', '"'])
def test_quotes_that_are_escaped_by_a_backslash(publish, dump, text):
    cell = text.replace("\\", "\\\\").replace('"', '\\"')
    data = f'id,text\n1,"{cell}"\n2,"plain"\n3,C:\\dir\n'
    error = publish(data, exit_code=1).stderr
    assert "line 2" in error and "--quoting" in error
    publish(data, "--key id --quoting backslash")
    assert column(dump(), "text") == [text, "plain", "C:\\dir"]


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("access.log", f"shop.example:443 192.0.2.1 - - {REQUEST}"),
        ("syslog", "Mar  1 12:00:05 host sshd[7]: Accepted key"),
        ("app.txt", "2024-03-01 12:00:05,123 INFO started"),
        ("app.log.1", "INFO started well"),
    ],
)
def test_a_log_is_not_taken_for_a_table(publish, dump, name, line):
    text = "".join(f"{line} {n}\n" for n in range(3))
    assert "--pattern" in publish(text, "", name, exit_code=1).stderr
    publish(text, "--pattern (?P<n>[0-9]+)$", name)
    assert sorted(column(dump(), "n")) == [0, 1, 2]


def test_an_access_logs_fields_never_shift(publish, dump):
    fronts = ["192.0.2.1, 198.51.100.2 - -", "192.0.2.9 - Ada Byron", "192.0.2.8 - -"]
    publish("".join(f"{it} {REQUEST}\n" for it in fronts), "", "access.log")
    assert {(it["client"], it["ident"], it["user"]) for it in dump()} == {
        ("192.0.2.1, 198.51.100.2", None, None),
        ("192.0.2.9", None, "Ada Byron"),
        ("192.0.2.8", None, None),
    }
    for front in ("shop.example 192.0.2.1 - -", "192.0.2.1 - - -"):
        text = f"192.0.2.8 - - {REQUEST}\n{front} {REQUEST}\n"
        assert "line 2" in publish(text, "", "access.log", exit_code=1).stderr


@pytest.mark.parametrize("number", ["9007199254740993.0", "999999999999999.99"])
def test_digits_that_a_double_would_lose(publish, dump, number):
    text = f'{{"id": 1, "x": {number}}}\n'
    assert "lose digits" in publish(text, name="a.jsonl", exit_code=1).stderr
    publish(f"id,x,y\n1,{number},1700000000123456.5\n2,5.0,3.14159265358979323846\n")
    assert column(dump(), "x") == [number, "5.0"]
    assert column(dump(), "y") == [1700000000123456.5, 3.141592653589793]


def test_sparks_int96_times_far_from_now(run, dump):
    times = [datetime(9999, 12, 31, 23, 59, 59), datetime(1, 1, 1)]
    table = pa.table({"id": [1, 2], "at": times})
    pq.write_table(table, Path("a.parquet"), use_deprecated_int96_timestamps=True)
    assert "to the microsecond" in run("publish store a.parquet --type T --key id").stderr
    assert column(dump(), "at") == [it.isoformat() for it in times]


def test_equal_rows_without_a_key_are_counted_in_a_warning(publish, dump, caplog):
    said = publish("a,b\n1,x\n2,x\n1,x\n1,x\n", "").stderr + caplog.text
    assert "2 were repeats" in said and len(dump()) == 2


def test_stray_quotes_in_a_table_without_numbers(publish):
    text = 'name,title\nann,"Night\nbob,Plain\ncy,Vinyl 12"\n'
    assert "--quoting none" in publish(text, "", exit_code=1).stderr


@pytest.mark.parametrize(
    ("front", "line"),
    [
        ("Starting, v1\n", "2024-03-01 12:00:05,123 INFO started"),
        ("#Software: IIS\n#Version: 1.0\n#Fields: date time ip\n", "2024-03-01 12:00:05 192.0.2.1"),
        ("", "1709294405.123     12 192.0.2.1 TCP_MISS/200"),
    ],
)
def test_a_log_with_a_banner_or_epoch_times_is_not_taken_for_a_table(publish, front, line):
    assert "--pattern" in publish(front + f"{line}\n" * 2, "", "out.txt", exit_code=1).stderr


@pytest.mark.parametrize("end", ["", " PM", " UTC", " +0100", ".123"])
def test_a_table_whose_rows_start_with_a_time_is_not_taken_for_a_log(publish, dump, end):
    rows = "".join(f"2024-03-01 11:00:05{end},{n},went well\n" for n in range(3))
    publish("at,id,note\n" + rows, name="out.txt")
    assert column(dump(), "id") == [0, 1, 2]


def test_group_names_above_a_narrow_table(publish, dump):
    publish("Details,,Values\nid,name,price\n1,a,2.5\n", "")
    assert dump() == [{"id": 1, "name": "a", "price": 2.5}]


def test_a_separator_after_a_backslash_quote(publish, dump):
    text = 'id,a,b\n1,"x\\", y",z\n'
    assert "--quoting backslash" in publish(text, exit_code=1).stderr
    publish(text, "--key id --quoting backslash")
    assert dump() == [{"id": 1, "a": 'x", y', "b": "z"}]


@pytest.mark.parametrize("mark", [",", "\t", "|"])
@pytest.mark.parametrize("block_bytes", [5, 1000])
def test_mysqls_escapes_in_cells_without_quotes(publish, dump, monkeypatch, mark, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    texts = [f"a{mark}b{mark}", "two\nlines", "C:\\dir\\", '"x" y', "plain"]
    cells = [re.sub(rf'(["\\\n{mark}])', r"\\\1", it) for it in texts]
    data = f"id{mark}a{mark}b\n" + "".join(
        f"{n}{mark}{it}{mark}{it}\n" for n, it in enumerate(cells)
    )
    flags = f"--key id --separator {mark.strip() or 'tab'}"
    assert "--quoting backslash" in publish(data, flags, exit_code=1).stderr
    publish(f"{data}5{mark}x{mark}end\\", f"{flags} --quoting backslash")
    assert column(dump(), "a") == [*texts, "x"]
    assert column(dump(), "b") == [*texts, "end\\"]


@pytest.mark.parametrize("number", ["1e-400", "-2.5E-999", "0." + "0" * 400 + "1", "1e400"])
def test_a_number_that_a_double_would_make_zero_or_infinite(publish, dump, number):
    text = f'{{"id": 1, "x": [0.0, 0e-400]}}\n{{"id": 2, "x": [{number}]}}\n'
    error = publish(text, name="a.jsonl", exit_code=1).stderr
    assert "line 2" in error and "lose digits" in error and "--text" in error
    publish(f"id,x,y\n1,{number},0e-400\n2,0.5,5e-324\n")
    assert column(dump(), "x") == [number, "0.5"]
    assert column(dump(), "y") == [0, 5e-324]
