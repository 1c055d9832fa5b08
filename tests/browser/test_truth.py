"""A page never passes old data off as live, and says what the other tools say."""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

import corrie
from corrie.cli import main
from corrie.tools.sizes import size_text
from tests.browser.steps import click, column, expect_status, expect_text, field, put, search
from tests.engine.films import Film

COLLECTOR = """
import sys, corrie
from tests.engine.films import Film
producer = corrie.Producer(sys.argv[1], Film, heartbeat=0.3)
print(producer.publish([Film(1)]), flush=True)
sys.stdin.read()
"""


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def five(produce):
    producer = produce(Film)
    return [producer.publish([Film(1, year=2000 + number)]) for number in range(5)]


def test_an_open_page_says_when_the_store_is_pinned_or_removed(store, five, page, visit):
    visit("type?type=Film")
    expect_status(page, "live")
    corrie.pin(store, five[0])
    expect_status(page, "pinned")
    expect(column(page, 3)).to_have_text("2000")
    corrie.unpin(store)
    expect_status(page, "live")
    shutil.move(store, store.with_name("away"))
    expect_status(page, "unreachable")
    expect(column(page, 3)).to_have_text("2004")
    shutil.move(store.with_name("away"), store)
    expect_status(page, "live")


def test_a_history_outlasts_its_store(store, five, page, visit):
    visit("history?type=Film&key=1")
    shutil.move(store, store.with_name("away"))
    expect_status(page, "unreachable")
    expect(page.locator(".change")).to_have_count(5)


def test_an_open_page_says_when_the_producer_is_killed(store, page, visit):
    command = [sys.executable, "-c", COLLECTOR, store]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as producer:
        producer.stdout.readline()
        visit("type?type=Film")
        expect_status(page, "live")
        producer.kill()
    expect_status(page, "producer silent")


def test_a_version_that_cannot_be_loaded_is_not_passed_over(store, five, page, visit):
    visit("record?type=Film&key=1")
    (store / "announced.version").write_text(f"{five[-1] + 1}\n")
    expect_status(page, "behind")


def test_a_record_updates_and_keeps_its_focus_scroll_and_folds(produce, page, visit):
    def film(year):
        return Film(1, "\n".join("x" * 80), year, weeks={"fr": year})

    producer = produce(Film)
    producer.publish([film(1)])
    visit("record?type=Film&key=1")
    fold = field(page, "weeks").locator("summary")
    fold.click()
    scroll = page.evaluate("scrollY")
    put(producer, film(2))
    expect(field(page, "year")).to_have_text("2")
    expect(fold).to_be_focused()
    expect(field(page, "weeks").locator("li")).to_be_hidden()
    assert page.evaluate("scrollY") == scroll > 0

    click(page, "History")
    link = page.get_by_role("link", name="All that changed").last
    link.focus()
    put(producer, film(3))
    expect(page.locator(".change")).to_have_count(3)
    expect(link).to_be_focused()

    visit("type?type=Film")
    page.get_by_role("searchbox").fill("half typed")
    put(producer, film(4))
    expect(column(page, 3)).to_have_text("4")
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_only_the_pinned_version_is_called_so(store, five, page, visit):
    corrie.pin(store, five[1])
    for version, pills in (five[0], []), (five[1], ["pinned"]), (five[3], ["held back"]):
        visit(f"?v={version}")
        expect_status(page, "held at a version")
        expect(page.locator(".facts .pill")).to_have_text(pills)
    visit("history?type=Film&key=1")
    expect(page.locator(".change .pill.held")).to_have_text(["held back"] * 3 + ["pinned"])
    expect(page.locator("#status")).to_contain_text("3 versions behind")
    click(page, "What unpinning would bring")
    expect(page.locator(".before, .after")).to_have_text(["2001", "2004"])


def test_a_held_page_learns_of_a_newer_version_and_of_a_store_that_starts_afresh(
    store, produce, page, visit
):
    producer = produce(Film)
    old, new = (producer.publish([Film(1, year=year)]) for year in (1, 2))
    visit(f"diff?from={old}&to={new}")
    expect(page.locator("thead .pill")).to_have_text("announced")
    put(producer, Film(2))
    expect(page.locator("thead .pill")).to_have_count(0)

    producer.close()
    fresh = store.with_name("fresh")
    with corrie.Producer(fresh, Film) as other:
        other.publish([Film(3)])
    store.rename(store.with_name("away"))
    fresh.rename(store)
    expect_text(page, "has no version")


def test_a_version_that_is_cleaned_away_says_so_and_leads_to_the_nearest(
    store, produce, page, visit
):
    producer = produce(Film, snapshot_every=1)
    versions = [producer.publish([Film(1, year=number)]) for number in range(5)]
    producer.close()
    visit(f"record?type=Film&key=1&v={versions[0]}")
    run("clean", store, "--keep", 2)
    expect_text(page, "were cleaned away")
    page.reload()
    click(page, f"Open the nearest version, {versions[3]}")
    expect(field(page, "year")).to_have_text("3")


def test_pages_keep_their_versions_and_their_rows_while_more_is_published(produce, page, visit):
    producer = produce(Film)
    for year in (1, 2):
        producer.publish([Film(number * 37 % 120, year=year) for number in range(120)])
    visit("versions")
    page.get_by_role("button", name="Compare").click()
    expect_status(page, "held at a version")
    put(producer, Film(-1))
    page.reload()
    click(page, "Next")
    expect_text(page, "51\N{EN DASH}100 of 120")

    visit("type?type=Film")
    expect(column(page)).to_have_text([str(it) for it in range(-1, 49)])
    click(page, "Next")
    put(producer, Film(-2))
    click(page, "Next")
    expect(column(page)).to_have_text([str(it) for it in range(99, 120)])
    click(page, "Go live")
    expect(column(page).first).to_have_text("-2")


def test_data_and_indexes_are_counted_apart_and_as_info_counts_them(store, produce, page, visit):
    rows = [{"id": n, "long": f"{n:0200}", "short": f"s{n}"} for n in range(3000)]
    produce().publish(rows, type="Row", key="id")
    types = json.loads(run("info", store, "--json"))["types"]
    visit("type?type=Row")
    search(page, "s7", "*")
    click(page, "Data")
    expect(page.locator("#data-size")).to_have_text(
        size_text(sum(it["bytes"] for it in types.values()))
    )
    expect(page.locator("#index-size")).to_contain_text("kB")


def test_shared_text_counts_for_the_fields_that_use_it(store, produce, page, visit):
    films = [Film(n, f"{n:0200}", genres=frozenset({f"g{n % 9}"})) for n in range(3000)]
    produce(Film).publish(films)
    types = json.loads(run("info", store, "--json"))["types"]
    shared = types["Film"]["shared"]
    title, genres = (
        types["Film"]["fields"][it] + sum(shared[it].values()) for it in ("title", "genres")
    )
    assert title > 600_000 > 100 * genres
    assert shared["genres"]["String"] > 0
    visit("type?type=Film")
    click(page, "Schema and sizes")
    expect(page.get_by_role("row", name="title")).to_contain_text(size_text(title))


def test_a_record_is_titled_by_its_key(produce, page, visit):
    @corrie.record(key="name")
    @dataclass
    class City:
        name: str
        country: str

    produce(City).publish([City("Paris", "FR")])
    visit("record?type=City&key=Paris")
    expect(page.locator(".heading")).to_have_text("City / Paris History")
    expect(page).to_have_title("Paris · corrie")


def test_versions_tell_a_modified_record_from_one_added_and_one_removed(produce, page, visit):
    producer = produce(Film)
    for films in [Film(1)], [Film(1, "edited")], [Film(2)]:
        producer.publish(films)
    visit("versions")
    expected = ["Film 1 added 1 removed", "Film 1 modified", "Film 1 added"]
    expect(page.locator(".tally")).to_have_text(expected)
