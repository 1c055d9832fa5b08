"""A segment: immutable rows of one type, as a base or as a layer over one."""

cimport cython
from libc.stdint cimport uint32_t

from corrie.engine.base.bits cimport bit_length
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, count32
from corrie.engine.base.slots cimport SlotTable, scatter
from corrie.engine.storage.block cimport Block, Packed


@cython.final
cdef class Segment:
    @staticmethod
    def base(blocks, uint32_t row_count, Buffer populated):
        """Ordinal `o` is in block `o % len(blocks)`. `populated` is None if there is no hole."""
        cdef Segment base = over(blocks, row_count)
        base.populated = populated
        if populated is not None:
            base.span.populated = populated.data
        return base

    @staticmethod
    def layer(Block block, Buffer ordinals, Buffer removed, SlotTable rows=None):
        """`ordinals` are those of the block's rows. `rows` is built from them unless given."""
        cdef Segment layer = over([block], count32(ordinals))
        layer.ordinals, layer.removed = ordinals, removed
        layer.rows = index_rows(ordinals, removed) if rows is None else rows
        layer.span.ordinals, layer.span.rows = as32(ordinals), &layer.rows.slots
        return layer

    @property
    def row_count(self):
        return self.span.row_count

    @property
    def weight(self):
        """The ordinals that it names, which is what merging it costs."""
        return self.span.row_count + (0 if self.removed is None else count32(self.removed))

    @property
    def limit(self):
        """One more than the largest ordinal that it has a row for."""
        if self.ordinals is None:
            return self.span.row_count
        cdef uint32_t row, end = 0
        for row in range(self.span.row_count):
            end = max(end, self.span.ordinals[row] + 1)
        return end

    @property
    def size_bytes(self):
        extras = [self.populated, self.ordinals, self.removed, self.rows and self.rows.entries]
        return sum([block.size_bytes for block in self.blocks]) + sum(
            [extra.size for extra in extras if extra is not None]
        )

    def seen_as(self, type):
        """The same rows under another schema; see `Block.seen_as`."""
        blocks = tuple([block.seen_as(type) for block in self.blocks])
        if blocks == self.blocks:
            return self
        if self.ordinals is None:
            return Segment.base(blocks, self.span.row_count, self.populated)
        return Segment.layer(blocks[0], self.ordinals, self.removed, self.rows)


cdef Segment over(blocks, uint32_t row_count):
    cdef Segment segment = Segment.__new__(Segment)
    segment.blocks = tuple(blocks)
    segment.shards = Buffer(len(blocks) * sizeof(void*))
    segment.span.shards = <const Packed**>segment.shards.data
    for i, block in enumerate(segment.blocks):
        segment.span.shards[i] = &(<Block?>block).packed
    segment.span.shard_mask = len(blocks) - 1
    segment.span.shard_shift = bit_length(segment.span.shard_mask)
    segment.span.row_count = segment.span.tail_row = row_count
    return segment


cdef SlotTable index_rows(Buffer ordinals, Buffer removed):
    cdef SlotTable rows = SlotTable(count32(ordinals) + count32(removed))
    cdef size_t i
    release_gil_if_long(count32(ordinals) + count32(removed))
    with nogil:
        for i in range(count32(ordinals)):
            rows.add(scatter(as32(ordinals)[i]), i)
        for i in range(count32(removed)):
            rows.add(scatter(as32(removed)[i]), REMOVED)
    return rows
