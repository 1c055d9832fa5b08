"""Server URLs, and that their passwords stay out of sight."""

from pathlib import Path

import pytest

import corrie
from corrie.store import MemoryStore, open_store
from corrie.store.backends.address import Address
from tests.store.remote import assert_keeps_secret


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://:s3cret@host:6379/0#movies", "redis://host:6379/0#movies"),
        ("Redis://u:s3cr@t@[::1]:1?password=s3cret&db=2#m", "redis://[::1]:1?db=2#m"),
        ("postgresql://a:1,b:2/db?sslpassword=s3cret#m", "postgresql://a:1,b:2/db#m"),
        ("postgresql:///db?host=/run&timeout=3#m", "postgresql:///db?host=/run#m"),
        ("https://cdn/lib@1/store/?X-Amz-Signature=s3cret", "https://cdn/lib@1/store"),
        ("s3://b/p?endpoint=http://u:s3cret@h", "s3://b/p?endpoint=http://u:***@h"),
    ],
)
def test_a_url_is_shown_with_what_tells_stores_apart_and_no_more(url, shown):
    assert Address(url).url == shown


def test_the_parts_are_unescaped():
    address = Address("x://a%40b:c%2F+d@host/p%20q/?one=1%262+&timeout=2.5#a/b")
    assert (address.user, address.password, address.prefix) == ("a@b", "c/+d", "p q/")
    assert (address.options, address.timeout_seconds) == ({"one": "1&2+"}, 2.5)


def test_a_url_takes_durations_as_arguments_do():
    address = Address("x://host?timeout=1.5s&lease=2m")
    assert (address.timeout_seconds, address.lease_seconds) == (1.5, 120)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        *((f"http://u:s3cr{sign}et@host/x", "write @ as %40") for sign in "/?#"),
        ("http://u:12/s3cret@host/x", "write @ as %40"),
        ("http://u:s3cret/x", "is not http://user:password@host:port"),
        ("http://u:s3cret@/x", "must name one host"),
        ("http://u:s3cret@host:99999/x", "must name one host"),
        ("http://u:s3cret@host/x#movies", "the path names the store"),
        *((f"http://u:s3cret@host?timeout={it}", "number of seconds") for it in ("0", "nan", "2d")),
        (Path("redis://:s3cret@host#x"), "with both slashes"),
    ],
)
def test_a_mistaken_url_is_refused_without_its_password(url, message, caplog):
    with pytest.raises(corrie.UsageError, match=message) as caught:
        open_store(url)
    assert_keeps_secret(caplog, caught.value)


def test_a_password_in_a_clients_error_is_cut_from_the_whole_chain(caplog):
    class Careless(MemoryStore):
        def read(self, name):
            try:
                raise OSError(f"cannot reach {self.url}")
            except OSError as error:
                raise ValueError("it failed") from error

        def size(self, name):
            raise OSError(f"cannot get /x?sv=1&sig={self.url[9:15]}")

    store = open_store(Careless("mine://u:s3cret@host"))
    for call in (store.read, store.size):
        with pytest.raises(corrie.StoreError, match=r"in mine://u:\*\*\*@host") as caught:
            call("x")
        assert_keeps_secret(caplog, caught.value, store)
