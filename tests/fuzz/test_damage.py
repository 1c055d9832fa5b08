"""A seeded taste of what `make fuzz` does: blobs without a checksum, damaged at random."""

from random import Random

import pytest

import corrie
from tests.fuzz import targets
from tests.rounds import rounds


@pytest.mark.soak
def test_a_damaged_blob_without_a_checksum_gives_values_or_an_error():
    random = Random(1)
    seeds = [seed for seed in targets.seeds() if seed.startswith(targets.BLOBS)]
    outcomes = set()
    for _ in range(rounds(400, 50_000)):
        content = bytearray(random.choice(seeds))
        # Most of a Java snapshot is the zeros that pad its bitmaps.
        places = [at for at in random.sample(range(4, len(content)), 300) if content[at]]
        for at in places[: random.randint(1, 3)]:
            content[at] ^= 1 << random.randrange(8)
        cut = 4 + int.from_bytes(content[1:4])
        try:
            targets.feed_blobs(content[4:cut], content[cut:])
            outcomes.add("values")
        except corrie.CorrieError:
            outcomes.add("error")
    assert outcomes == {"values", "error"}
