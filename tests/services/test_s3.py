import json
import re
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random

import pytest
from botocore.exceptions import ClientError

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from corrie.store.backends import s3
from corrie.testing.helpers import Item, get, labels, put, put_item
from tests.services.servers import PASSWORD, Minio, new_name
from tests.services.suites import ServerStore
from tests.store.relay import Relay

SERVER = Minio


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    monkeypatch.setattr(s3, "PAGE_KEYS", 10)


class TestStore(ServerStore):
    large_blob_bytes = 11 << 20
    denial = "SignatureDoesNotMatch"

    def test_an_upload_that_fails_leaves_no_parts_to_pay_for(self, server, store):
        def uploads():
            return len(server.client().list_multipart_uploads(Bucket="bucket").get("Uploads", ()))

        with pytest.raises(ZeroDivisionError), store.create("snapshot-1") as stream:
            stream.write(bytes(self.large_blob_bytes))
            assert uploads() == 1
            raise ZeroDivisionError
        assert uploads() == 0

    def test_whoever_may_list_a_prefix_can_tell_absence_from_denial(self, store, monkeypatch):
        """S3 denies what is missing when the right to list has a condition, and MinIO does not."""

        def deny(**_):
            raise ClientError({"Error": {"Code": "AccessDenied"}}, "GetObject")

        put(store, "snapshot-12", b"")
        monkeypatch.setattr(store.backend._client, "get_object", deny)
        assert (store.open("snapshot-1"), store.read("announced.version")) == (None, None)
        with pytest.raises(corrie.StoreError, match="AccessDenied"):
            store.open("snapshot-12")

    @pytest.mark.parametrize("is_restarted", [False, True])
    def test_no_request_copies_more_than_a_part(self, server, name, is_restarted):
        data = Random(1).randbytes(self.large_blob_bytes)
        with Relay(server.port) as relay:
            url = server.url(name, port=relay.port)
            with open_store(url) as store, open_store(url) as restarted:
                put(store, "corrie/staged/a", data)
                assert (restarted if is_restarted else store).move("corrie/staged/a", "snapshot-1")
                is_intact = get(store, "snapshot-1") == data
                assert is_intact and store.size("corrie/staged/a") is None
        copies = [piece.lower() for piece in relay.sent if b"x-amz-copy-source:" in piece.lower()]
        ranges = [re.search(rb"range: bytes=(\d+)-(\d+)", piece).groups() for piece in copies]
        assert [int(last) + 1 - int(first) for first, last in ranges] == [5 << 20, 5 << 20, 1 << 20]

    def test_a_directory_bucket_gets_no_md5_and_lists_by_folder(self, server, name, monkeypatch):
        """MinIO has no such buckets, but it checks the checksum that they take."""
        monkeypatch.setattr(s3, "DIRECTORY_BUCKETS", ("bucket",))
        with Relay(server.port) as relay:
            url = server.url(name, port=relay.port)
            for item_id in range(2):
                with Producer(url, Item) as producer:
                    put_item(producer, item_id)
            with open_store(url) as store:
                put(store, "corrie/staged/a", bytes(self.large_blob_bytes))
                assert store.move("corrie/staged/a", "large")
                assert store.size("large") == self.large_blob_bytes
            assert len(labels(Consumer(url, follow=False).state)) == 2
        sent = b"".join(relay.sent).lower()
        assert b"content-md5" not in sent and b"x-amz-checksum-crc32" in sent
        assert b"start-after" not in sent
        assert all(prefix.endswith(b"%2f") for prefix in re.findall(rb"prefix=([^& ]*)", sent))


class Throttling(BaseHTTPRequestHandler):
    """Passes requests on to MinIO, but like R2 refuses a write soon after another to its key."""

    protocol_version = "HTTP/1.1"  # Or boto3 waits a second for "100 Continue" before each body.

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key, server, now = self.path.partition("?")[0], self.server, time.monotonic()
        name = key.rpartition("/")[2]
        # The first time, also on a machine that is too slow to write twice in a second.
        is_busy = key in server.busy_until and (
            now < server.busy_until[key] or name not in server.refused
        )
        if self.command == "PUT" and is_busy:
            server.refused.add(name)
            status, headers = 429, {}
            data = b"<Error><Code>TooManyRequests</Code></Error>"
        else:
            with closing(HTTPConnection("127.0.0.1", server.minio_port)) as minio:
                minio.request(self.command, self.path, body, dict(self.headers))
                answer = minio.getresponse()
                status, headers, data = answer.status, dict(answer.headers), answer.read()
            if self.command == "PUT":
                server.busy_until[key] = time.monotonic() + s3.THROTTLED_SECONDS
        headers.pop("Transfer-Encoding", None)
        self.send_response_only(status)
        for header in {"Content-Length": str(len(data)), **headers, "Connection": "close"}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_DELETE = forward


def test_a_server_that_takes_one_write_a_second_to_a_key_fails_nothing(server, caplog):
    with ThreadingHTTPServer(("127.0.0.1", 0), Throttling) as proxy:
        proxy.minio_port, proxy.busy_until, proxy.refused = server.port, {}, set()
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = server.url(new_name(), port=proxy.server_port)
        try:
            with Producer(url, Item, heartbeat=0.5) as producer:
                versions = [put_item(producer, item_id) for item_id in range(3)]
                corrie.pin(url, versions[1])
            assert Consumer(url, follow=False).version == versions[1]
            assert corrie.verify(url).ok
        finally:
            proxy.shutdown()
    assert proxy.refused >= {"lease", "head", "heartbeat"}
    assert caplog.text == ""


def test_the_usual_variables_give_the_keys_and_the_endpoint(server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", PASSWORD)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    with Producer("s3://bucket/a b+c/", Item) as producer:
        assert put_item(producer, 1) == Consumer("s3://bucket/a%20b+c", follow=False).version
    assert corrie.verify("s3://bucket/a b+c").blobs == 2
    found = server.client().head_object(Bucket="bucket", Key="a b+c/announced.version")
    assert found["CacheControl"] == "max-age=1"
    for side in (Producer, Consumer):
        with pytest.raises(corrie.StoreError, match="NoSuchBucket"):
            side("s3://misspelt/a")


def test_a_mistaken_url_is_explained(server):
    with pytest.raises(corrie.UsageError, match="no option 'endpont'; there is anonymous, endp"):
        open_store(server.url("a", "endpont=x"))


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_reader_that_may_not_list_follows_and_a_real_denial_is_one(server, scheme):
    name, client = new_name(), server.client()
    endpoint = f"http://127.0.0.1:{server.port}"
    urls = {"s3": f"s3://bucket/{name}?anonymous=true&endpoint={endpoint}"}
    url = urls.get(scheme, f"{endpoint}/bucket/{name}")

    def allow(pattern):
        rule = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:GetObject"]}
        rule["Resource"] = [f"arn:aws:s3:::bucket/{name}/{pattern}"]
        policy = json.dumps({"Version": "2012-10-17", "Statement": [rule]})
        client.put_bucket_policy(Bucket="bucket", Policy=policy)

    with Producer(server.url(name), Item, snapshot_every=3) as producer:
        put_item(producer, 0)
        with pytest.raises(corrie.StoreError, match="is denied, or nothing is published"):
            Consumer(url)
        # MinIO tells anyone who may get a name that it is missing. S3 denies it, as this does.
        allow("announced.version")
        with pytest.raises(corrie.StoreError, match="access to it is denied"):
            Consumer(url)
        assert open_store(url).open("delta-1-2") is None

        allow("*")
        with Consumer(url, follow=False) as consumer:
            for item_id in range(1, 8):
                put_item(producer, item_id)
            assert len(labels(consumer.refresh())) == 8
            client.delete_bucket_policy(Bucket="bucket")
            with pytest.raises(corrie.StoreError, match="denied"):
                consumer.refresh()
