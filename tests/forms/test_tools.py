"""Diffs, generated classes, the explorer and the transforms, for every form."""

import html
import importlib.util
import json
import re
import sys
from dataclasses import dataclass, make_dataclass
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import pytest
from click.testing import CliRunner
from typing_extensions import TypeAliasType

import corrie
from corrie import tools, validators
from corrie.cli import main
from corrie.tools import ABSENT
from tests.forms.support import publish, row_of, state_of
from tests.forms.test_indexes import AllOf, Compare
from tests.forms.test_round_trips import CASES, Cat, Colour, Dog, Kitten, Options, Tree, Twin
from tests.tools.test_explorer import crawl, mounted
from tests.type_checking import check_types


@dataclass(frozen=True)
class Constant:
    value: int


@dataclass(frozen=True)
class Offset(Constant):
    by: int | None


class Sparse(TypedDict, total=False):
    mixed: int | str | None
    extra: Any
    name: str


Value = TypeAliasType("Value", "int | dict[str, Value] | tuple[Value, str] | None")

FORMS = CASES | {
    "rules": (AllOf | Compare, [AllOf("and", [Compare("eq", 1), AllOf("or", [])])]),
    "absent keys": (list[Options], [[{"size": 1}, {"size": 1, "limit": None, "note": ""}]]),
    "absent unions": (Sparse, [{}, {"mixed": None, "extra": None}, {"mixed": 1, "name": "a"}]),
    "options of one value": (Constant | Path | int | str, [Constant(1), Path("a"), 1, "a"]),
    "subclass in a set": (frozenset[Constant], [frozenset([Constant(1), Offset(1, None)])]),
    "JSON in a union": (Cat | dict, [Cat("a"), {"a": 1}]),
    "JSON in a map": (dict[str, list], [{"a": [1]}]),
    "named union": (Annotated[int | str, corrie.TypeName("Id")], [1, "a"]),
    "alias with None": (Value, [None, {"a": None, "b": ({"c": 1}, "d")}]),
    "wide tuple": (dict[tuple[int, str], int | str | None], [{(2**63, "a"): None}]),
}
each_form = pytest.mark.parametrize(("annotation", "values"), FORMS.values(), ids=FORMS)


def published(store, annotation, *values):
    row = row_of(annotation)
    publish(store, row, [row(*pair) for pair in enumerate(values)])
    return state_of(store)


def changed(old, new, **settings):
    found = tools.compare(old, new, **settings)
    return [(it.path, it.old, it.new) for change in found for it in change.fields]


def chain_of(depth, label):
    tree = Tree(label, [])
    for _ in range(depth):
        tree = Tree("node", [tree])
    return tree


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize(
    ("annotation", "old", "new", "expected"),
    [
        (dict, {"a": {"b": 1}, "c": 1}, {"a": {"b": 2}, "c": 1}, [("x.a.b", 1, 2)]),
        (dict, {"a b": [1, 2]}, {"a b": [0, 1, 2]}, [('x["a b"][0]', ABSENT, 0)]),
        (dict, {}, {"a": None}, [("x.a", ABSENT, None)]),
        (dict, {"a": 1, "b": 1}, {"b": 1, "a": 1}, [("x[order]", ["a", "b"], ["b", "a"])]),
        (Any, [5, 1], [5.0, True], [("x[0]", 5, 5.0), ("x[1]", 1, True)]),
        (int | float, 5, 5.0, [("x", 5, 5.0)]),
        (list[date | str], [date.min, ""], ["0001-01-01", ""], [("x[0]", date.min, "0001-01-01")]),
        (Cat | Twin, Cat("a", 1), Twin("a", 1), [("x", Cat("a", 1), Twin("a", 1))]),
        (Cat | Dog, Cat("a"), Cat("b"), [("x.name", "a", "b")]),
        (tuple[int, int], (1, 2), (2, 3), [("x[0]", 1, 2), ("x[1]", 2, 3)]),
        (Options, {"size": 1}, {"size": 1, "limit": None}, [("x.limit", ABSENT, None)]),
        (dict[str, int | None], {"a": 1}, {"a": None}, [('x["a"]', 1, None)]),
        (
            Tree,
            chain_of(240, "a"),
            chain_of(240, "b"),
            [("x" + ".children[0]" * 240 + ".label", "a", "b")],
        ),
    ],
)
def test_a_diff_names_the_changed_path(tmp_path, annotation, old, new, expected):
    row = row_of(annotation)
    states = [published(tmp_path, annotation, value) for value in (old, new)]
    assert repr(changed(*states, types=row)) == repr(expected)
    newest = next(tools.history(tmp_path, row, 0))
    assert [it.path for it in newest.fields] == [it[0] for it in expected]
    if annotation is not Options:  # Without the class, an absent key reads as None too.
        assert [it[0] for it in changed(*states)] == [it[0] for it in expected]
        assert expected[0][0] in html.unescape(diff_page(tmp_path))


def diff_page(store):
    status, page = mounted(store)("diff?from=latest~1&to=latest")
    assert status == 200
    return page


@pytest.mark.parametrize(
    ("before", "old", "after", "new", "is_change"),
    [
        (corrie.Int32, 5, int, 5, False),
        (int, 5, float, 5.0, False),
        (int, 5, Decimal, Decimal(5), False),
        (int, 5, Any, 5, False),
        (int | str, 5, float | str, 5.0, False),
        (Colour, Colour.RED, str, "RED", False),
        (set[int], {5}, set[float], {5.0}, False),
        (dict[int, int], {5: 5}, dict[float, float], {5.0: 5.0}, False),
        (tuple[int, Any], (5, 5), tuple[float, Any], (5.0, 5), False),
        (dict[str, int], {"a": 5}, dict, {"a": 5}, False),
        (Cat, Cat("a"), dict, {"name": "a", "lives": 9}, False),
        (Cat, Cat("a"), Cat | Dog, Cat("a"), False),
        (Cat, Cat("a"), Cat, Kitten("a"), True),
        (int, 5, float, 5.5, True),
        (int, 5, int | float, 5.0, True),
        (int, 1, Any, True, True),
        (int, 0, bool, False, True),
        (int, -1, bool, True, True),
        (bytes, b"5", corrie.Inline[str], "5", True),
        (tuple[int, Any], (5, 5), tuple[float, Any], (5.0, 5.0), True),
    ],
    ids=str,
)
def test_across_a_change_of_type_only_another_value_is_a_change(
    tmp_path, before, old, after, new, is_change
):
    first, second = published(tmp_path, before, old), published(tmp_path, after, new)
    for states in (first, second), (second, first):
        assert len(changed(*states)) == len(list(tools.compare(*states))) == is_change
        assert len(changed(*states, types=row_of(after))) == is_change
        assert ("Row", "x") in [(it.type, it.field) for it in tools.type_changes(*states)]
    for model in "Row", row_of(after):
        assert len(list(tools.history(tmp_path, model, 0))) == 1 + is_change


def test_records_without_a_key_are_no_change_when_widened(tmp_path):
    states = []
    for kind in int, float:
        row = make_dataclass("Row", [("x", kind)])
        publish(tmp_path, row, [row(5), row(6 + len(states))])
        states.append(state_of(tmp_path))
    found = [(it.kind, (it.old or it.new).x) for it in tools.compare(*states)]
    assert found == [("removed", 6), ("added", 7.0)]


def test_a_change_of_type_is_shown(tmp_path):
    published(tmp_path, int, 5, 6)
    published(tmp_path, float, 5, 6.5)
    assert run("diff", tmp_path) == "! Row.x: long -> double\n~ Row 1\n    x: 6 -> 6.5\n"
    first = json.loads(run("diff", tmp_path, "--json").splitlines()[0])
    assert first["fields"] == [{"path": "x", "old": "long", "new": "double"}]
    assert "<del>long</del> <ins>double</ins>" in diff_page(tmp_path)


@pytest.mark.parametrize(
    ("annotation", "key"), [(time, time(1, 30)), (Path, Path("/a")), (int, 2**64 - 1)], ids=str
)
def test_keys_of_the_new_kinds_can_be_typed(tmp_path, annotation, key):
    row = corrie.record(make_dataclass("Row", [("id", annotation), ("x", int)]), key="id")
    publish(tmp_path, row, [row(key, 7)])
    assert json.loads(run("get", tmp_path, "Row", key))["x"] == 7
    assert "added" in run("history", tmp_path, "Row", key)
    assert any("/record?" in url for url in crawl(mounted(tmp_path), 20))


def generated(path, state):
    path.write_text(tools.python_source(state))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@each_form
def test_generated_classes_publish_the_data_again_as_no_change(tmp_path, annotation, values):
    state = published(tmp_path / "store", annotation, *values)
    row = generated(tmp_path / "generated.py", state).Row
    records = corrie.to_object(state[row].records())
    assert publish(tmp_path / "store", row, records) == state.version
    publish(tmp_path / "new", row, records)
    assert state_of(tmp_path / "new").schemas == state.schemas


@pytest.mark.slow
def test_generated_classes_pass_mypy(tmp_path):
    paths = [tmp_path / f"generated_{number}.py" for number in range(len(FORMS))]
    for path, (annotation, values) in zip(paths, FORMS.values(), strict=True):
        path.write_text(tools.python_source(published(path.with_suffix(""), annotation, *values)))
    check_types("--cache-dir=/dev/null", *paths, corrie.__file__)


@each_form
def test_the_other_tools_take_every_form(tmp_path, annotation, values):
    state = published(tmp_path / "store", annotation, *values)
    parts = tools.split(state, {"Row": lambda record: record.id % 2})
    whole = tools.combine(*parts.values())
    assert not any(tools.compare(state, whole)) and not whole.verify()
    assert list(tools.filter(state, {"Row": lambda it: not it.id}, exclude=["Row.x"])["Row"]) == [0]
    assert tools.sql(state, 'SELECT x FROM "Row"').num_rows == len(values)
    assert state["Row"]._repr_html_()
    get = mounted(tmp_path / "store")
    crawl(get, 14)
    for path in re.findall(r'<option value="([^"]+)"', get("type?type=Row")[1]):
        assert get(f"type?type=Row&field={path}&q=1")[0] == 200, path


def test_sql_reads_inside_json(tmp_path):
    state = published(tmp_path, dict, {"colour": "red"})
    assert tools.sql(state, """SELECT x->>'colour' AS c FROM "Row" """)["c"].to_pylist() == ["red"]


def test_the_explorer_searches_json_and_unions(tmp_path):
    get = mounted(published(tmp_path, dict, {"a": 5}, {"a": "5 <b>"}, {"<i>": 1}) and tmp_path)
    page = get("type?type=Row&field=x.a&q=5")[1]
    assert page.count(">Open<") == 2 and '<option value="x.&lt;i&gt;"' in page
    assert "5 <b>" not in page and "<i>" not in page


def test_the_explorer_reaches_every_part_of_a_large_value_in_small_pages(tmp_path):
    shared = Tree("twig", [])
    for _ in range(4):
        shared = Tree("branch", [shared] * 12)
    wide = {"rows": [{"n": f"<{n}>"} for n in range(1000)]}
    published(tmp_path, Tree | dict, chain_of(240, "<leaf>"), wide, shared)
    get = mounted(tmp_path)

    def follow(url, pattern, sought):
        while sought not in (page := get(url)[1]):
            assert len(page) < 300_000
            url = "record" + html.unescape(re.findall(pattern, page)[0])

    follow("record?type=Row&key=0", r'href="([^"]+)">\+', "&lt;leaf&gt;")
    follow("record?type=Row&key=1", r'href="([^"]+)"(?:>\+| rel="next")', "&lt;999&gt;")
    assert len(get("record?type=Row&key=2")[1]) < 300_000
    assert [get(f"record?type=Row&key=1&at={at}")[0] for at in ("9", "0.0", "x")] == [404, 404, 400]
    assert state_of(tmp_path)["Row"]._repr_html_()


def test_the_explorer_shows_who_holds_a_record_through_a_union(tmp_path):
    published(tmp_path, list[Cat | Dog], [Cat("a")])
    assert "Held by 1 of Row" in mounted(tmp_path)("record?type=Cat&ordinal=0")[1]


@pytest.mark.parametrize("key", ["id", None])
def test_typed_dicts_are_compared_and_validated(tmp_path, key):
    fields = {"id": int, "x": int | float, "note": NotRequired[str]}
    row = corrie.record(TypedDict("Row", fields), key=key)
    rules = [
        validators.EachRecord(row, lambda record: record["x"] > 0),
        validators.ChangedShare(added=1, type=row),
        validators.NoNullKeys(),
    ]
    with corrie.Producer(tmp_path, row, validators=rules) as producer:
        producer.publish([{"id": 1, "x": 5}])
        old = producer.state
        producer.publish([{"id": 1, "x": 5.0}])
        with pytest.raises(corrie.CorrieError, match="breaks the rule"):
            producer.publish([{"id": 1, "x": -1}])
        assert len(list(tools.compare(old, producer.state, types=row))) == (1 if key else 2)
        if key:
            assert changed(old, producer.state, types=row) == [("x", 5, 5.0)]
            assert [len(it.fields) for it in tools.history(tmp_path, row, 1)] == [1, 0]
