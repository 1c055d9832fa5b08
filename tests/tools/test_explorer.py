"""The explorer's pages, fetched through ASGI. tests/browser has them in Chromium."""

import asyncio
import html
import re
import shutil
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urljoin, urlsplit
from uuid import UUID

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import corrie
from corrie.tools.explorer import create_app
from tests.tools.test_codegen import VECTORS, odd_state


def mounted(store):
    app = Starlette(routes=[Mount("/data", create_app(store))])

    def get(url, method="GET"):
        parts, sent = urlsplit(urljoin("/data/", url)), []
        scope = {"type": "http", "method": method, "path": parts.path, "headers": []}

        async def receive():
            await asyncio.Event().wait()

        async def send(message):
            sent.append(message)

        asyncio.run(app(scope | {"query_string": parts.query.encode()}, receive, send))
        return sent[0]["status"], b"".join(part.get("body", b"") for part in sent).decode()

    return get


def crawl(get, most):
    """Follows links, taking each kind of page in turn."""
    waiting, seen = {"": ["/data/"]}, {}
    while len(seen) < most and any(waiting.values()):
        for url in [urls.pop(0) for urls in waiting.values() if urls]:
            if url not in seen:
                status, seen[url] = get(url)
                assert status == 200, (url, seen[url])
                for found in re.findall(r'(?:href|src)="([^"]+)"', seen[url]):
                    target = urljoin(url, html.unescape(found))
                    assert target.startswith("/data/")
                    waiting.setdefault(urlsplit(target).path, []).append(target)
    return seen


def test_every_link_leads_to_a_page_within_the_mount_and_text_stays_text(chain):
    pages = crawl(mounted(chain.store), 120)
    kinds = {urlsplit(url).path.removeprefix("/data/") for url in pages}
    assert {"", "type", "record", "versions", "diff", "history"} <= kinds
    assert any("&lt;b&gt;Six" in page for page in pages.values())
    assert not any("<b>Six" in page for page in pages.values())


@pytest.mark.parametrize("name", ["02", "03", "07", "08", "14", "17", "odd"])
def test_awkward_data_can_be_browsed(name, tmp_path):
    if name == "odd":
        odd_state(tmp_path / "store")
    else:
        shutil.copytree(next(v for v in VECTORS if v.parent.name[:2] == name), tmp_path / "store")
    assert len(crawl(mounted(tmp_path / "store"), 45)) > 10


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("q=2", ["2"]),
        ("q=77", []),
        ("q=sta&field=title", ["4", "5"]),
        ("q=rob&field=cast.name", ["2"]),
        ("q=1999&field=year", ["3"]),
        ("q=sta&field=title&v=latest~1", ["1", "4", "5"]),
    ],
)
def test_records_are_found_by_key_or_field(chain, query, keys):
    status, page = mounted(chain.store)(f"type?type=Film&{query}")
    assert (status, sorted(re.findall(r"record\?type=Film&amp;key=(\d+)", page))) == (200, keys)


@pytest.mark.parametrize(
    ("url", "status", "text"),
    [
        ("type?type=Flim", 404, "did you mean 'Film'"),
        ("type?type=Film&q=x&field=year", 200, "'x' is no value of year"),
        ("type?type=Film&page=-1", 400, "page= takes a whole number"),
        ("record?type=Film&key=1", 404, "Film has no key 1"),
        ("record?type=Film&ordinal=999", 404, "no such record"),
        ("record?type=Actor&key=2", 200, "Held by 1 of Film"),
        ("?v=12", 404, "has no version 12"),
        ("chart?type=Film", 400, "is no rollup"),
        ("diff", 400, "needs from="),
    ],
)
def test_a_page_says_what_it_found_or_why_not(chain, url, status, text):
    found = mounted(chain.store)(url)
    assert found[0] == status and text in html.unescape(found[1])


def test_it_is_read_only(chain):
    assert mounted(chain.store)("type?type=Film", "POST")[0] == 405


def test_a_chart_names_groups_by_their_uuid_and_a_short_key_keeps_the_search_form(tmp_path):
    @corrie.record(key=("device", "bucket"))
    @dataclass
    class Reading:
        device: UUID
        bucket: datetime
        watts: float

    device = UUID(int=2**128 - 1)
    with corrie.Producer(tmp_path / "store", Reading) as producer:
        producer.publish([Reading(device, datetime(2024, 1, 1), 1.5)])
    get = mounted(tmp_path / "store")
    assert f"<title>{device}</title>" in get("chart?type=Reading")[1]
    assert "a3 3" in get("chart?type=Reading")[1], "a lone bucket is drawn as a ring"
    status, page = get("type?type=Reading&q=x")
    assert status == 200 and "is (device, bucket)" in page
