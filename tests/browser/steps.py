"""What the tests do in a page, and see there."""

from pathlib import Path

from playwright.sync_api import expect


def click(page, name, exact=True):
    page.get_by_role("link", name=name, exact=exact).first.click()


def expect_status(page, word):
    expect(page.get_by_role("status")).to_have_text(word)


def expect_text(page, text):
    expect(page.locator("main")).to_contain_text(text)


def column(page, number=1):
    """The cells of a type's page, under its first field or another."""
    return page.locator(f".records tbody td:nth-child({number + 1})")


def field(page, name):
    """The value on a record's page."""
    return page.locator(f'.record tr[data-key="{name}"] > td')


def search(page, text, path=None):
    if path is not None:
        page.get_by_label("Field to search").select_option(path)
    page.get_by_role("searchbox").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def put(producer, *records):
    with producer.update() as update:
        for record in records:
            update.put(record)
    return update.version


def illegible(page):
    """On a phone, light and dark."""
    page.set_viewport_size({"width": 360, "height": 740})
    faults = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate("new Promise((done) => setTimeout(() => requestAnimationFrame(done), 50))")
        faults += page.evaluate(Path(__file__).with_name("legibility.js").read_text())
    return faults
