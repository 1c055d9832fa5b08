"""Java's blobs have no checksum, so only the checks of a load find a reference that dangles."""

import re
from dataclasses import dataclass
from io import BytesIO

import pytest

import corrie
from corrie import blobs


@dataclass(frozen=True)
class Part:
    number: int


@corrie.record(key="id")
@dataclass
class Kit:
    id: int
    is_sold: bool
    main: Part | None
    spares: list[Part]


def snapshot_without_checksum(*, has_holes):
    kits = [Kit(i, i == 1, Part(i) if i else None, [Part(i), Part(4)]) for i in range(5)]
    writer, stream = blobs.Writer(Kit), BytesIO()
    writer.write(kits)
    writer.write(kits[:2] + kits[3:] if has_holes else kits, snapshot=stream)
    return stream.getvalue()[:-16].replace(b"corrie.checksum", b"corrie.no_check")


@pytest.mark.parametrize("has_holes", [False, True])
def test_a_flipped_bit_is_refused_by_the_load_or_leaves_every_record_readable(has_holes):
    sound, refusals = snapshot_without_checksum(has_holes=has_holes), set()
    for at in range(sound.rindex(b"\x00\x03Kit"), len(sound)):
        for bit in (0, 2, 5, 7):
            damaged = bytearray(sound)
            damaged[at] ^= 1 << bit
            try:
                state = blobs.read_snapshot(BytesIO(damaged))
            except corrie.CorrieError as error:
                refusals.update(re.findall("refers in main|holds Part|bits in is_sold", str(error)))
            else:
                corrie.to_json(state["Kit"].records())
    assert refusals == {"refers in main", "holds Part", "bits in is_sold"}
