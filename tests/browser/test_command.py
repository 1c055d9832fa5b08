"""`corrie explore` as a process, and the explorer where it is deployed."""

import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from corrie.tools.explorer import create_app
from tests.browser.steps import click, expect_status, expect_text, put, search
from tests.engine.films import Film
from tests.sharing.host import films
from tests.tools.serving import proxy, serving
from tests.tools.test_codegen import VECTORS

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def test_the_command_waits_for_a_first_version_and_its_freezing_shows(store, produce, page, stack):
    command = [sys.executable, "-m", "corrie", "explore", store, "--port", "0"]
    server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    stack.callback(server.kill)
    url = next(line for line in server.stderr if "exploring at" in line).split()[-1]
    page.goto(f"{url}type?type=Film")
    expect_status(page, "waiting")
    produce(Film).publish([Film(1, "First")])
    expect_text(page, "First")
    expect_status(page, "live")

    server.send_signal(signal.SIGSTOP)
    expect_status(page, "unreachable")
    server.send_signal(signal.SIGCONT)
    expect_status(page, "live")

    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("GET", "/", headers={"Host": "elsewhere.example"})
    assert connection.getresponse().status == 400


@pytest.mark.parametrize("root_path", ["", "/ops/data"])
def test_a_wrong_value_is_traced_to_its_version_behind_a_proxy(
    store, produce, page, stack, root_path
):
    producer = produce(Film)
    producer.publish(films(500))
    upstream = stack.enter_context(serving(create_app(store, poll=0.2), root_path=root_path))
    page.goto(stack.enter_context(serving(proxy("/ops/data", upstream))) + "ops/data/")
    expect_text(page, str(put(producer, replace(producer.state[Film][7], year=1066))))
    click(page, "Film")
    search(page, "a7", "cast.name")
    click(page, "7 A7")
    click(page, "7 Film 7")
    click(page, "History")
    expect(page.locator(".before")).to_have_text("1907")
    click(page, "Versions")
    click(page, "What changed")
    page.reload()
    expect(page.locator(".after")).to_have_text("1066")
    assert urlsplit(page.url).path == "/ops/data/diff"


def test_a_store_that_java_wrote_has_the_main_pages(store, page, visit):
    shutil.copytree(next(it for it in VECTORS if it.parent.name[:2] == "17"), store)
    visit()
    expect_status(page, "live")
    expect(page.locator("#status")).to_contain_text("sends no heartbeat")
    click(page, "Movie")
    click(page, "Open")
    click(page, "History")
    expect(page.locator(".change .pill").first).to_be_visible()
    click(page, "Versions")
    tally = page.locator(".tally", has_text="Movie").first.inner_text()
    click(page, "What changed")
    expect(page.locator(".tabs")).to_contain_text(tally)


def test_markup_in_the_data_stays_text(produce, page, visit):
    producer = produce(Film)
    producer.publish([Film(7, "plain")])
    put(producer, Film(7, MARKUP, weeks={MARKUP: 1}))
    for address in ("type?type=Film", "record?type=Film&key=7", "history?type=Film&key=7"):
        visit(address)
        expect_text(page, MARKUP)
        assert page.locator("main img, main script").count() == 0
