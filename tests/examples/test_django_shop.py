"""The Django shop as `make shop` runs it: PostgreSQL, the replicator and gunicorn's workers."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urlencode

import pytest

ROOT = Path(__file__).parents[2]
SAVES = 40


class Browser:
    def __init__(self, port, *, keeps_position=True):
        self._port, self._keeps_position = port, keeps_position
        self._cookies, self.workers = SimpleCookie(), set()

    def request(self, path, form=None):
        """It follows a redirect at once, on a new connection, which any worker may accept."""
        headers = {"Cookie": "; ".join(f"{it.key}={it.value}" for it in self._cookies.values())}
        if form is not None:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            headers["X-CSRFToken"] = self._cookies["csrftoken"].value
        connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
        connection.request("GET" if form is None else "POST", path, urlencode(form or {}), headers)
        with connection.getresponse() as response:
            page = response.read().decode()
        for cookie in response.headers.get_all("Set-Cookie", ()):
            if self._keeps_position or "corrie" not in cookie:
                self._cookies.load(cookie)
        if response.status == 302:
            return self.request(response.headers["Location"])
        assert response.status == 200, page
        self.workers.add(re.search(r"worker (\d+)", page)[1])
        return page

    def stale_pages(self, saves):
        """Whether the page is stale, after each save by the ORM and each purchase in raw SQL."""
        self.request("/products/1")
        for stock in range(100, 100 + 2 * saves, 2):
            form = {"name": "Ridge tent", "price": "389", "stock": stock}
            yield f"389.00 <em>{stock} in stock" not in self.request("/products/1", form)
            yield f"389.00 <em>{stock - 1} in stock" not in self.request("/products/1/buy", {})


@contextmanager
def shop(folder, *flags):
    # A busy machine must not end a wait.
    (folder / "patient.py").write_text("from shop.settings import *\nCORRIE_WAIT = 60\n")
    paths = os.pathsep.join([str(folder), *filter(None, [os.environ.get("PYTHONPATH")])])
    environ = os.environ | {"DJANGO_SETTINGS_MODULE": "patient", "PYTHONPATH": paths}
    command = [
        sys.executable,
        "-m",
        "examples.django_shop.start",
        "--port=0",
        "--workers=3",
        *flags,
    ]
    with subprocess.Popen(command, cwd=ROOT, env=environ, stdout=subprocess.PIPE, text=True) as it:
        try:
            line = next(line for line in it.stdout if "http" in line)
            yield int(re.search(r":(\d+)/", line)[1])
            started = descendants(it.pid)
        finally:
            it.send_signal(signal.SIGINT)
    assert it.returncode == 0
    assert len(started) > 6 and not [pid for pid in started if Path(f"/proc/{pid}").exists()]


def descendants(parent):
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    found = [parent]
    for pid in found:
        found += [child for child, its_parent in parents.items() if its_parent == pid]
    return found[1:]


@pytest.mark.parametrize("flags", [[], ["--preload"]], ids=["each worker loads", "preload"])
def test_no_page_after_a_save_is_stale(tmp_path, flags):
    with shop(tmp_path, *flags) as port:
        browser = Browser(port)
        assert browser.request("/").count('class="card"') == 12
        assert sum(browser.stale_pages(SAVES)) == 0
        assert len(browser.workers) > 1
        # Without the cookie the middleware does not wait, and the same check fails.
        assert any(Browser(port, keeps_position=False).stale_pages(10 * SAVES))


def test_the_shops_own_tests_pass_on_sqlite(tmp_path):
    sqlite = {"default": {"ENGINE": "django.db.backends.sqlite3"}}
    (tmp_path / "small.py").write_text(f"from shop.settings import *\nDATABASES = {sqlite}\n")
    done = subprocess.run(
        [sys.executable, "manage.py", "test", "--settings=small", f"--pythonpath={tmp_path}"],
        cwd=ROOT / "examples/django_shop",
        env=os.environ | {"SHOP_SECRET_KEY": "dummy"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Ran 2 tests" in done.stderr, done.stderr
