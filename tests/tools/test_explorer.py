"""The explorer's pages, fetched through ASGI. tests/browser has them in Chromium."""

import asyncio
import html
import re
import shutil
import threading
from dataclasses import dataclass, make_dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from random import Random
from urllib.parse import urljoin, urlsplit
from uuid import UUID

import pyarrow as pa
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

import corrie
from corrie.stream import Pipeline, Rollup
from corrie.testing.helpers import eventually
from corrie.tools.explorer import create_app
from tests.engine.films import Film
from tests.store.test_http import Site
from tests.tools.serving import fetch, serving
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


def status_of(page):
    return re.search(r'role="status">([^<]+)', page)[1]


def crawl(get, most):
    """Follows links, taking each kind of page in turn."""
    waiting, seen = {"": ["/data/"]}, {}
    while len(seen) < most and any(waiting.values()):
        for url in [urls.pop(0) for urls in waiting.values() if urls]:
            if url not in seen:
                status, seen[url] = get(url)
                assert status == 200, (url, seen[url])
                is_page = seen[url].startswith("<!doctype")
                for found in re.findall(r'(?:href|src)="([^"]+)"', seen[url] * is_page):
                    target = urljoin(url, html.unescape(found))
                    assert target.startswith("/data/")
                    waiting.setdefault(urlsplit(target).path, []).append(target)
    return seen


def test_every_link_leads_to_a_page_within_the_mount_and_text_stays_text(chain):
    pages = crawl(mounted(chain.store), 120)
    kinds = {urlsplit(url).path.removeprefix("/data/") for url in pages}
    assert {"", "type", "record", "versions", "diff", "history"} <= kinds
    assert any("&lt;b&gt;Six" in page for page in pages.values())
    assert not any("<b>Six" in page for url, page in pages.items() if "/download" not in url)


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
        ("q=4&field=weeks", ["2"]),
        ("q=star&field=*&path=year&op=isnull&value=", ["5"]),
        ("path=year&op=not&value=2000", ["2", "3"]),
        ("path=opened&op=lt&value=1970-01-01", ["4"]),
        ("path=title&op=in&value=Star, Lone Star", ["4", "5"]),
    ],
)
def test_records_are_found_by_key_or_field(chain, query, keys):
    status, page = mounted(chain.store)(f"type?type=Film&{query}")
    assert (status, sorted(re.findall(r'href="record\?type=Film&amp;key=(\d+)', page))) == (
        200,
        keys,
    )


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
        ("type?type=Film&sort=cast", 200, "gives no order"),
        ("type?type=Film&path=year&op=like&value=1", 200, "op= takes one of"),
        ("type?type=Film&path=year", 400, "each condition takes"),
        ("download?type=Film&sort=nothing", 400, "no stored field 'nothing'"),
        ("download?type=Film&format=xls", 400, "format= takes csv or jsonl"),
        ("change?type=Film&from=latest~1&to=latest&row=9", 404, "no such change"),
        ("diff", 400, "needs from="),
    ],
)
def test_a_page_says_what_it_found_or_why_not(chain, url, status, text):
    found = mounted(chain.store)(url)
    assert found[0] == status and text in html.unescape(found[1])


def test_it_is_read_only(chain):
    assert mounted(chain.store)("type?type=Film", "POST")[0] == 405


def test_a_chart_names_groups_by_their_uuid_and_takes_only_what_it_can_draw(tmp_path):
    @corrie.record(key=("device", "bucket"))
    @dataclass
    class Reading:
        device: UUID
        bucket: datetime
        watts: corrie.Float32

    device = UUID(int=2**128 - 1)
    with corrie.Producer(tmp_path / "store", Reading) as producer:
        producer.publish([Reading(device, datetime(2024, 1, 1), 0.1)])
    get = mounted(tmp_path / "store")
    page = get(f"chart?type=Reading&only.device={device}")[1]
    assert legend_of(page) == {str(device): "0.1"} and "0.1000" not in page
    assert "No group has a value" in get("chart?type=Reading&only.device=other")[1]
    assert get(f"type?type=Reading&q={device}")[1].count(">Open<") == 1
    for query in ("range=x", "start=x", "every=1h", "by=x", "start=2024-01-02&end=2024-01-01"):
        assert get(f"chart?type=Reading&{query}")[0] == 400
    for query in ("range=99999w", "start=0001-01-01", "end=9999-12-31", "start=2030-01-01"):
        assert get(f"chart?type=Reading&{query}")[0] == 200


def legend_of(page):
    entries = re.findall(r"</i>(.*?) <b>(.*?)</b>", page)
    return {html.unescape(name): figure for name, figure in entries}


def test_a_chart_has_decimals_and_tells_all_groups_apart(tmp_path):
    rollup = Rollup(
        "R",
        by=["a", "b", "n"],
        time="time",
        every=["1m"],
        types={"price": "decimal"},
        measures={"sales": "sum(price)"},
        max_groups=2,
        publish_sketches=True,
    )
    time = datetime(2024, 1, 1, tzinfo=UTC)
    with Pipeline([rollup], database=tmp_path / "db", publish=tmp_path / "store") as pipeline:
        for a, b, price in ("x · y", "z", "1000.25"), ("x", "y · z", "0.1"), ("late", "", "2"):
            pipeline.add({"a": a, "b": b, "n": 1, "time": time, "price": price})
            pipeline.flush()
    get = mounted(tmp_path / "store")
    page = get("chart?type=R_1m")[1]
    assert {name: Decimal(it.replace(",", "")) for name, it in legend_of(page).items()} == {
        '"x · y" · z · 1': Decimal("1000.25"),
        'x · "y · z" · 1': Decimal("0.1"),
        "(other) · (other) · (other)": 2,
    }
    assert "may lack some of its events" in page
    assert [*legend_of(get("chart?type=R_1m&by=n&only.n=(other)")[1])] == ["(other)"]
    assert get("download?type=R_1m")[1].split()[0] == "a,b,n,bucket,sales"
    assert "_state" not in get("download?type=R_1m&format=jsonl")[1]


def test_text_that_turns_the_direction_of_writing_is_marked_wherever_it_is_shown(tmp_path):
    row = corrie.record(key="id")(make_dataclass("Row", [("id", str), ("name", str)]))
    with corrie.Producer(tmp_path, row) as producer:
        for name in "ab":
            producer.publish([row("k\u202e", f"{name}\u202e")])
    for url, page in crawl(mounted(tmp_path), 40).items():
        assert "\u202e" not in re.sub("<[^>]*>", "", page.partition("<main")[2]), url


def keys_on(page):
    return re.findall(r'key=([^"&]+)[^"]*">Open<', page)


def test_search_ignores_accents_however_they_are_stored(tmp_path):
    titles = ["Z\u00fcrich", "Zu\u0308rich", "Zurich", "Zarich", "\u0141\u00f3d\u017a"]
    with corrie.Producer(tmp_path, Film) as producer:
        producer.publish(Film(*it) for it in enumerate(titles))
    get = mounted(tmp_path)
    for text, keys in ("zurich", "012"), ("Z%C3%9CR", "012"), ("zu", "012"), ("lodz", "4"):
        assert keys_on(get(f"type?type=Film&field=title&q={text}")[1]) == [*keys]


def test_a_large_type_has_one_order_on_all_its_pages_and_is_downloaded_in_pieces(tmp_path):
    ids = Random(1).sample(range(60_000), 60_000)
    with corrie.Producer(tmp_path) as producer:
        producer.publish(pa.table({"id": ids, "n": [it % 10 for it in ids]}), type="T", key="id")
    get, ids = mounted(tmp_path), sorted(ids)
    for query, wanted in [
        ("", ids),
        ("&sort=-id", ids[::-1]),
        ("&sort=-n", sorted(ids, key=lambda it: -(it % 10))),
        ("&path=n&op=gt&value=0", [it for it in ids if it % 10]),
    ]:
        for number in (1, 700, 4):
            found = keys_on(get(f"type?type=T{query}&page={number}")[1])
            assert found == [str(it) for it in wanted[50 * number - 50 : 50 * number]]
    with serving(create_app(tmp_path)) as site, fetch(f"{site}download?type=T") as response:
        assert response.headers["Transfer-Encoding"] == "chunked"
        assert response.read().split()[1:] == [b"%d,%d" % (it, it % 10) for it in ids]


def test_deep_pages_are_in_order_for_a_key_that_has_no_ordered_index(tmp_path):
    row = corrie.record(key="id")(make_dataclass("Row", [("id", UUID)]))
    ids = [UUID(int=it << 112 | 1 << 64) for it in range(51_000)]
    with corrie.Producer(tmp_path, row) as producer:
        producer.publish(map(row, reversed(ids)))
    assert keys_on(mounted(tmp_path)("type?type=Row&page=9")[1]) == [*map(str, ids[400:450])]


def test_a_store_that_hangs_is_unreachable_and_a_failing_producer_is_named(tmp_path):
    with corrie.Producer(tmp_path / "store", Film, heartbeat=0.2) as producer:
        producer.publish([Film(1)])
        with Site(tmp_path) as site:
            get, thaw = mounted(site.url), threading.Event()
            with pytest.raises(corrie.DataError):
                producer.publish([Film(1, "a"), Film(1, "b")])
            eventually(lambda: status_of(get("status")[1]) == "producer failing")
            site.meddle = lambda _: not thaw.wait()
            code, page = get("record?type=Film&key=1")
            named = get("?v=latest")[0]
            thaw.set()
    assert (code, status_of(page), named) == (200, "unreachable", 503)


class Last:
    def __init__(self, value=0.0):
        self.value = value

    def add(self, value):
        self.value = value

    def merge(self, other):
        self.value = other.value

    def result(self):
        return self.value

    def to_bytes(self):
        return str(self.value).encode()

    @classmethod
    def from_bytes(cls, data):
        return cls(float(data))


def test_a_chart_merges_any_range_and_falls_back_on_exact_groups(tmp_path):
    rollup = Rollup(
        "R",
        by=["n"],
        time="time",
        every=["1m", "1d"],
        timezone="Europe/Paris",
        measures={"calls": "count()", "own": "mine(n)"},
        functions={"mine": Last},
        publish_sketches=True,
    )
    start = datetime(2024, 3, 30, tzinfo=UTC)  # The clocks go forward on the next day.
    with Pipeline([rollup], database=tmp_path / "db", publish=tmp_path / "store") as pipeline:
        pipeline.add_all({"n": it % 2, "time": start + timedelta(minutes=it)} for it in range(3000))
    get = mounted(tmp_path / "store")
    for query, text in [
        ("R_1m&by=&start=2024-03-30T00:00:30&end=2024-03-30T00:09:10", "(10 overall)"),
        ("R_1m&by=&range=all", "by 5m"),
        ("R_1m&by=&range=all&every=1d", "(3,000 overall)"),
        ("R_1m&by=&range=1h", "No group has a value"),
        ("R_1m&by=&every=1d&start=2024-04-01T20:00", "(240 overall)"),
        ("R_1m&by=&only.n=1", "(60 overall)"),
        ("R_1d&by=&start=2024-03-31T12:00&end=2024-03-31T13:00", "(1,380 overall)"),
        ("R_1d&by=&measure=own", "cannot be merged: measures: own needs the class of mine()"),
    ]:
        status, page = get(f"chart?type={query}")
        assert status == 200 and text in page, query
