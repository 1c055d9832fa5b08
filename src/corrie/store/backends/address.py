"""A server's URL, taken apart. No message here quotes it, since it may hold a password."""

from __future__ import annotations

import math
import re
from urllib.parse import unquote

from corrie.errors import UsageError
from corrie.runtime.durations import seconds_in
from corrie.runtime.masking import masked
from corrie.store.backends.leases import LEASE_SECONDS

TIMEOUT_SECONDS = 10.0

_URL = re.compile(
    r"(?P<scheme>[^:]+)://(?P<authority>[^/?#]*)"
    r"(?P<rest>(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?)",
    re.DOTALL,
)
_HOST = re.compile(r"(?P<host>\[[^\]]+\]|[^:\[\]]*)(?::(?P<port>[0-9]{1,5}))?")
_DATASET = re.compile(r"[\w./-]{1,200}", re.ASCII)
_SHOWN_OPTIONS = ("account", "db", "dbname", "endpoint", "host", "port", "service", "unix_socket")
"""The options that identify a store. Any other may be a secret, and is never shown."""


class Address:
    def __init__(self, url: str, *, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        parts = _URL.fullmatch(url)
        assert parts is not None
        self.scheme = parts["scheme"].lower()
        credentials, _, hosts = parts["authority"].rpartition("@")
        self.hosts: str = hosts
        # With a bare / or # in it, a password would pass for a port, a path or a name.
        is_split = ":" in parts["authority"] and "@" in parts["rest"]
        if is_split or not all(map(_HOST.fullmatch, self.hosts.split(","))):
            raise UsageError(
                f"this is not {self.scheme}://user:password@host:port/...; in a password or an "
                "option, write @ as %40, / as %2F, ? as %3F and # as %23"
            )
        user, has_password, password = credentials.partition(":")
        self.user = unquote(user) or None
        self.password = unquote(password) if has_password else None
        self.path: str = parts["path"].rstrip("/")
        """Still percent-encoded."""
        self.dataset = unquote(parts["fragment"] or "")
        self._pairs = [pair for pair in (parts["query"] or "").split("&") if pair]
        self.url = self._without_secrets()
        """Names the store, and holds no secret."""
        self.timeout_seconds = self._take_seconds("timeout", timeout_seconds)
        self.lease_seconds = self._take_seconds("lease", LEASE_SECONDS)

    def __repr__(self) -> str:
        return f"Address({self.url!r})"

    @property
    def query(self) -> str:
        """The options that have not been taken, as they were written."""
        return "&".join(self._pairs)

    @property
    def options(self) -> dict[str, str]:
        """The options that have not been taken."""
        pairs = (pair.partition("=") for pair in self._pairs)
        return {unquote(name): unquote(value) for name, _, value in pairs}

    @property
    def prefix(self) -> str:
        """The path as a key prefix: empty, or ending in a slash."""
        return f"{unquote(self.path[1:])}/" if self.path else ""

    def host_and_port(self, default_port: int) -> tuple[str, int]:
        match = _HOST.fullmatch(self.hosts)
        if match is None or not match["host"] or int(match["port"] or 0) > 65535:
            raise UsageError(f"{self.url} must name one host, as in {self.scheme}://localhost")
        return match["host"].strip("[]"), int(match["port"] or default_port)

    def take(self, option: str) -> str | None:
        value = self.options.get(option)
        self._pairs = [pair for pair in self._pairs if unquote(pair.partition("=")[0]) != option]
        return value

    def take_flag(self, option: str) -> bool:
        value = self.take(option)
        if value not in (None, "true", "false"):
            raise UsageError(f"{option}= in {self.url} is true or false")
        return value == "true"

    def require_bucket(self, noun: str, *options: str) -> None:
        """For stores whose URL is a bucket and a prefix, and whose options are all known."""
        if not self.hosts or ":" in self.hosts or self.dataset:
            raise UsageError(
                f"{self.url} is not {self.scheme}://{noun}/prefix; a server of your own is "
                "named by ?endpoint=http://host:port"
            )
        if unknown := self.options.keys() - set(options):
            known = ", ".join(sorted([*options, "lease", "timeout"]))
            raise UsageError(f"{self.url} has no option {min(unknown)!r}; there is {known}")

    def checked_dataset(self, *, required: bool) -> str:
        if (required or self.dataset) and not _DATASET.fullmatch(self.dataset):
            raise UsageError(
                f"{self.url} must end in the dataset's name, such as #movies, "
                "of letters, digits and . _ - /"
            )
        return self.dataset

    def _take_seconds(self, option: str, default: float) -> float:
        text = self.take(option)
        try:
            seconds = default if text is None else float(text)
        except ValueError:
            seconds = seconds_in(text) or math.nan
        if not 0 < seconds <= 86_400:
            raise UsageError(
                f"{option}= in {self.url} is a number of seconds or a duration such as 2m, "
                "up to a day"
            )
        return seconds

    def _without_secrets(self) -> str:
        options = self.options
        query = "&".join(f"{name}={options[name]}" for name in _SHOWN_OPTIONS if name in options)
        rest = (f"?{masked(query)}" if query else "") + (f"#{self.dataset}" if self.dataset else "")
        return f"{self.scheme}://{self.hosts}{self.path}{rest}"
