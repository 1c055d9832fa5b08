"""`redis://host:6379/0#dataset`: a store, an announcer, or both at once.

    corrie:{DATASET}:file:NAME      a hash: `about`, and the chunks under `0`, `1` and so on
    corrie:{DATASET}:folder:FOLDER  a set of the names in the folder
    corrie:{DATASET}:upload:ID      a blob's chunks until it is whole; expires if abandoned
    corrie:{DATASET}:news           the channel

`about` is "LAYOUT ID SIZE TIME". A small blob is read by one command, and no reader runs a script.
Chunks are small, since Redis serves nobody else while it copies one.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import count, islice
from typing import Any, BinaryIO, cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from corrie.errors import UsageError
from corrie.runtime import env
from corrie.store.backends import listening
from corrie.store.backends.address import Address
from corrie.store.backends.announcer import Callback, Stop
from corrie.store.backends.batching import BatchingStore
from corrie.store.backends.chunks import LAYOUT, ChunkReader, ChunkWriter, require_layout
from corrie.store.backends.leases import take_lease
from corrie.store.errors import VanishedError
from corrie.store.format.announcement import Announcement
from corrie.store.format.names import TOP
from corrie.store.protocols import Entry, Lease, SmallFile, Stream

CHUNK_BYTES = 1 << 20
PAGE_NAMES = 1000

_SEARCH_NAMES = 10_000
_ABANDONED_SECONDS = 3600

_FINISH = """
if redis.call('hlen', KEYS[3]) ~= tonumber(ARGV[3]) then
    return redis.error_reply('the server has lost a part of the upload')
end
redis.call('hset', KEYS[3], 'about', ARGV[2], ARGV[3], ARGV[4])
redis.call('rename', KEYS[3], KEYS[1])
redis.call('persist', KEYS[1])
redis.call('sadd', KEYS[2], ARGV[1])
"""
_MOVE = """
local absent = {}
for i = 0, #ARGV / 2 - 1 do
    local source, source_folder, target, target_folder = unpack(KEYS, 4 * i + 1, 4 * i + 4)
    if redis.call('exists', source) == 0 then
        table.insert(absent, ARGV[2 * i + 1])
    else
        redis.call('rename', source, target)
        redis.call('srem', source_folder, ARGV[2 * i + 1])
        redis.call('sadd', target_folder, ARGV[2 * i + 2])
    end
end
return absent
"""
# At `maxmemory` Redis refuses a script whose first write may take memory, but lets one that has
# deleted go on. So small files can still be replaced, which `clean` and `pin` need.
_SWAP = """
if (redis.call('hget', KEYS[1], 'about') or '') ~= ARGV[2] then return 0 end
redis.call('hdel', KEYS[1], '0')
redis.call('hset', KEYS[1], 'about', ARGV[3], '0', ARGV[4])
redis.call('sadd', KEYS[2], ARGV[1])
return 1
"""
_DELETE = """
redis.call('unlink', KEYS[1])
redis.call('srem', KEYS[2], ARGV[1])
"""


class RedisAnnouncer:
    def __init__(self, url: str) -> None:
        self._address = address = Address(url)
        self.url = address.url
        self._prefix = f"corrie:{{{address.checked_dataset(required=False)}}}:"
        self._client = _client(address)

    def announce(self, announcement: Announcement) -> None:
        self._client.publish(f"{self._prefix}news", announcement.encode())

    def listen(self, callback: Callback) -> Stop:
        return listening.listen(self.url, self._messages, callback)

    def close(self) -> None:
        # A connection that is in use is left alone, since it may be waiting for a server that
        # hangs.
        self._client.connection_pool.disconnect(inuse_connections=False)

    def _messages(self) -> listening.Messages:
        timeout = self._address.timeout_seconds
        with closing(self._client.pubsub()) as subscription:
            subscription.subscribe(f"{self._prefix}news")
            last_received, is_pinged = env.monotonic(), True
            while True:
                message = subscription.get_message(timeout=listening.TICK_SECONDS)
                if message is not None:
                    last_received, is_pinged = env.monotonic(), False
                    yield message["data"] if message["type"] == "message" else None
                    continue
                silent_seconds = env.monotonic() - last_received
                if is_pinged and silent_seconds > 2 * timeout:
                    raise TimeoutError("the server does not answer")
                if not is_pinged:
                    yield None
                    if is_pinged := silent_seconds > timeout:
                        subscription.ping()


class RedisStore(RedisAnnouncer, BatchingStore):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._address.checked_dataset(required=True)

    def open(self, name: str) -> Stream | None:
        about, first = self._client.hmget(self._file(name), "about", "0")
        return None if about is None else ChunkReader(self._chunks(name, about, first))

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        upload = self._new_upload()

        def send(number: int, chunk: bytes) -> None:
            with self._client.pipeline() as both:
                both.hset(upload, number, chunk).expire(upload, _ABANDONED_SECONDS).execute()

        writer = ChunkWriter(CHUNK_BYTES, send)
        try:
            yield cast(BinaryIO, writer)
            about = _about(writer.size_bytes)
            self._run(_FINISH, [*self._keys(name), upload], name, about, writer.sent, writer.last)
        except BaseException:
            if writer.sent:
                with suppress(redis.RedisError):
                    self._client.unlink(upload)
            raise

    def create_all(self, contents: Mapping[str, bytes]) -> None:
        with self._client.pipeline(transaction=False) as batch:
            for name, content in contents.items():
                keys = *self._keys(name), self._new_upload()
                batch.eval(_FINISH, len(keys), *keys, name, _about(len(content)), 0, content)
            for answer in batch.execute(raise_on_error=False):
                if isinstance(answer, Exception):
                    raise answer  # The client's own error would quote the blob.

    def size(self, name: str) -> int | None:
        about = self._client.hget(self._file(name), "about")
        return None if about is None else self._entry(name, about).size_bytes

    def move(self, source: str, target: str) -> bool:
        return not self.move_all({source: target})

    def move_all(self, targets: Mapping[str, str]) -> Sequence[str]:
        names = [name for pair in targets.items() for name in pair]
        keys = [key for name in names for key in self._keys(name)]
        return [name.decode() for name in self._client.eval(_MOVE, len(keys), *keys, *names)]

    def delete(self, name: str) -> None:
        self._run(_DELETE, self._keys(name), name)

    def list(self, folder: str) -> Iterator[Entry]:
        # A scan may give a name twice.
        found = iter(set(self._client.sscan_iter(self._folder(folder), count=PAGE_NAMES)))
        while page := [name.decode() for name in islice(found, PAGE_NAMES)]:
            with self._client.pipeline(transaction=False) as batch:
                for name in page:
                    batch.hget(self._file(name), "about")
                abouts = batch.execute()
            yield from (self._entry(*it) for it in zip(page, abouts, strict=True) if it[1])

    def search(self, starts: Mapping[str, str]) -> Iterator[str]:
        for prefix in starts:
            found = self._client.sscan_iter(self._folder(TOP), f"{prefix}*", _SEARCH_NAMES)
            yield from (name.decode() for name in found)

    def read(self, name: str) -> SmallFile | None:
        about, first = self._client.hmget(self._file(name), "about", "0")
        if about is None:
            return None
        return SmallFile(b"".join(self._chunks(name, about, first)), token=about)

    def swap(self, name: str, data: bytes, expected: SmallFile | None) -> bool:
        before = b"" if expected is None else expected.token
        return self._run(_SWAP, self._keys(name), name, before, _about(len(data)), data)

    def sync(self, folder: str) -> None:
        """What survives a power cut is up to the server's `appendfsync`."""

    def lock(self) -> Lease | None:
        return take_lease(self, seconds=self._address.lease_seconds)

    def _file(self, name: str) -> str:
        return f"{self._prefix}file:{name}"

    def _new_upload(self) -> str:
        return f"{self._prefix}upload:{env.random_bytes(8).hex()}"

    def _folder(self, folder: str) -> str:
        return f"{self._prefix}folder:{folder}"

    def _keys(self, name: str) -> tuple[str, str]:
        return self._file(name), self._folder(name[: name.rfind("/") + 1])

    def _run(self, script: str, keys: Any, *arguments: object) -> bool:
        return bool(self._client.eval(script, len(keys), *keys, *arguments))

    def _entry(self, name: str, about: bytes) -> Entry:
        layout, *rest = about.split()
        require_layout(int(layout), name, self.url)
        return Entry(name, int(rest[1]), float(rest[2]))

    def _chunks(self, name: str, about: bytes, chunk: bytes) -> Iterator[bytes]:
        left_bytes = self._entry(name, about).size_bytes
        for number in count(1):
            yield chunk
            left_bytes -= len(chunk)
            if left_bytes <= 0:
                return
            now, chunk = self._client.hmget(self._file(name), "about", number)
            if now != about:
                raise VanishedError.of(name, self.url)


def _about(size_bytes: int) -> str:
    return f"{LAYOUT} {env.random_bytes(8).hex()} {size_bytes} {env.time():.3f}"


def _client(address: Address) -> Any:
    # The client would take a database that is no number for database 0.
    if address.path and not address.path[1:].isdecimal():
        raise UsageError(
            f"the path of {address.url} must be a database's number; the dataset's name comes "
            "after #, as in redis://host:6379/0#movies"
        )
    address.take("decode_responses")  # An application's own URL often has it, and blobs are bytes.
    return redis.Redis.from_url(
        f"{address.scheme}://{address.hosts}{address.path}?{address.query}",
        username=address.user,
        password=address.password,
        socket_connect_timeout=address.timeout_seconds,
        socket_timeout=address.timeout_seconds,
        # The pool replaces a connection that the server has closed. Any other retry is up to the
        # caller.
        retry=Retry(NoBackoff(), retries=0),
    )
