"""A version that is staged but not committed.

Its state comes from reading the staged bytes back with the code that consumers run, so what the
validators judge, and what the producer goes on from, is what consumers will get.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from corrie.engine.blobs.header import Header
from corrie.engine.state import State
from corrie.engine.write.blob_writing import (
    check_snapshot,
    write_delta,
    write_header,
    write_reverse_delta,
    write_snapshot,
)
from corrie.engine.write.change import Change
from corrie.engine.write.write_state import WriteState
from corrie.producer.headers import reverse_header
from corrie.producer.settings import Parts
from corrie.producer.spool import BlobSpool
from corrie.store.format import names
from corrie.store.format.lineage import LINEAGE_TAG, Lineage, Step


@dataclass
class StagedVersion:
    spool: BlobSpool
    version: int
    header: Header
    change: Change
    write_state: WriteState
    parts: Parts
    step: Step | None = None
    snapshot_bytes: int | None = None

    def write_first(self) -> State:
        blob = names.snapshot(self.version)
        self.snapshot_bytes = self.spool.write(
            blob,
            self.parts,
            lambda out: write_snapshot(out, self.header, self.change, self.write_state.shards),
        )
        return State.load(self.spool.read(blob), self.version)

    def write_deltas(self, prior: State, prior_parts: Parts) -> State:
        forward = names.delta(prior.version, self.version)
        backward = names.reverse_delta(self.version, prior.version)
        back_header = reverse_header(self.header, prior)
        self.step = Step(
            prior.version,
            self.spool.write(
                forward, self.parts, lambda out: write_delta(out, self.header, self.change)
            ),
            self.spool.write(
                backward,
                prior_parts,
                lambda out: write_reverse_delta(out, back_header, self.change),
            ),
        )
        assert self.write_state.state is not None
        return self.write_state.state.apply(self.spool.read(forward), self.version)

    def write_snapshot(self, state: State) -> None:
        self.snapshot_bytes = stage_snapshot(
            self.spool, self.header, state, self.write_state.shards, self.parts
        )

    def write_header(self, lineage: Lineage) -> None:
        header = replace(self.header, tags={**self.header.tags, LINEAGE_TAG: lineage.encode()})
        self.spool.write(names.header(self.version), {}, lambda out: write_header(out, header))

    def check(self, state: State) -> None:
        """The integrity check, which costs as much as the change unless there is a snapshot."""
        if self.step is None:
            self.change.check(state, None)
            return
        self.change.check(
            state, self.spool.read(names.reverse_delta(self.version, self.step.parent))
        )
        if self.snapshot_bytes is not None:
            check_snapshot(self.spool.read(names.snapshot(self.version)), state)


def stage_snapshot(
    spool: BlobSpool, header: Header, state: State, shards: Mapping[str, int], parts: Parts
) -> int:
    blob = names.snapshot(state.version)
    return spool.write(blob, parts, lambda out: write_snapshot(out, header, state, shards))
