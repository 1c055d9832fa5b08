from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

import corrie
from corrie import tools
from corrie.tools import ABSENT, FieldChange
from tests.engine.films import CY, Film


def test_a_change_is_named_down_to_the_nested_field(chain):
    [change] = tools.compare(*chain.states[:2])
    assert (change.type, change.key, change.kind) == ("Film", 1, "modified")
    assert change.fields == [
        FieldChange("rating", 8.5, 9.0),
        FieldChange("cast[id=3]", change.old.cast[2], ABSENT),
        FieldChange("cast[order]", ["id=1", "id=2"], ["id=2", "id=1"]),
        FieldChange('genres["epic"]', ABSENT, "epic"),
        FieldChange('genres["war"]', "war", ABSENT),
        FieldChange('weeks["fr"]', 3, 5),
    ]
    renamed = [(c.key, c.fields) for c in tools.compare(*chain.states[1:3])]
    assert renamed == [(key, [FieldChange("cast[id=2].name", "Bob", "Rob")]) for key in (1, 2)]
    assert [(c.key, c.kind) for c in tools.compare(*chain.states[2:])] == [
        (1, "removed"),
        (6, "added"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1.0, 2.0, 3.0], [0.5, 1.0, 2.0, 3.0], [("values[0]", ABSENT, 0.5)]),
        ([1.0, 2.0, 3.0], [1.0, 3.0], [("values[1]", 2.0, ABSENT)]),
        ([float("nan"), 0.0], [float("nan"), -0.0], [("values[1]", 0.0, -0.0)]),
        (None, [], [("values", None, [])]),
        # Common ends are set aside, however repetitive.
        ([0.0] * 1900, [0.0] * 900 + [1.0] + [0.0] * 1000, [("values[900]", ABSENT, 1.0)]),
        (
            [9.0, 1.0, 2.0, 3.0, 4.0, 9.0],
            [9.0, 2.0, 3.0, 5.0, 4.0, 9.0],
            [("values[1]", 1.0, ABSENT), ("values[3]", ABSENT, 5.0)],
        ),
        # Lining these up would take cubic time, so they are compared by position.
        ([0.0] * 1000, [0.0, 1.0] * 500, [(f"values[{n}]", 0.0, 1.0) for n in range(1, 1000, 2)]),
    ],
)
def test_two_stores_compare_and_lists_are_lined_up(tmp_path, old, new, expected):
    @corrie.record(key="id")
    @dataclass
    class Row:
        id: int
        values: list[float] | None

    states = []
    for name, values in ("old", old), ("new", new):
        with corrie.Producer(tmp_path / name, Row) as producer:
            producer.publish([Row(0, []), Row(1, values)][:: 1 if name == "old" else -1])
            states.append(producer.state)
    [change] = tools.compare(*states)
    assert change.fields == [FieldChange(*fields) for fields in expected]


def test_a_history_has_only_the_versions_that_changed_the_record(chain):
    def story(type, key, **options):
        found = tools.history(chain.store, type, key, **options)
        return [(chain.versions.index(revision.version), revision.kind) for revision in found]

    assert story(Film, 1) == [(3, "removed"), (2, "modified"), (1, "modified"), (0, "added")]
    assert story("Film", 4) == [(0, "added")]
    assert story("Actor", 3) == [(3, "added"), (1, "removed"), (0, "added")]
    assert story(Film, 2, limit=2) == [(2, "present")]
    assert story(Film, 99) == []
    with pytest.raises(KeyError, match="did you mean 'Film'"):
        story("Flim", 1)


def test_a_version_has_several_names(chain):
    times = [info.time for info in corrie.log(chain.store)]
    for name, position in [("latest", 3), ("latest~1", 2), ("latest~3", 0), ("0s ago", 3)]:
        assert tools.find_version(chain.store, name) == chain.versions[position]
    assert tools.find_version(chain.store, times[0].isoformat()) == chain.versions[3]
    assert tools.find_version(chain.store, times[-1]) <= chain.versions[1]
    for name, message in [
        ("latest~4", "holds 4 versions"),
        (datetime(2001, 1, 1, tzinfo=UTC), "no version as old as 2001"),
        ("99999999w ago", "no version as old as 1970"),
        ("soon", "is not a version"),
    ]:
        with pytest.raises(corrie.CorrieError, match=message):
            tools.find_version(chain.store, name)


def test_sql_reads_any_version_with_its_nested_values(chain):
    query = 'SELECT id FROM film WHERE list_contains([a.name FOR a IN "cast"], ?) ORDER BY id'
    assert tools.sql(chain.states[0], query, ["Bob"])["id"].to_pylist() == [1, 2]
    assert tools.sql(chain.states[3], query, ["Bob"]).num_rows == 0
    assert "Actor" in tools.sql(chain.states[0], "SHOW TABLES")["name"].to_pylist()
    with pytest.raises(corrie.CorrieError, match="no type 'Flim'; did you mean 'Film'"):
        tools.sql(chain.states[0], "SELECT * FROM Flim")


def test_tables_and_records_display_in_a_notebook_with_their_text_escaped(chain):
    films = chain.states[3][Film]
    for thing in (films, films[6], films.by("cast")[CY], chain.states[3]["Film"][6]):
        html = thing._repr_html_()
        assert "<th>title</th>" in html and "&lt;b&gt;Six" in html and "<b>" not in html


@pytest.mark.parametrize("model", [Film, "Film"])
def test_one_type_to_compare_needs_no_list(chain, model):
    assert [change.key for change in tools.compare(*chain.states[:2], types=model)] == [1]


def test_a_query_that_fails_after_its_first_rows_gives_the_same_error(chain):
    query = "SELECT CASE WHEN i > 1500000 THEN error('late') END FROM range(1600000) t(i)"
    with pytest.raises(corrie.UsageError, match=r"the query failed: .*late"):
        tools.sql(chain.states[0], query)
