"""The explorer over each kind of remote store, and over a replicated dataset."""

import html
import re
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

import corrie
from corrie.replication import Replicator
from tests.engine.films import FILMS, Film
from tests.services.replicating import current_state, wait_until
from tests.services.servers import PASSWORD, Absent, LogicalPostgres, Minio, new_name
from tests.store.test_http import Site
from tests.tools.test_explorer import crawl, mounted, status_of

SERVER = LogicalPostgres


@pytest.fixture(params=["s3", "postgresql", "http"])
def remote(request, server, tmp_path):
    """Where to publish, where to read, and what serves that."""
    with ExitStack() as stack:
        if request.param == "http":
            site = stack.enter_context(Site(tmp_path))
            yield tmp_path / "store", site.url, site
            return
        try:
            host = stack.enter_context(Minio()) if request.param == "s3" else server
        except Absent as error:
            pytest.skip(str(error))
        url = host.url(new_name())
        yield url, url, host


def test_the_main_pages_follow_a_remote_store_and_tell_of_its_outage(remote):
    target, url, host = remote
    get = mounted(url)
    assert status_of(get("")[1]) == "waiting"
    with corrie.Producer(target, Film) as producer:
        first = producer.publish(FILMS)
        producer.publish([replace(FILMS[0], year=1066), *FILMS[1:]])
        wait_until(lambda: "1066" in get("record?type=Film&key=1")[1])
        pages = crawl(get, 60)
        assert status_of(pages["/data/"]) == "live"
    kinds = {urlsplit(it).path.removeprefix("/data/") for it in pages}
    assert {"", "type", "record", "versions", "diff", "history", "download"} <= kinds
    assert not any(PASSWORD in page for page in pages.values())
    wait_until(lambda: "1 modified" in get("versions")[1])
    corrie.pin(target, first)
    assert "1 version behind" in get("")[1]
    with host.outage():
        code, page = get("type?type=Film")
        assert (code, status_of(page)) == (200, "unreachable")
        assert get("versions")[0] == 503
    wait_until(lambda: status_of(get("")[1]) == "pinned")


def test_a_replicated_dataset_has_its_position_its_lag_and_links(database, tmp_path):
    database.execute("""
        CREATE TABLE brand (id int PRIMARY KEY, name text, code text UNIQUE);
        CREATE TABLE product (id int PRIMARY KEY, maker int REFERENCES brand, seller text);
        INSERT INTO brand VALUES (1, 'Acme', 'a,1'), (2, 'Bolt', 'b');
        INSERT INTO product SELECT n, 1, 'b' FROM generate_series(1, 30) n;
        INSERT INTO product VALUES (31, NULL, 'a,1')""")
    store = tmp_path / "store"

    def follow(page, text):
        [href] = re.findall(rf'href="([^"]+)">{text}', page)
        return get(html.unescape(href))[1]

    with (
        Replicator(database.url, store, ["brand", "product"]),
        corrie.Consumer(store, wait=False) as consumer,
    ):
        current_state(database, consumer)
        get = mounted(store)
        brand = follow(get("record?type=product&key=7")[1], '1 <span class="caption">Acme')
        assert "The maker of 30 of product" in brand
        assert "1\N{EN DASH}30 of 30" in follow(brand, "List all 30")
        assert get("type?type=product")[1].count("record?type=brand&amp;key=1") == 30

        database.execute("ALTER TABLE product ADD FOREIGN KEY (seller) REFERENCES brand (code)")
        current_state(database, consumer)
        sellers = follow(get("record?type=product&key=31")[1], "a,1")
        assert "Acme" in sellers and "Bolt" not in sellers

        assert f"<code>{database.position().partition('-')[0]}-" in get("")[1]
        lag = wait_until(lambda: re.search(r"heartbeat</dt><dd>([0-9.]+) s", get("")[1]))
        assert float(lag[1]) < 15
