"""Groups and rows as bytes, for another process that runs the same plan on the same corrie.

Nothing keeps this form, so it may change with any release. The states in it are the stored ones.
"""

from libc.stdint cimport uint8_t, uint64_t

from corrie.engine.base.memory cimport Buffer, as64
from corrie.stream.core.accumulator cimport (
    Accumulator, Reader, read_bytes, read_varint, take_bytes, write_bytes, write_varint,
)
from corrie.stream.core.cells cimport Cell
from corrie.stream.core.groups cimport Groups, Key, Row, key_at, row_at
from corrie.stream.core.rows cimport Rows


def pack(content):
    cdef Buffer out = Buffer()
    if isinstance(content, Groups):
        pack_groups(content, out)
    else:
        pack_rows(content, out)
    return out.data[:out.size] if out.size else b""


def unpack(bytes data, content):
    """Fills `content`, which is empty. Only sizes are checked, so check a digest first."""
    cdef Reader reader = Reader(<const uint8_t*>data, <const uint8_t*>data + len(data), False)
    assert not content.count
    if isinstance(content, Groups):
        unpack_groups(&reader, content)
    else:
        unpack_rows(&reader, content)
    if reader.failed or reader.at != reader.end:
        raise ValueError("the partial results are damaged")


cdef int pack_groups(Groups groups, Buffer out) except -1:
    cdef Buffer form = Buffer()
    cdef Accumulator accumulator
    cdef size_t i
    cdef Row* row
    cdef Key key
    write_varint(out, groups.count)
    write_bytes(out, &groups.newest_micros, 8)
    for i in range(groups.count):
        row, key = row_at(groups, i), key_at(groups, i)
        assert not row.incomplete  # Only a row that has been in a database can be.
        write_bytes(out, &key.bucket, 8)
        write_bytes(out, &key.hash, 4)
        write_varint(out, key.count)
        write_bytes(out, key.words, 8 * key.count)
        write_varint(out, row.events)
        for accumulator in groups.accumulators:
            form.size = 0
            accumulator.write(<uint8_t*>row + accumulator.offset, groups.heap, form)
            write_run(out, form)
    return 0


cdef int unpack_groups(Reader* reader, Groups groups) except -1:
    cdef Buffer words = Buffer()
    cdef Accumulator accumulator
    cdef uint64_t count = read_varint(reader)
    cdef Key key = Key(0, NULL, 0, 0)
    cdef Reader form
    cdef Row* row
    read_bytes(reader, &groups.newest_micros, 8)
    while groups.count < count and not reader.failed:
        read_bytes(reader, &key.bucket, 8)
        read_bytes(reader, &key.hash, 4)
        words.size = 0
        copy_run(take_run(reader, 8), words)
        key.words, key.count = as64(words), words.size // 8
        row = row_at(groups, groups.append(&key))
        row.events = read_varint(reader)
        for accumulator in groups.accumulators:
            form = take_run(reader, 1)
            accumulator.read(<uint8_t*>row + accumulator.offset, groups.heap, &form)
            reader.failed |= form.failed or form.at != form.end
    return 0


cdef int pack_rows(Rows rows, Buffer out) except -1:
    # A cell holds the offset of its text, so both buffers can go as they are.
    write_run(out, rows.cells)
    return write_run(out, rows.texts)


cdef int unpack_rows(Reader* reader, Rows rows) except -1:
    copy_run(take_run(reader, 1), rows.cells)
    copy_run(take_run(reader, 1), rows.texts)
    rows.count = rows.cells.size // (rows.width * sizeof(Cell))
    return 0


cdef inline int write_run(Buffer out, Buffer run) except -1:
    write_varint(out, run.size)
    return write_bytes(out, run.data, run.size)


cdef inline Reader take_run(Reader* reader, size_t unit_bytes) noexcept:
    cdef const uint8_t* start = take_bytes(reader, read_varint(reader) * unit_bytes)
    if start == NULL:
        start = reader.at
    return Reader(start, reader.at, False)


cdef inline int copy_run(Reader run, Buffer into) except -1:
    return write_bytes(into, run.at, run.end - run.at)
