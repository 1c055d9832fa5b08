"""The quick ways of reading events must give the same rows and rejects as the careful ones."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from corrie.sources.events.json_events import JsonEvents
from corrie.sources.files import lines
from corrie.stream import Records
from corrie.stream.source_port import SourcePort
from tests.rounds import seeds
from tests.stream.places import Place

pytestmark = pytest.mark.soak

KEYS = ['"a"', '"b"', '"\\u0061"', '"é"', '"other"', '""', '"a\\u0000"', '"A"']
USUAL = ["1", "-7", "2.5", '"x"', '"é€😀"', "true", "false", "null", "1e3", '"\\n\\"\\u00e9"']
ODD = [
    *("-0", "-0.0", "0.1e-400", "5e-324", "1e400", "-1E+400", "NaN", "-Infinity", "01", "1.", "+1"),
    *(str(sign * ((1 << bits) + it)) for sign in (1, -1) for bits in (63, 64) for it in (-1, 0, 1)),
    *("9" * 400, "9" * 400 + ".5", "9" * 5000, "0.30000000000000004", "9007199254740993.0"),
    *('"\\u0000"', '"\\ud800"', '"\\ud83d\\ude00"', '"\\x"', '"\t"', '"\udcff"', '"\udcc3"', "'x'"),
    *("[" * 150 + "]" * 150, "[" * 20_000 + "]" * 20_000, "[1,]", "True", "/**/1"),
]
FIELDS = {"a": "str(a)", "e": "str(field('é'))", "ba": "str(b.a)", "b1": "str(b[1].a)"}


def some_json(chance, depth=0):
    if depth == 0 or (depth < 3 and chance.random() < 0.3):
        values = [some_json(chance, depth + 1) for _ in range(chance.randrange(5))]
        if chance.random() < (0.4 if depth else 0.02):
            return f"[{','.join(values)}]"
        return "{" + ", ".join(f"{chance.choice(KEYS)}:{it}" for it in values) + "}"
    return chance.choice(ODD if chance.random() < 0.15 else USUAL)


def some_line(chance):
    line = some_json(chance)
    spoilt = [line[: chance.randrange(len(line))], line * 2, f"{line},", f" {line}\r", "", " "]
    return chance.choice([line] * 30 + spoilt).encode(errors="surrogateescape")


def outcome(folder, feed):
    folder.mkdir()
    place = Place(folder)
    with place.open(Records("R", fields=FIELDS), publish=None) as pipeline:
        feed(pipeline)
    rejects = place.query("SELECT reason, event FROM corrie_rejects ORDER BY rowid")
    return place.query(f"SELECT {', '.join(FIELDS)} FROM R ORDER BY rowid"), rejects


@pytest.mark.parametrize("seed", seeds(2, 100))
@pytest.mark.parametrize("are_lines", [True, False])
def test_json_is_read_as_python_reads_it(tmp_path, seed, are_lines):
    chance = random.Random(seed)
    texts = [some_line(chance) for _ in range(2500)]
    loaded, bad_count = [], 0
    for text in filter(bytes.strip, texts):
        try:
            loaded.append(json.loads(text.decode(errors="surrogateescape")))
        except (ValueError, RecursionError):
            bad_count += 1

    def pick(pipeline):
        port = SourcePort(pipeline)
        events = JsonEvents(port.plan.paths, port.uses)
        port.add(events.lines(b"\n".join(texts), "x") if are_lines else events.messages(texts, "x"))

    rows, rejects = outcome(tmp_path / "picked", pick)
    others = [it for it in rejects if "is not JSON" not in it["reason"]]
    assert (rows, others) == outcome(tmp_path / "loaded", lambda it: it.add_all(loaded))
    assert len(rejects) - len(others) == bad_count > 0 and len(rows) > 1000


PRICES = ["19.99", "123456789012.345678", "-0.000001", "7"]
PRICE_FILES = {
    "e.csv": "k,price\n" + "".join(f"a,{it}\n" for it in PRICES),
    "commas.csv": "k;price\n" + "".join(f"a;{it.replace('.', ',')}\n" for it in PRICES),
    "e.jsonl": "".join(f'{{"price": {it}}}\n' for it in PRICES),
    "refused.jsonl": "".join(f'{{"price": {it}, "other": NaN}}\n' for it in PRICES),
    "e.json": "[" + ",".join(f'{{"price": {it}}}' for it in PRICES) + "]",
}


@pytest.mark.parametrize("name", PRICE_FILES)
def test_a_decimal_keeps_its_digits(run, tmp_path, name):
    Path(name).write_text(PRICE_FILES[name])
    Path("c.toml").write_text(
        'database = "rollups.db"\npublish = "store"\n[rollups.R]\n'
        'types = { price = "decimal" }\nmeasures = { total = "sum(price)" }'
    )
    run(f"collect c.toml {name}")
    assert Place(tmp_path).published("R")[0]["total"] == sum(map(Decimal, PRICES))


CONFIG = """
database = "{name}.db"
[records.R]
fields = {{ k = "k", x = "x + 0", ok = "bool(ok)" }}
"""
HEADER = "id,k,note,x,ok"
ODD_ROWS = [
    *("", ",,,,", ",,only a note,,", HEADER, "id,k,n,1,true", "Total,,,5,", "Total,a,n,5,true"),
    *('1,a,"two\nlines",2,true', '1,"a,b",n,"1,234.5",TRUE', "1, a , n , 3 , false", "1,a,n"),
    *("1,a,n,1,true,more", "1,a,n,-4,yes", "1,a,n,$5,", "1,a,n,007,1", f"1,a,n,{'9' * 30},true"),
    *('1,a,"open,1,true', '1,a,"say \\"x\\"",1,true', "1,é,n,NA,false", "1,a,n,1e3,false"),
]


@pytest.mark.parametrize("seed", seeds(3, 100))
def test_csv_is_read_the_same_without_its_shortcuts(run, monkeypatch, tmp_path, seed):
    chance = random.Random(seed)
    rows = [
        chance.choice(ODD_ROWS) if i > 5 and chance.random() < 0.08 else f"{i},k{i % 7},n,{i},true"
        for i in range(700)
    ]
    Path("e.csv").write_text(chance.choice(["\n", "\r\n"]).join([HEADER, *rows]))
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)

    def collected(name):
        Path("c.toml").write_text(CONFIG.format(name=name))
        run("collect c.toml e.csv")
        (place := Place(tmp_path)).database = tmp_path / f"{name}.db"
        return place.query("SELECT k, x, ok FROM R ORDER BY rowid"), place.reasons()

    quick = collected("quick")
    monkeypatch.setattr("corrie.sources.events.files.map_ahead", map)
    monkeypatch.setattr("corrie.sources.events.text._is_surely_plain", lambda _: False)
    monkeypatch.setattr(
        "corrie.sources.files.readers.delimited.Delimited._are_all_records", lambda *_: False
    )
    assert quick == collected("careful")
    assert len(quick[0]) > 300 and quick[1]
