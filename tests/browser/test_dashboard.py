"""A rollup's dashboard."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from corrie.stream import Pipeline, Rollup
from tests.browser.steps import click, expect_status, expect_text, illegible

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
MARKUP = '<a href="//x.example">x</a>'


@pytest.fixture
def collect(store, tmp_path, stack):
    """Each call is a path, its minute after noon, and its milliseconds."""

    def start(*calls, **settings):
        measures = {"calls": "count()", "p50": "percentile(ms, 50)", "mean": "mean(ms)"}
        rollup = Rollup(
            "Calls",
            by=["service", "path"],
            time="time",
            every=["1m", "1h"],
            measures=measures,
            **settings,
        )
        pipeline = stack.enter_context(Pipeline([rollup], database=tmp_path / "db", publish=store))

        def add(*calls):
            for path, minute, ms in calls:
                time = NOON + timedelta(minutes=minute)
                pipeline.add({"service": "shop", "path": path, "time": time, "ms": ms})
            pipeline.flush()

        add(*calls)
        return add

    return start


def legend(page):
    return page.locator(".legend li")


def show(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Show").click()


def test_a_chart_has_gaps_dates_old_values_and_follows_its_rollup(collect, page, visit):
    add = collect(
        *(("/", minute, 10) for minute in (0, 60, 120)),
        (MARKUP, 60, 10),
        (MARKUP, 60, 0),
        (MARKUP, 60, 0),
    )
    visit("chart?type=Calls_1m&measure=mean")
    expect_status(page, "live")
    expect(legend(page)).to_have_text(
        ["shop · / 10 at 2024-03-01 14:00", f"shop · {MARKUP} 3.333 at 2024-03-01 13:00"]
    )
    expect_text(page, "publish_sketches=True")
    lines = page.locator(".scatterlayer .trace")
    expect(lines).to_have_count(2)
    drawn = "[...document.querySelectorAll('.js-line')].filter((it) => it.getTotalLength()).length"
    assert page.evaluate(drawn) == 0

    page.locator("#plot").hover()
    expect(page.locator(".hoverlayer")).to_contain_text(f"{MARKUP} : {10 / 3}")
    assert page.locator("#plot a").count() == 0

    legend(page).last.get_by_role("button").click()
    expect(lines).to_have_count(1)
    add(("/", 121, 42))
    expect(legend(page).first).to_contain_text("42")
    page.wait_for_function(f"() => {drawn} === 1")
    expect(lines).to_have_count(1)
    expect(legend(page).last.get_by_role("button")).to_have_attribute("aria-pressed", "false")
    assert illegible(page) == []


def test_groups_are_picked_and_merged_with_true_percentiles(collect, page, visit):
    fast = [("/", minute, 10) for minute in range(3) for _ in range(3)]
    collect(*fast, ("/cart", 1, 1000), ("/a", 90, 100), publish_sketches=True)
    visit("chart?type=Calls_1m&measure=p50")
    page.get_by_label("Group by path").uncheck()
    page.get_by_label("until").fill("2024-03-01T12:02")
    show(page)
    expect(legend(page)).to_have_count(1)
    values = page.evaluate("document.getElementById('plot').data[0].y")
    assert values == pytest.approx([10, 10], rel=0.02), (
        "neither the mean nor the max of 10 and 1000"
    )

    page.get_by_label("Range").select_option("all")
    page.get_by_label("Pick path").select_option("/")
    page.get_by_label("Step").select_option("1h")
    show(page)
    click(page, "calls")
    expect(legend(page)).to_have_text("shop 9 at 2024-03-01 12:00 (9 overall)")

    visit("record?type=Calls_1m&key=shop&key=/&key=2024-03-01T12:00Z")
    expect(page.locator(".record th")).to_have_text(
        ["service", "path", "bucket", "calls", "p50", "mean"]
    )


def test_a_hover_dates_a_neighbouring_value_and_odd_groups_can_be_hidden_and_picked(
    collect, page, visit
):
    odd = "a\r" + "x" * 300
    collect(*(("/", minute, 10) for minute in range(99)), (odd, 50, 7))
    visit("chart?type=Calls_1m&measure=mean")
    expect(page.locator(".scatterlayer .trace")).to_have_count(2)
    page.evaluate("Plotly.Fx.hover('plot', {xval: Date.parse('2024-03-01T12:49Z')})")
    expect(page.locator(".hoverlayer")).to_contain_text('x" : 7.0 (2024-03-01 12:50:00 UTC)')
    assert page.locator(".hoverlayer").bounding_box()["width"] < 700

    legend(page).first.get_by_role("button").click()
    expect(page.locator(".scatterlayer .trace")).to_have_count(1)
    page.get_by_label("Pick path").select_option(index=1)
    show(page)
    expect(legend(page)).to_contain_text(["xxx"])


def test_a_rollup_of_the_first_release_has_a_chart(store, page, visit):
    shutil.copytree(Path(__file__).parents[1] / "stored/releases/0.1.0/sqlite/store", store)
    visit()
    click(page, "chart")
    expect(page.locator(".scatterlayer .trace").first).to_be_attached()
    expect_text(page, "publish_sketches=True")
