"""Converts groups to the forms in which they leave the process, and back.

For a database, they become columns of values. A state column holds a version byte, and then for
each accumulator a varint of its id (doubled, plus one if the state is incomplete), a varint of the
size, and the stored form.

For another process that runs the same plan, `pack` makes bytes of groups or rows. Those bytes are
never stored, so their layout may change with any release.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeASCII
from libc.stdint cimport INT64_MIN, int64_t, uint32_t, uint64_t, uint8_t

from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, extend, push64
from corrie.stream.kernels.accumulators cimport (
    Accumulator, Reader, read_bytes, read_varint, take_bytes, write_bytes, write_varint,
)
from corrie.stream.kernels.batches cimport Rows
from corrie.stream.kernels.casts cimport to_time
from corrie.stream.kernels.cells cimport (
    BLOCK_ROWS, BOOL, INT, NONE, TEXT, TIME, TIME_CHARS, Cell, make, publishable, to_cell, to_value,
    write_time,
)
from corrie.stream.kernels.frame cimport Frame, column
from corrie.stream.kernels.groups cimport (
    MOST_ACCUMULATORS, Groups, Key, Row, find_or_append, key_at, most_words, put_part, row_at,
    take_part,
)

cdef enum:
    STATE_VERSION = 1


def bucket_text(int64_t micros):
    cdef uint8_t[TIME_CHARS] text
    return PyUnicode_DecodeASCII(<char*>&text[0], write_time(micros, &text[0], False), NULL)


def buckets_of(Groups groups, Buffer selection):
    cdef list texts = []
    cdef int64_t bucket = INT64_MIN
    cdef size_t i
    text = None
    for i in range(count32(selection)):
        if row_at(groups, as32(selection)[i]).bucket != bucket:
            bucket = row_at(groups, as32(selection)[i]).bucket
            text = bucket_text(bucket)
        texts.append(text)
    return texts


def keys_of(Groups groups, Buffer selection, size_t parts):
    cdef list columns = [[] for _ in range(parts)]
    cdef const uint64_t* words
    cdef size_t i, part
    for i in range(count32(selection)):
        words = key_at(groups, as32(selection)[i]).words
        for part in range(parts):
            (<list>columns[part]).append(to_value(take_part(&words)))
    return columns


def measures_of(Groups groups, Buffer selection, Frame frame, list inputs, list outputs):
    """For each output, its values and the set of their kinds.

    An input is a node, an accumulator and its argument. An output is a node, and the accumulators,
    as bits, that make it null where they are incomplete.
    """
    cdef list columns = [[] for _ in outputs], kinds = [0] * len(outputs), values
    cdef size_t i, node, count, start = 0
    cdef const uint32_t* indexes
    cdef Accumulator accumulator
    cdef int64_t argument
    cdef uint64_t needs
    cdef int found
    cdef Cell cell
    while start < count32(selection):
        count = min(<size_t>BLOCK_ROWS, count32(selection) - start)
        indexes = as32(selection) + start
        for node, accumulator, argument in inputs:
            for i in range(count):
                accumulator.finish(
                    <uint8_t*>row_at(groups, indexes[i]) + accumulator.offset,
                    groups.heap, argument, column(frame, node) + i,
                )
        frame.run(count)
        for position, (node, needs) in enumerate(outputs):
            values, found = columns[position], 0
            for i in range(count):
                cell = publishable(column(frame, node)[i])
                if row_at(groups, indexes[i]).incomplete & needs:
                    cell = make(NONE, 0)
                found |= 1 << cell.kind
                values.append(to_value(cell))
            kinds[position] |= found
        start += count
    return list(zip(columns, kinds))


def listings_of(Groups groups, Buffer selection, Accumulator accumulator, uint64_t needs):
    cdef list found = []
    cdef size_t i
    cdef Row* row
    for i in range(count32(selection)):
        row = row_at(groups, as32(selection)[i])
        if row.incomplete & needs:
            found.append(None)
        else:
            found.append(accumulator.listing(<uint8_t*>row + accumulator.offset, groups.heap))
    return found


@cython.final
cdef class StateColumn:
    cdef size_t count
    cdef uint64_t positions[MOST_ACCUMULATORS]
    cdef uint64_t ids[MOST_ACCUMULATORS]

    def __init__(self, ids):
        """`ids` has the stored id of each accumulator in the column, by its position."""
        for position, stored_id in ids.items():
            self.positions[self.count], self.ids[self.count] = position, stored_id
            self.count += 1

    def values(self, Groups groups, Buffer selection):
        """Returns byte arrays, which sqlite3 binds without looking for an adapter."""
        cdef Buffer out = Buffer(), form = Buffer(), ends = Buffer(8)
        cdef size_t i
        release_gil_if_long(16 * count32(selection) if not groups.heap.objects else 0)
        with nogil:
            for i in range(count32(selection)):
                self.write(groups, row_at(groups, as32(selection)[i]), form, out)
                push64(ends, out.size)
        cdef uint64_t* at = as64(ends)
        return [
            PyByteArray_FromStringAndSize(<char*>out.data + at[i], at[i + 1] - at[i])
            for i in range(count32(selection))
        ]

    cdef int write(self, Groups groups, Row* row, Buffer form, Buffer out) except -1 nogil:
        cdef size_t i
        cdef void* accumulator
        write_varint(out, STATE_VERSION)
        for i in range(self.count):
            accumulator, form.size = groups.pointers[self.positions[i]], 0
            (<Accumulator>accumulator).write(
                <uint8_t*>row + (<Accumulator>accumulator).offset, groups.heap, form
            )
            write_varint(out, 2 * self.ids[i] + (row.incomplete >> self.positions[i] & 1))
            write_varint(out, form.size)
            write_bytes(out, form.data, form.size)
        return 0

    cdef int read(self, Groups groups, Row* row, bytes data) except -1:
        cdef Reader form, reader
        cdef Accumulator accumulator
        cdef uint64_t tag, size, incomplete = 0
        cdef size_t i
        # Each state is incomplete until the column turns out to have all of it.
        for i in range(self.count):
            incomplete |= 1ULL << self.positions[i]
        if not data:
            row.incomplete |= incomplete
            return 0
        reader = Reader(<const uint8_t*>data, <const uint8_t*>data + len(data), False)
        if read_varint(&reader) != STATE_VERSION:
            raise ValueError("a state is damaged, or was written by a newer corrie")
        while reader.at < reader.end:
            tag = read_varint(&reader)
            size = read_varint(&reader)
            form.at = take_bytes(&reader, size)
            form.end, form.failed = reader.at, False
            for i in range(self.count):
                if self.ids[i] == tag // 2 and not reader.failed:
                    accumulator = groups.accumulators[self.positions[i]]
                    accumulator.read(<uint8_t*>row + accumulator.offset, groups.heap, &form)
                    reader.failed |= form.failed or form.at != form.end
                    incomplete ^= (1 - tag % 2) << self.positions[i]
            if reader.failed:
                raise ValueError("a state is damaged")
        row.incomplete |= incomplete
        return 0


def load(Groups groups, rows, bint has_bucket, list booleans, list columns):
    """Merges stored rows into `groups`. Each has its bucket, its key and its state columns.

    A bucket is text or microseconds. `booleans` says which parts of the key are booleans, which
    SQLite returns as integers.
    """
    cdef Buffer words = Buffer()
    cdef size_t i, parts = len(booleans)
    cdef Cell cell, bucket = make(TIME, 0)
    cdef Key key
    cdef Row* row
    cdef tuple values
    for values in rows:
        if has_bucket:
            to_cell(values[0], &cell)
            bucket = to_time(cell, 1000)
        key, words.size = Key(bucket.integer, as64(words), 0, 0), 0
        for i in range(parts):
            to_cell(values[has_bucket + i], &cell)
            if bucket.kind != TIME or cell.kind not in (BOOL, INT, TEXT):
                raise ValueError(f"the key {values[:has_bucket + parts]} is damaged")
            cell.kind = BOOL if booleans[i] and cell.kind == INT else cell.kind
            extend(words, 8 * most_words(cell))
            key.words = as64(words)
            put_part(&key, &cell)
        row = row_at(groups, find_or_append(groups, &key))
        for i in range(<size_t>len(columns)):
            (<StateColumn?>columns[i]).read(groups, row, values[has_bucket + parts + i])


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
        assert not row.incomplete  # Only a row loaded from a database can be incomplete.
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
