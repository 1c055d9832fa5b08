"""`corrie explore`, used in Chromium as a person would."""

import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import corrie
from tests.engine.films import Film
from tests.sharing.host import films

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
START = datetime(2026, 1, 1, tzinfo=UTC)


@corrie.record(key=("service", "bucket"))
@dataclass
class Calls_1m:
    service: str
    bucket: datetime
    calls: int
    p99: float | None


@pytest.fixture
def site(tmp_path):
    with corrie.Producer(tmp_path / "store", Film, Calls_1m) as producer:
        with producer.cycle() as cycle:
            cycle.add_all(films(500))
            cycle.add(Film(777, MARKUP))
            cycle.add_all(Calls_1m("api", START + timedelta(minutes=n), n, None) for n in range(9))
        command = [sys.executable, "-m", "corrie", "explore", tmp_path / "store", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            yield producer, server.stderr.readline().split()[-1]
            server.terminate()


@pytest.fixture
def page(site):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, troubles = browser.new_page(), []
        page.on("pageerror", troubles.append)
        page.on("console", lambda note: note.type == "error" and troubles.append(note.text))
        page.on("request", lambda sent: sent.url.startswith(site[1]) or troubles.append(sent.url))
        page.goto(site[1])
        yield page
        browser.close()
    assert troubles == []


def test_a_wrong_value_is_traced_to_its_version(site, page):
    with site[0].update() as update:
        update.put(replace(site[0].state[Film][7], year=1066))
    expect(page.get_by_text(str(update.version))).to_be_visible(timeout=15_000)
    page.get_by_role("link", name="Film", exact=True).click()
    page.get_by_role("link", name="Next").click()
    expect(page.get_by_text("51\N{EN DASH}100 of 501")).to_be_visible()
    page.get_by_label("Field to search").select_option("cast.name")
    page.get_by_role("searchbox").fill("a7")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="A7", exact=True).click()
    page.get_by_role("link", name="Film 7").click()
    page.get_by_role("link", name="History").click()
    expect(page.locator(".before")).to_have_text("1907")
    page.get_by_role("link", name="Versions").click()
    page.get_by_role("link", name="What changed").click()
    page.reload()
    expect(page.locator(".after")).to_have_text("1066")


def test_markup_in_the_data_stays_text(site, page):
    page.goto(f"{site[1]}record?type=Film&key=777")
    expect(page.locator("table").get_by_text(MARKUP)).to_be_visible()
    assert page.locator("main img, main script").count() == 0


def test_a_chart_moves_with_its_rollup(site, page):
    page.get_by_role("link", name="chart").click()
    expect(page.locator(".legend")).to_have_text("api 8")
    with site[0].update() as update:
        update.put(Calls_1m("api", START + timedelta(minutes=9), 42, 1.5))
    expect(page.locator(".legend")).to_have_text("api 42", timeout=15_000)
    page.get_by_role("link", name="p99").click()
    expect(page.locator(".legend")).to_have_text("api 1.5")


def test_a_request_under_another_hosts_name_is_refused(site):
    connection = HTTPConnection(urlsplit(site[1]).netloc, timeout=30)
    connection.request("GET", "/", headers={"Host": "elsewhere.example"})
    assert connection.getresponse().status == 400
