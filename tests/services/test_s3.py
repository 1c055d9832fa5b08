import json

import pytest
from botocore.exceptions import ClientError

import corrie
from corrie import Consumer, Producer
from corrie.store import open_store
from corrie.store.backends import s3
from corrie.testing.props import Item, get, labels, put, put_item
from tests.services.servers import PASSWORD, Minio, new_name
from tests.services.suites import ServerStore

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

    def test_a_blob_too_large_for_one_copy_is_moved_in_parts(self, store, monkeypatch):
        def refuse(**_):
            error = {
                "Error": {"Code": "InvalidRequest"},
                "ResponseMetadata": {"HTTPStatusCode": 400},
            }
            raise ClientError(error, "CopyObject")

        data = bytes(range(256)) * (self.large_blob_bytes // 256)
        put(store, "corrie/staged/a", data)
        monkeypatch.setattr(store.backend._client, "copy_object", refuse)
        with pytest.raises(corrie.StoreError, match="InvalidRequest"):
            store.move("corrie/staged/a", "snapshot-1")
        monkeypatch.setattr(s3, "MAX_COPY_BYTES", 10 << 20)
        assert store.move("corrie/staged/a", "snapshot-1")
        is_intact = get(store, "snapshot-1") == data
        assert is_intact and store.size("corrie/staged/a") is None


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
