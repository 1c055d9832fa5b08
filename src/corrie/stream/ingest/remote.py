"""Aggregation in other processes: a `RemoteFoldTask` goes out, and encoded partials come back.

A payload holds the plan's fingerprint, a digest of the rest, a line of JSON, and each part's
content. It is never stored, so both ends must run the same release.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

import xxhash

from corrie.errors import DataError, UsageError
from corrie.stream.ingest.arrow_events import arrow_batches
from corrie.stream.ingest.worker import Worker
from corrie.stream.kernels import codec
from corrie.stream.model.definitions import Records, Rollup, RollupPart
from corrie.stream.model.lookup_tables import Tables
from corrie.stream.model.partials import Partials, Reject
from corrie.stream.model.plan import Plan

_DIGEST_BYTES = 16
_FIGURES = ("events", "rejected", "skipped", "first_skip", "missed")


@dataclass(frozen=True)
class RemoteFoldTask:
    """What another process needs to aggregate as the pipeline would. It can be pickled."""

    definitions: Sequence[Rollup | Records]
    fixed_kinds: Sequence[int]
    max_bytes: int
    """Partials are sent once they reach this size, which they may exceed by one batch."""
    origin: str
    """Where the events came from, as the rejects table shows it."""
    tables: Callable[[], Tables]
    """Gives the tables of the plan's lookups."""

    @classmethod
    def of(
        cls, plan: Plan, max_bytes: int, origin: str, tables: Callable[[], Tables] = dict
    ) -> RemoteFoldTask:
        return cls(plan.definitions, plan.fixed_kinds, max_bytes, origin, tables)

    def payloads(self, batches: Iterable[Any]) -> Iterator[bytes]:
        """Aggregates Arrow batches, and yields the encoded partials."""
        plan = Plan(self.definitions, self.tables)
        plan.adopt(self.fixed_kinds)
        worker = Worker(plan)
        for batch in batches:
            for events in arrow_batches(batch, plan):
                worker.fold(events, self.origin)
                if worker.partials.size_bytes >= self.max_bytes:
                    yield _packed(worker.partials, plan)
                    worker.partials.clear()
        if worker.partials:
            yield _packed(worker.partials, plan)


def merge_payloads(payloads: Iterable[bytes], plan: Plan) -> Partials:
    """Merges the payloads. `plan` adopts the types that they fixed only if all of them agree."""
    whole, arrived = Partials(plan.parts), Partials(plan.parts)
    fingerprint, fixed_kinds = _fingerprint(plan), plan.fixed_kinds
    for payload in payloads:
        fixed_kinds = plan.agreed(fixed_kinds, _unpack(payload, fingerprint, arrived))
        whole.take_over(arrived)
        arrived.clear()
    plan.adopt(fixed_kinds)
    return whole


def _packed(partials: Partials, plan: Plan) -> bytes:
    contents = [codec.pack(content) for content in partials.contents]
    heading = {
        **{name: getattr(partials, name) for name in _FIGURES},
        "rejects": partials.rejects,
        "fixed_kinds": plan.fixed_kinds,
        "sizes": [len(content) for content in contents],
    }
    body = b"".join([json.dumps(heading).encode(), b"\n", *contents])
    return _fingerprint(plan) + xxhash.xxh3_128_digest(body) + body


def _unpack(payload: bytes, fingerprint: bytes, into: Partials) -> list[int]:
    """Fills `into`, and returns the kinds that the sender has fixed."""
    if not payload.startswith(fingerprint):
        raise UsageError(
            "another process folded with other rollups, or another release of corrie; install "
            f"corrie {_release()} everywhere, and leave a pipeline's rollups as they are"
        )
    start = 2 * _DIGEST_BYTES
    if xxhash.xxh3_128_digest(memoryview(payload)[start:]) != payload[_DIGEST_BYTES:start]:
        raise DataError("partial results were damaged on their way here; run the work again")
    end = payload.index(b"\n", start) + 1
    heading = json.loads(payload[start:end])
    for content, size in zip(into.contents, heading["sizes"], strict=True):
        start, end = end, end + size
        codec.unpack(payload[start:end], content)
    for name in _FIGURES:
        setattr(into, name, heading[name])
    into.rejects = [Reject(*reject) for reject in heading["rejects"]]
    return list(heading["fixed_kinds"])


def _fingerprint(plan: Plan) -> bytes:
    parts = [
        (part.identity, part.grain_micros, [spec.text for spec in part.measures.specs])
        if isinstance(part, RollupPart)
        else list(part.columns)
        for part in plan.parts
    ]
    checks = [(check.owner, check.text) for check in plan.checks]
    nodes = [(node.operation, node.value) for node in plan.program.nodes]
    return xxhash.xxh3_128_digest(repr((_release(), parts, checks, nodes)).encode())


@cache
def _release() -> str:
    return metadata.version("corrie")
