"""`corrie collect` as a process of its own, over the sources of a config."""

import json
import os
import re
import signal
import sqlite3
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

CORRIE = Path(sys.executable).with_name("corrie")
PATIENCE_SECONDS = 60


def until(is_done, what="it", seconds=PATIENCE_SECONDS):
    """The first true value that `is_done` gives."""
    deadline = time.monotonic() + seconds
    while not (found := is_done()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


class Collector:
    """Runs in `folder`, where the config's relative paths start. It can be started again.

    `start` waits for `listeners` lines that say "listening on", and keeps their URLs in `urls`.
    """

    def __init__(self, folder, config, *, name="collector", listeners=1, environ=None):
        self.folder, self._listeners, self._environ = Path(folder), listeners, environ or {}
        self._config, self._log = self.folder / f"{name}.toml", self.folder / f"{name}.log"
        self._config.write_text(config)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.kill()

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [CORRIE, "collect", self._config.name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=os.environ | self._environ,
            )
        try:
            self.urls = self.wait_for(r"listening on (\S+)\n", self._listeners)
        except BaseException:
            self.kill()
            raise
        return self

    @property
    def url(self):
        (only,) = self.urls
        return only

    def url_of(self, source, scheme=""):
        return self.wait_for(rf"{source}: listening on ({scheme}\S+)\n")[0]

    @property
    def log(self):
        """Since it was last started."""
        return self._log.read_text(errors="replace")

    def wait_for(self, pattern, count=1):
        """What `re.findall` gives, once the log has so many matches."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            has_ended = self.process.poll() is not None
            if len(found := re.findall(pattern, self.log)) >= count:
                return found
            assert not has_ended and time.monotonic() < deadline, f"no {pattern!r} in:\n{self.log}"
            time.sleep(0.02)

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self):
        return self.process.wait(PATIENCE_SECONDS)

    def stop(self):
        """Asks it to stop, and gives its exit status."""
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def query(self, sql, database="rollups.db"):
        with closing(sqlite3.connect(self.folder / database, timeout=30)) as connection:
            return connection.execute(sql).fetchall()


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: object

    @property
    def json(self):
        return json.loads(self.body)


def ask(url, body=None, headers=None, ca_file=None):
    """A POST if there is a body, and otherwise a GET."""
    handlers = [urllib.request.ProxyHandler({})]
    if ca_file is not None:
        context = ssl.create_default_context(cafile=ca_file)
        handlers.append(urllib.request.HTTPSHandler(context=context))
    request = urllib.request.Request(url, body, headers or {})
    try:
        response = urllib.request.build_opener(*handlers).open(request, timeout=PATIENCE_SECONDS)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Answer(response.status, response.read(), response.headers)


def certificate(folder, name="tls"):
    """The files of a certificate for loopback, which is its own authority, and of its key."""
    cert, key = Path(folder, f"{name}.crt"), Path(folder, f"{name}.key")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    files = ["-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return cert, key
