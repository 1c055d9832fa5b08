"""The tag in `header-V` that says how to reach V, so that consumers need no listing.

Only `header-V` carries the tag, because it holds the size of V's own delta and would make every
small delta larger. A Java producer may copy tags into a later version, so the tag names its own
version and state tag, and is ignored in any other header. To go further back than `steps`, read the
header of the last step's parent.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from corrie.engine.blobs.header import Header
from corrie.store.format import documents

LINEAGE_TAG = "corrie.lineage"
MAX_STEPS = 64


class Step(NamedTuple):
    """The link between a version and its parent. Sizes include the optional parts."""

    parent: int
    delta_bytes: int
    reverse_bytes: int


@dataclass(frozen=True)
class Lineage:
    version: int
    state_tag: int
    steps: tuple[Step, ...]
    """Newest first: `steps[0].parent` is this version's parent, `steps[1].parent` that one's."""
    snapshot: int
    """The newest version, up to this one, whose snapshot was finished. Retention keeps it."""
    snapshot_bytes: int
    backlog_deltas: int
    """How many deltas lead from `snapshot` to this version."""
    backlog_bytes: int
    schemas_since: int
    """No delta crosses into this version from before it; `snapshot` is never older."""
    next_snapshot: int | None = None
    """A newer version whose snapshot was begun. It is worth trying, but may never appear."""
    changes: Mapping[str, tuple[int, int]] = field(default_factory=dict, hash=False)
    """Records added and removed since the parent, by root type. A modified one counts as both."""

    def encode(self) -> str:
        return documents.encode(vars(self))


def lineage_of(header: Header, version: int) -> Lineage | None:
    """The lineage in `header-<version>`, or `None` if it has none of its own."""
    try:
        fields = documents.decode(header.tags.get(LINEAGE_TAG, ""))
        lineage = Lineage(
            version=documents.required(fields, "version", int),
            state_tag=documents.required(fields, "state_tag", int),
            steps=tuple(Step(*map(int, step)) for step in fields["steps"]),
            snapshot=documents.required(fields, "snapshot", int),
            snapshot_bytes=documents.required(fields, "snapshot_bytes", int),
            backlog_deltas=documents.required(fields, "backlog_deltas", int),
            backlog_bytes=documents.required(fields, "backlog_bytes", int),
            schemas_since=documents.required(fields, "schemas_since", int),
            next_snapshot=documents.optional(fields, "next_snapshot", int),
            changes={
                name: (int(added), int(removed))
                for name, (added, removed) in documents.required(fields, "changes", dict).items()
            },
        )
    except (ValueError, TypeError, KeyError, OverflowError):
        return None
    if (lineage.version, lineage.state_tag) != (version, header.destination_tag):
        return None
    # Versions must fall at each step, or a walk from header to header might never end.
    versions = [version, *(step.parent for step in lineage.steps)]
    if versions != sorted(set(versions), reverse=True) or lineage.snapshot > version:
        return None
    return lineage
