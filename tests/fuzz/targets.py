"""What the fuzzer feeds: any bytes must give values or a CorrieError, and nothing else.

The first byte picks the parser. A blob's input is a snapshot and then a delta, with the snapshot's
length in front, so that the fuzzer can damage either and have the other fit.
"""

import io
from contextlib import suppress
from pathlib import Path

import corrie
from corrie.engine.blobs.header import BlobKind
from corrie.engine.blobs.reading import read_blob
from corrie.engine.merging import merge_all
from corrie.engine.state import State
from corrie.engine.write.write_state import WriteState, find_roots
from corrie.schema.schemas import ObjectSchema
from corrie.schema.text import format_schemas, parse_schemas

VECTORS = Path(__file__).parent.parent / "compat" / "vectors"
SCHEMA_TEXT, BLOBS = b"s", b"b"
MOST_RECORDS_READ = 20


def seeds():
    for case in sorted(path for path in VECTORS.iterdir() if path.is_dir()):
        yield SCHEMA_TEXT + (case / "schema.txt").read_bytes()
        for delta in sorted(case.glob("store/delta-*")):
            snapshot = delta.with_name(f"snapshot-{delta.name.split('-')[1]}").read_bytes()
            yield BLOBS + len(snapshot).to_bytes(3) + snapshot + delta.read_bytes()


def feed(content):
    with suppress(corrie.CorrieError):
        if content[:1] == SCHEMA_TEXT:
            schemas = parse_schemas(content[1:].decode(errors="replace"))
            assert parse_schemas(format_schemas(schemas)) == schemas
        else:
            cut = 4 + int.from_bytes(content[1:4])
            feed_blobs(content[4:cut], content[cut:])


def feed_blobs(snapshot, delta):
    old = State.load(read_blob(io.BytesIO(snapshot), BlobKind.SNAPSHOT, "snapshot"), 1)
    read(old)
    new = old.apply(read_blob(io.BytesIO(delta), BlobKind.DELTA, "delta"), 2)
    new = merge_all(new)
    read(new)
    for changes in new.diff(old).values():
        repr(list(changes.modified.items())[:MOST_RECORDS_READ])
    WriteState(new.schemas, find_roots(new), new)


def read(state):
    state.verify()
    for name, schema in state.schemas.items():
        if isinstance(schema, ObjectSchema):
            with suppress(corrie.CorrieError):
                table = state[name]
                records = table.records()
                corrie.to_json(records[:MOST_RECORDS_READ])
                len({*records[:MOST_RECORDS_READ], *records[:MOST_RECORDS_READ]})  # hash and ==
                for key, _ in zip(table, range(MOST_RECORDS_READ), strict=False):
                    table.get(key)
