# Stretches: neighbouring fields of a row that are copied or compared at once, as a string of bits.
#
# A float has the same bits in every block, null included. So neighbouring floats do too, in any
# block that has its columns in the schema's order, which is all but those of `Block.seen_as`.

from libc.stdint cimport uint8_t, uint64_t, uintptr_t

from corrie.engine.base.memory cimport Buffer
from corrie.engine.base.values cimport DOUBLE, FLOAT
from corrie.engine.storage.block cimport Packed
from corrie.engine.storage.layout cimport OBJECT, Layout


cdef extern from * nogil:
    """
    #include <string.h>
    /* The compiler turns these into SSE2 or NEON, or into plain words where it has neither. */
    typedef uint64_t corrie_pair __attribute__((vector_size(16)));
    /* The 128 bits from `shift` bits into `data` on. It reads 17 bytes. */
    static inline corrie_pair corrie_read_pair(const uint8_t* data, int shift) {
        corrie_pair low, high;
        memcpy(&low, data, 16);
        memcpy(&high, data + 1, 16);
        return low >> shift | high << (8 - shift);
    }
    static inline void corrie_copy_pairs(
        uint8_t* to, const uint8_t* from, int shift, size_t count
    ) {
        for (size_t at = 0; at < 16 * count; at += 16) {
            corrie_pair pair = corrie_read_pair(from + at, shift);
            memcpy(to + at, &pair, 16);
        }
    }
    static inline int corrie_same_pairs(
        const uint8_t* a, int a_shift, const uint8_t* b, int b_shift, size_t count
    ) {
        corrie_pair unlike = {0, 0};
        for (size_t at = 0; at < 16 * count; at += 16)
            unlike |= corrie_read_pair(a + at, a_shift) ^ corrie_read_pair(b + at, b_shift);
        return !(unlike[0] | unlike[1]);
    }
    """
    void copy_pairs "corrie_copy_pairs"(uint8_t* to, const uint8_t* data, int shift, size_t count)
    bint same_pairs "corrie_same_pairs"(
        const uint8_t* a, int a_shift, const uint8_t* b, int b_shift, size_t count
    )


cdef enum:
    KNOWN_BLOCKS = 61


cdef struct Stretch:
    int end        # the field after it
    uint64_t bits  # 0 for a field that is no float, which stands alone


cdef struct Stretches:
    const Layout* layout
    const Packed* known[KNOWN_BLOCKS]  # some of the blocks that were found to be in order
    Stretch* by_field                  # the one that starts there


cdef inline Buffer find_stretches(const Layout* layout):
    # The buffer holds a `Stretches`. No block that it has been asked about may be freed before it.
    cdef Buffer buffer = Buffer(sizeof(Stretches) + layout.value_count * sizeof(Stretch))
    cdef Stretches* found = <Stretches*>buffer.data
    found.layout, found.by_field = layout, <Stretch*>(found + 1)
    cdef Stretch stretch = Stretch(0, 0)
    cdef int field, bits
    for field in range(layout.value_count - 1 if layout.kind == OBJECT else -1, -1, -1):
        bits = float_bits(layout.types[field])
        if bits and stretch.bits:
            stretch.bits += bits
        else:
            stretch = Stretch(field + 1, bits)
        found.by_field[field] = stretch
    return buffer


cdef inline int float_bits(int field_type) noexcept nogil:
    return 32 if field_type == FLOAT else 64 if field_type == DOUBLE else 0


cdef inline bint is_in_order(Stretches* stretches, const Packed* packed) noexcept nogil:
    # Whether the block's rows have these stretches.
    cdef const Packed** known = stretches.known + <uintptr_t>packed % KNOWN_BLOCKS
    if known[0] == packed:
        return True
    cdef int field, bits
    for field in range(packed.column_count):
        bits = float_bits(stretches.layout.types[field])
        if bits and packed.columns[field].mask != ~<uint64_t>0 >> (64 - bits):
            return False
        if stretches.by_field[field].end > field + 1:
            if packed.columns[field + 1].offset_bits != packed.columns[field].offset_bits + bits:
                return False
    known[0] = packed
    return True
