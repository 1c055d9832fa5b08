"""No page is a dead end, and what a page shows can be found and read."""

import csv
import json
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any

import pytest
from playwright.sync_api import expect

import corrie
from corrie.store.format.position import Checkpoint, ForeignKey, Position
from tests.browser import steps
from tests.browser.steps import click, column, expect_text, put, search
from tests.engine.films import ADA, Film
from tests.producer.movies import Actor


class Size(Enum):
    SMALL = 1
    LARGE = 2


@dataclass(frozen=True)
class Role:
    actor: Actor
    lines: int


@dataclass(frozen=True)
class Leaf:
    word: str


@dataclass(frozen=True)
class Branch:
    parts: "list[Branch | Leaf]"


@corrie.record(key=("city", "number"))
@dataclass
class Stage:
    city: str
    number: int
    size: Size = Size.SMALL
    length: timedelta = timedelta(0)
    price: Decimal = Decimal(0)
    share: corrie.Float32 = 0.5
    opened: datetime = datetime(2020, 1, 1, tzinfo=UTC)
    signs: dict[str, str] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    fees: dict[Actor, int] = field(default_factory=dict)
    extra: Any = None
    plan: Branch | None = None
    depth: Annotated[int, corrie.FieldName("depth.m")] = 0


RICH = Stage(
    "Zürich, Altstadt",
    7,
    Size.LARGE,
    timedelta(days=1, seconds=3723.5),
    Decimal("12.50"),
    0.1,
    datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC),
    {"door": "Entrée des artistes"},
    {"lead": Role(ADA, 40)},
    {ADA: 900},
    {"lights": {"colour": "amber", "count": 5, "code": "5"}},
    Branch([Leaf("left"), Branch([Leaf("deep")])]),
    12,
)


@pytest.fixture
def stages(produce):
    producer = produce(Stage)
    producer.publish([Stage("Bern", 1), RICH, Stage("Łódź", 2)])
    return producer


def test_all_holders_are_listed_through_maps_and_keyless_records(produce, page, visit):
    produce(Stage).publish(Stage("Bern", n, roles={"lead": Role(ADA, n)}) for n in range(60))
    visit("record?type=Actor&key=1")
    expect(page.locator("h2")).to_have_text("Held by 60 of Stage")
    click(page, "List all 60")
    click(page, "Next")
    expect(column(page, 2)).to_have_text([str(it) for it in range(50, 60)])


def test_the_end_of_a_long_list_text_or_change_can_be_read(produce, page, visit):
    producer = produce(Stage)
    producer.publish(
        [Stage("Bern", 1, signs={"long": ("word " * 20 + "and so on\n") * 1000 + "the end"})]
    )
    visit("record?type=Stage&key=Bern&key=1")
    page.locator(".more").click()
    click(page, "Next")
    expect_text(page, "the end")

    signs = {f"s{n:03}": "new" for n in range(150)}
    put(producer, Stage("Bern", 1, signs=signs, extra=[f"item {n}" for n in range(300)]))
    visit("record?type=Stage&key=Bern&key=1")
    click(page, "+100")
    click(page, "Last")
    expect_text(page, "item 299")
    for address in ("history?type=Stage&key=Bern&key=1", "diff?from=latest~1&to=latest"):
        visit(address)
        click(page, "and 52 more")
        page.locator(".before .more").click()
        click(page, "Next")
        expect_text(page, "the end")
        click(page, "Bern, 1")
        click(page, "Next")
        click(page, "+100")
        click(page, "Last")
        expect_text(page, "item 299")


def test_a_long_history_is_read_to_its_start(produce, page, visit):
    producer = produce(Film)
    for year in range(230):
        put(producer, Film(1, year=year))
    visit("history?type=Film&key=1")
    for _ in range(3):
        click(page, "Next")
    click(page, "Look further back")
    click(page, "Next")
    expect(page.locator(".change .pill").last).to_have_text("added")
    expect(page.locator(".before").last).to_have_text("0")


def test_a_history_leads_to_removed_records_and_to_each_diff(produce, page, visit):
    producer = produce(Film)
    for films in [Film(1, cast=[ADA])], [Film(1)], [Film(2)]:
        producer.publish(films)
    visit("record?type=Film&key=1")
    click(page, "History")
    page.locator(".before").get_by_role("link", name="1 Ada").click()
    expect(steps.field(page, "name")).to_have_text("Ada")
    page.go_back()
    click(page, "As it was before")
    expect(steps.field(page, "id")).to_have_text("1")
    page.go_back()
    click(page, "All that changed")
    expect(page.locator(".tabs")).to_have_text("Film 1 added 1 removed")


def test_maps_json_unions_and_trees_are_trees(stages, page, visit):
    visit("record?type=Stage&key=Zürich, Altstadt&key=7")
    fees, extra, plan = (steps.field(page, it) for it in ("fees", "extra", "plan"))
    expect(fees.get_by_role("link")).to_have_text("1 Ada")
    expect(fees).not_to_contain_text("Actor(")
    expect(extra.locator(".quoted")).to_have_text(["amber", "5"])
    expect(extra.locator(".number")).to_have_text("5")
    expect(plan.locator("summary", has_text="Leaf")).to_have_count(2)
    expect(plan.get_by_text("deep")).to_be_visible()
    plan.locator("summary").first.click()
    expect(plan.get_by_text("deep")).to_be_hidden()


def test_search_finds_what_the_page_shows(stages, page, visit):
    visit("record?type=Stage&key=Zürich, Altstadt&key=7")
    shown = {
        it: steps.field(page, it).inner_text()
        for it in ("length", "price", "share", "opened", "depth.m")
    }
    assert shown["share"] == "0.1"
    visit("type?type=Stage")
    for path, text in [
        ("", "Zürich, Altstadt, 7"),
        ("", "zurich"),
        ("size", "Large"),
        *shown.items(),
        ("signs.value", "entree"),
        ("roles.value.actor.name", "ada"),
        ("extra", "amber"),
        ("*", "artistes"),
    ]:
        search(page, text, path)
        assert column(page, 2).all_inner_texts() == ["7"], (path, text)


def test_a_time_copied_from_versions_names_that_version(produce, page, visit):
    producer = produce(Film)
    versions = [producer.publish([Film(1, year=year)]) for year in range(3)]
    visit("versions")
    page.get_by_label("From").fill(page.locator("time").nth(1).inner_text())
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("thead a")).to_have_text([str(it) for it in versions[1:]])


def test_back_restores_the_form(stages, page, visit):
    visit("type?type=Stage")
    search(page, "bern", "city")
    search(page, "2", "number")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("bern")
    expect(page.get_by_label("Field to search")).to_have_value("city")
    expect(column(page)).to_have_text("Bern")


def test_changes_that_are_hard_to_see_are_shown(stages, page, visit):
    put(stages, replace(RICH, share=0.2, signs={"door": RICH.signs["door"] + " "}))
    visit("diff?from=latest~1&to=latest")
    expect(page.locator(".before").first).to_have_text("0.1")
    expect(page.locator(".after").first).to_have_text("0.2")
    assert page.locator(".after mark .blank").bounding_box()["width"] > 5
    assert page.locator(".before .blank").count() == 0


def test_a_type_is_filtered_sorted_and_downloaded(produce, page, visit):
    films = [Film(n, f"={n}+1", 1900 + n % 100, n % 7) for n in range(300)]
    produce(Film).publish(films)
    visit("type?type=Film")
    for path, operator, value in ("year", "≥", "1950"), ("rating", "is one of", "1, 2"):
        page.get_by_label("Field to filter by").last.select_option(path)
        page.get_by_label("Comparison").last.select_option(label=operator)
        page.get_by_label("Value").last.fill(value)
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
    click(page, "year")
    expect(page.locator("[aria-sort=ascending]")).to_have_text("year")
    click(page, "year")
    wanted = [it for it in films if it.year >= 1950 and it.rating in (1, 2)]
    wanted.sort(key=lambda it: -it.year)
    expect(column(page)).to_have_text([str(it.id) for it in wanted])

    def download(name):
        with page.expect_download() as started:
            click(page, f"Download {name}")
        return started.value.path().read_text().splitlines()

    assert [it["title"] for it in csv.DictReader(download("CSV"))] == [
        f"'{it.title}" for it in wanted
    ]
    assert [json.loads(it)["title"] for it in download("JSON Lines")] == [it.title for it in wanted]
    click(page, "Remove")
    expect_text(page, "of 86")


def test_a_replica_shows_its_position_and_lag_and_links_its_rows(produce, page, visit):
    """It publishes as a replicator does. tests/services has a real one."""
    producer, key = (
        produce(Film, Actor, heartbeat=0.3),
        ForeignKey("Film", ("year",), "Actor", ("id",)),
    )
    with producer.update() as update:
        update.put(ADA)
        update.put(Film(7, year=ADA.id))
        update.checkpoint = Checkpoint(Position("db", 255), foreign_keys=(key,))
    visit()
    expect_text(page, "db-ff")
    producer.report_lag(lambda: 300.0)
    expect(page.locator("#replication")).to_contain_text("5 min")
    steps.expect_status(page, "behind")
    click(page, "Film")
    click(page, "1 Ada")
    expect(page.locator("h2")).to_have_text("The year of 1 of Film")


def test_every_page_can_be_read_on_a_phone(store, stages, page, visit):
    first = stages.version
    put(stages, replace(RICH, share=0.2, signs={"door": "Entrée\t"}), Stage("Genf", 3))
    corrie.pin(store, first)
    record = "type=Stage&key=Zürich, Altstadt&key=7"
    for address in [
        f"?v={first}",
        "type?type=Stage&field=number&q=x",
        "type?type=Stage&path=number&op=gt&value=1",
        "schema?type=Stage",
        f"record?{record}&v={first}",
        f"history?{record}",
        "versions",
        "diff?from=latest~1&to=latest",
        "?v=12",
    ]:
        visit(address)
        assert steps.illegible(page) == [], address
