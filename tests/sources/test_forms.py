"""A file as people save it gives the same records as the clean one, in both commands."""

import io
import sqlite3
import zipfile
from contextlib import closing
from datetime import date
from pathlib import Path

import openpyxl
import pytest

from corrie.sources.files import lines
from corrie.sources.files.opening import open_files
from corrie.sources.files.options import FileOptions
from corrie.sources.files.table import FileTable

HEADER = "id,name,zip,price,day,ok\n"
ROWS = ["1,Zoë Müller,00501,1234.5,2024-01-31,true\n", "2,NA,10001,-0.25,2024-03-04,false\n"]
CLEAN = HEADER + "".join(ROWS)
RECORDS = [
    dict(zip(HEADER.strip().split(","), values, strict=True))
    for values in [
        (1, "Zoë Müller", "00501", 1234.5, date(2024, 1, 31), True),
        (2, "NA", "10001", -0.25, date(2024, 3, 4), False),
    ]
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def days(first, second):
    return CLEAN.replace("2024-01-31", first).replace("2024-03-04", second)


def zipped(text):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", text)
    return data.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


TABLE = [list(RECORDS[0]), *(list(record.values()) for record in RECORDS)]
FORMS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "mark": "\ufeff" + CLEAN,
    **{name: CLEAN.encode(name) for name in ("utf-16", "utf-16-be", "cp1252", "mac_roman")},
    "zip": zipped(CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + row.replace(",", '", "') + '"\n' for row in CLEAN.splitlines()),
    "sep line": "sep=;\n" + GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "brackets": CLEAN.replace("-0.25", "(0.25)"),
    "typographic minus": CLEAN.replace("-0.25", "\u22120.25"),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace("-0.25", "-$0.25"),
    "day first": days("31/01/2024", "04/03/2024"),
    "month first": days("1/31/2024", "3/4/2024"),
    "dots": days("31.01.2024", "4.3.2024"),
    "month names": days("31 Jan 2024", '"March 4, 2024"'),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "no"),
    "empty rows": HEADER + "\n  \n" + ",,,,,\n".join(ROWS) + ",,\n\n",
    "title": "Prices, spring\n\n" + CLEAN,
    "padded title": "Prices,,,,,\n" + CLEAN,
    "remarks": "# Exported: 2024-04-01\n# By: shop\n" + CLEAN,
    "group names": "Item,,,Sale,,\n" + CLEAN,
    "units": HEADER + ",,,EUR,,\n" + "".join(ROWS),
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after rows": HEADER + "".join(ROWS).replace("\n", ",\n"),
    "workbook": workbook(Notes=[["Read me"]], Data=[["Prices"], [], *TABLE]),
}


def write(name, data):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_records_of_the_clean_file(run, form):
    write("data", FORMS[form])
    with open_files(["data"], FileOptions()) as files:
        assert repr(FileTable(files, FileOptions()).read().read_all().to_pylist()) == repr(RECORDS)


def test_no_form_changes_a_stored_type(publish):
    version = publish(CLEAN).stdout
    more = [
        " OK ,Day,PRICE,Zip,Name,ID\nY,1/31/24,+1234.50,00501,Zoë Müller,1.0\n"
        "0,3/4/24,-2.5E-01,10001,NA,2\n",
        '{"ID": "1", "name": "Zoë Müller", "zip": "00501", "price": "1234.5", "day": "31/1/2024", '
        '"ok": "true"}\n{"ID": 2.0, "name": "NA", "zip": "10001", "price": -0.25, '
        '"day": "4/3/2024", "ok": false}',
    ]
    for data in [*FORMS.values(), *more]:
        assert publish(data, "", "data").stdout == version, data


def collect(run, *files, settings="", exit_code=0):
    Path("c.toml").write_text(
        f'database = "r.db"\n{settings}\n[rollups.R]\nby = ["name"]\ntime = "day"\nevery = ["1d"]\n'
        'measures = { total = "sum(price)", good = "count(where=ok)" }'
    )
    result = run(f"collect c.toml {' '.join(files)}", exit_code)
    if exit_code:
        return result.stderr
    with closing(sqlite3.connect("r.db")) as database:
        return database.execute("SELECT name, bucket, total, good FROM R_1d ORDER BY 2").fetchall()


TOTALS = [
    ("Zoë Müller", "2024-01-31T00:00:00Z", 1234.5, 1),
    ("NA", "2024-03-04T00:00:00Z", -0.25, 0),
]


@pytest.mark.parametrize("form", [*list(FORMS)[::2], "workbook", "thousands points", "title"])
def test_a_form_is_collected_as_the_clean_file_is_and_only_once(run, form):
    write("data", FORMS[form])
    assert collect(run, "data", "data") == TOTALS


def with_long_header(name_count):
    """The clean file, with further columns whose names have 200 letters each."""
    names = "".join(f"{'x' * 200}{n}," for n in range(name_count))
    return names + HEADER + "".join("1," * name_count + row for row in ROWS)


@pytest.mark.parametrize("form", ["plain", "title", "utf-16", "workbook"])
def test_a_long_header_is_read_whole(run, publish, dump, form):
    text = with_long_header(400)
    forms = {"plain": text, "title": "Prices\n\n" + text, "utf-16": text.encode("utf-16")}
    publish(forms.get(form) or workbook(Data=[it.split(",") for it in text.splitlines()]))
    assert [(len(it), it["zip"]) for it in dump()] == [(406, "00501"), (406, "10001")]
    assert collect(run, "data.csv") == TOTALS


def test_a_header_beyond_the_limits_is_refused_as_such(publish):
    assert "header is longer than 4 MiB" in publish(with_long_header(21_000), exit_code=1).stderr
    assert "name above 128 KiB" in publish("x" * 140_000 + "\n1\n", exit_code=1).stderr


def test_collect_looks_ahead_to_settle_a_date_or_else_asks(run, monkeypatch):
    write("a.csv", "Name,Price,Day,OK\n" + "a,1,03/04/2026,\n" * 5000)
    assert "--dates dmy for 2026-04-03" in collect(run, "a.csv", exit_code=1)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20_000)
    write("a.csv", Path("a.csv").read_text() + "a,1,03/31/2026,\n")
    found = [row[1:3] for row in collect(run, "a.csv")]
    assert found == [("2026-03-04T00:00:00Z", 5000), ("2026-03-31T00:00:00Z", 1)]


def test_a_flag_outranks_the_key_of_the_config(run):
    write("a.log", "03/04/2026 a paid 1,5\n")
    pattern = r"pattern = '(?P<day>\S+) (?P<name>\w+) paid (?P<price>\S+)'"
    found = collect(run, "a.log", "--dates dmy", settings=f'dates = "mdy"\n{pattern}')
    assert found == [("a", "2026-04-03T00:00:00Z", 1.5, 0)]
    assert "c.toml: dates: expected" in collect(run, "a.log", settings="dates = 1", exit_code=1)


@pytest.mark.parametrize(
    ("data", "cause", "flags", "values"),
    [
        ("id,x\n1,03/04/2026\n", "'03/04/2026' in line 2", "--dates mdy", ["2026-03-04"]),
        ('id,x\n1,7\n2,"1,234"\n', "'1,234' in line 3", "--decimal .", [7, 1234]),
        ("id;x\n1;1.234\n", "--decimal . for 1.234", "--decimal ,", [1234]),
        ("id,x\n1,5\nTotal,5\n", "line 3", "--totals skip", [5]),
        (b"id,x\n1,\xc3\xa9\n2,\xe9\n", "line 3 is not UTF-8", "--encoding cp1252", ["Ã©", "é"]),
        (workbook(A=TABLE, B=[["id", "x"], [1, 2]]), "'A', 'B'", "--sheet B", [2]),
        ("id,x,x\nid,x,y\n1,2,3\n", "line 1", "--header-line 2", [2]),
    ],
    ids=range(7),
)
def test_what_is_ambiguous_is_asked_with_the_flag_that_settles_it(
    publish, dump, data, cause, flags, values
):
    error = publish(data, exit_code=1).stderr
    assert cause in error and flags.split()[0] in error
    publish(data, f"--key id {flags}")
    assert [row["x"] for row in dump()] == values


@pytest.mark.parametrize(
    ("data", "values"),
    [
        ("x;y\n1.234;0,5\n", [1234]),
        ("x,y\n1.234,0\n", [1.234]),
        ("x,y\n03/04/2026,31/12/2026\n", [date(2026, 4, 3)]),
        ("x,y\n1,a\nn/a,a\n", [1, None]),
        ("x,y\n31/12/2026,a\n12/31/2026,a\n", ["31/12/2026", "12/31/2026"]),
        ("x,y\n192.168.100.200,a\n", ["192.168.100.200"]),
        ("x,y\n555 123 456,a\n", ["555 123 456"]),
        ("x,y\n1.2.10,a\n", ["1.2.10"]),
        ("x,y\nNO,a\nNA,a\n", ["NO", "NA"]),
        ("x,y\n$5,a\n€5,a\n", ["$5", "€5"]),
        ('x,y\n" a ",a\n"",a\n,a\n', [" a ", "", None]),
        ('x\ty\n"Weird Al" Y\ta\n5" disk\ta\n', ['"Weird Al" Y', '5" disk']),
        ("x\na|b\nc|d\n", ["a|b", "c|d"]),
        ("x,y\nŁódź,a\nDvořák,a\n".encode("cp1250"), ["Łódź", "Dvořák"]),
    ],
    ids=repr,
)
def test_other_values_settle_what_a_column_holds(run, data, values):
    write("a.csv", data)
    with open_files(["a.csv"], FileOptions()) as files:
        assert FileTable(files, FileOptions()).read().read_all()["x"].to_pylist() == values


@pytest.mark.parametrize(
    ("cell", "cause"), [("#DIV/0!", "'#DIV/0!' in row 4"), (2**60, "keeps only 15 digits")]
)
def test_a_cell_that_a_workbook_has_spoilt_is_refused(publish, cell, cause):
    publish("id,x\n1,1\n")
    data = workbook(A=[["id", "x"], [1, 1], [], [2, cell]])
    assert cause in publish(data, name="a.xlsx", exit_code=1).stderr


@pytest.mark.parametrize("header", ["id,x", "\ufeffid,x", '\ufeff"id","x"'])
def test_the_header_of_a_joined_file_is_no_record(publish, dump, header):
    publish(f"id,x\n1,id\n{header}\n2,x\n")
    assert dump() == [{"id": 1, "x": "id"}, {"id": 2, "x": "x"}]


def test_totals_under_text_are_told_from_a_firm_by_their_sum(publish, dump):
    refusal = publish("id;x\nNorth;0,1\nSouth;0,2\nTotal;0,3\n", exit_code=1).stderr
    assert "line 4" in refusal and "--totals skip" in refusal
    publish("id,x\nBP,1\nShell,2\nTotal,4\n")
    assert len(dump()) == 3


def test_a_header_that_may_be_a_record_is_mentioned(publish):
    assert "line 1 is the header" in publish("1,a\n2,b\n", "").stderr


def test_a_workbook_s_numbers_keep_their_value_beside_decimal_commas(publish, dump):
    data = workbook(A=[["id", "x", "y"], [1, 1.234, "1,5"]])
    assert "--decimal ," in publish(data, name="data.xlsx", exit_code=1).stderr
    publish(data, "--key id --decimal ,", "data.xlsx")
    assert dump() == [{"id": 1, "x": 1.234, "y": 1.5}]


def test_a_formula_that_was_saved_without_its_result_is_not_null(publish, dump):
    publish(workbook(A=[["id", "x"], [1, "=1<2"]]), name="data.xlsx")
    assert dump() == [{"id": 1, "x": "=1<2"}]
