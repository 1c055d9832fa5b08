"""Runs `corrie collect` over the sample calls, in a place's folder."""

from contextlib import chdir

from click.testing import CliRunner

from corrie.cli import main
from corrie.stream import query
from tests.stored import samples

STORED_CALLS = 2500
STORED_SALES = 600
TABLES = ("Call_1m", "Call_1h", "Call_last_2m", "Total")
QUESTIONS = [
    ("Call", {"functions": {"squares": samples.Squares}}),
    ("Call", {"by": "is_mobile", "every": "2m", "measures": ["calls", "p90", "users", "slowest"]}),
    ("Total", {}),
]


def collect(place, count):
    """Each run's file starts with the same lines."""
    with chdir(place.folder):
        settings = f'database = "{place.database}"\npublish = "{place.store.name}"\n'
        (place.folder / "calls.toml").write_text(settings + samples.ROLLUPS)
        (place.folder / "calls.jsonl").write_text(samples.calls(0, count))
        result = CliRunner().invoke(main, "collect calls.toml calls.jsonl", catch_exceptions=False)
    assert result.exit_code == 0, result.output


def check_opens_whole_and_goes_on(stored):
    """Against a database that this release fills from the start."""
    fresh = stored.another("fresh")
    for count in (None, STORED_CALLS, STORED_CALLS + 1000):
        collect(fresh, count or STORED_CALLS)
        if count:
            collect(stored, count)
        for table in TABLES:
            assert stored.rows(table) == fresh.rows(table)
        for name, question in QUESTIONS:
            ours, wanted = (query(it.database, name, **question) for it in (stored, fresh))
            assert ours == wanted and ours["calls"][0].as_py() > 0
        assert sorted(map(repr, stored.saved("Slow"))) == sorted(map(repr, fresh.saved("Slow")))
        assert stored.column("Total", "calls") == [(count or STORED_CALLS) - 1]
        assert len(stored.reasons()) == 1
