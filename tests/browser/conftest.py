import shutil
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import corrie
from corrie.tools.explorer import create_app
from tests.tools.serving import serving

expect.set_options(timeout=15_000)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def page(browser, stack):
    """It fails the test for a script's error, a breach of the page's policy, or another host."""
    page, troubles = browser.new_page(), []

    def on_console(note):
        if note.type == "error" and not note.text.startswith("Failed to load resource"):
            troubles.append(note.text)

    def on_request(request):
        if urlsplit(request.url).hostname != "127.0.0.1":
            troubles.append(request.url)

    page.set_default_timeout(15_000)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", on_console)
    page.on("request", on_request)
    page.on("response", lambda it: it.status == 500 and troubles.append(it.url))
    yield page
    page.close()
    assert troubles == []


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def produce(store, stack):
    return lambda *types, **settings: stack.enter_context(
        corrie.Producer(store, *types, **settings)
    )


@pytest.fixture
def visit(store, page, stack):
    """Opens an address of the store's explorer, which starts with the first."""
    site = []

    def visit(address=""):
        site[:] = site or [stack.enter_context(serving(create_app(store, poll=0.2)))]
        page.goto(site[0] + address)

    return visit
