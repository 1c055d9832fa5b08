"""Finding the records that meet a query's conditions, a chunk of rows at a time.

A test gives one of SQL's three truth values, which are numbered so that AND is the least of them.
A clause keeps the rows for which all its tests are true, and a negated one those for which any is
false. Tests and filters hold scratch space, so each serves one thread.
"""

cimport cython
from libc.stdint cimport SIZE_MAX, UINT64_MAX, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from corrie.engine.base.bits cimport load_word, prefetch, swap_bytes
from corrie.engine.base.gil cimport release_gil_if_long
from corrie.engine.base.memory cimport Buffer, as32, as64, count32, extend, pointers_to, push64
from corrie.engine.base.sorting cimport first_not_below
from corrie.engine.base.values cimport LONG, NULL_BITS, Value
from corrie.engine.indexes.number_terms cimport rank_of
from corrie.engine.indexes.paths cimport Path, read_key
from corrie.engine.indexes.terms cimport Term, compare_terms
from corrie.engine.indexes.walking cimport Walk
from corrie.engine.queries.operands cimport HAS_TERM, IS_NULL, MAX_FIELDS, Operand
from corrie.engine.storage.block cimport Column, Row, read_column
from corrie.engine.storage.dataset cimport Dataset
from corrie.engine.storage.stack cimport Stack, locate


cpdef enum Truth:
    FALSE = 0
    UNKNOWN = 1
    TRUE = 2

cdef enum:
    CHUNK_ROWS = 256
    NEAR_ROWS = 32_768
    UNSEEN = 0  # In a memo, which otherwise holds a truth value plus one.


cdef struct Chunk:
    int count
    uint32_t[CHUNK_ROWS] ordinals
    Row[CHUNK_ROWS] rows


@cython.final
cdef class Comparison:
    """Whether an operand's term lies in one of some ranges."""

    cdef Operand operand
    cdef list bounds        # Ascending. A term is in a range if an odd number are at or below it.
    cdef Buffer terms       # The same as `Term`s, or for a number, as ranks less one.
    cdef size_t count
    cdef size_t below_all   # How many of a number's bounds are at or below every rank.
    cdef Buffer scratch
    cdef uint8_t if_null
    cdef uint8_t if_nan

    def __init__(self, Operand operand, list bounds, Truth if_null, Truth if_nan):
        self.operand, self.bounds, self.if_null, self.if_nan = operand, bounds, if_null, if_nan
        self.terms, self.scratch = Buffer(), None if operand.is_number else Buffer()
        cdef bytes bound
        cdef uint64_t rank
        for bound in bounds:
            if not operand.is_number:
                (<Term*>extend(self.terms, sizeof(Term)))[0] = Term(bound, len(bound))
            elif bound and (len(bound) > 8 or any(bound)):
                rank = swap_bytes(load_word(bound))
                push64(self.terms, rank if len(bound) > 8 else rank - 1)
            else:
                self.below_all += 1
        self.count = len(bounds) - self.below_all

    cdef uint8_t of_values(self, const Value* values) except 255 nogil:
        if self.operand.is_number:
            return self.of_number(values[0].bits)
        self.scratch.size = 0
        cdef int found = self.operand.append_term(values, self.scratch)
        if found != HAS_TERM:
            return self.if_null if found == IS_NULL else self.if_nan
        cdef Term term = Term(self.scratch.data, self.scratch.size)
        cdef size_t middle, low = 0, high = self.count
        while low < high:
            middle = (low + high) // 2
            if compare_terms((<const Term*>self.terms.data)[middle], term) <= 0:
                low = middle + 1
            else:
                high = middle
        return TRUE * (low & 1)

    cdef inline uint8_t of_number(self, uint64_t bits) noexcept nogil:
        if bits == NULL_BITS:
            return self.if_null
        cdef int field_type = self.operand.paths.paths[0].field_type
        cdef uint64_t rank = rank_of(bits, field_type)
        if rank == NULL_BITS and field_type != LONG:
            return self.if_nan
        return TRUE * ((self.below_all + first_not_below(as64(self.terms), self.count, rank)) & 1)


cdef class Test:
    cdef int run(self, const Chunk* chunk, uint8_t* truths) except -1 nogil:
        with gil:
            raise NotImplementedError


@cython.final
cdef class FieldTest(Test):
    """Of a path that leads to one value."""

    cdef Dataset data
    cdef Comparison comparison
    cdef const Path* path
    cdef Buffer memo  # By the ordinal that the path's first field refers to.
    cdef size_t tested_rows

    def __init__(self, Dataset data, Comparison comparison):
        self.data, self.comparison, self.path = data, comparison, comparison.operand.paths.paths

    cdef int run(self, const Chunk* chunk, uint8_t* truths) except -1 nogil:
        cdef int i
        if self.path.length == 1 and self.comparison.operand.is_number:
            return self.run_on_numbers(chunk, truths)
        if self.path.length > 1 and self.has_memo(chunk.count):
            return self.run_with_memo(chunk, truths)
        for i in range(chunk.count):
            truths[i] = self.of_row(chunk.rows[i])
        return 0

    cdef inline uint8_t of_row(self, Row row) except 255 nogil:
        cdef Value[MAX_FIELDS] values
        read_key(self.data.stacks, row, self.comparison.operand.paths, values)
        return self.comparison.of_values(values)

    cdef int run_on_numbers(self, const Chunk* chunk, uint8_t* truths) noexcept nogil:
        cdef int i, position = self.path.steps[0].position, field_type = self.path.field_type
        cdef uint64_t bits, rank
        cdef const Column* column
        cdef size_t count = self.comparison.count
        cdef uint64_t first = as64(self.comparison.terms)[0] if count else UINT64_MAX
        cdef uint64_t second = as64(self.comparison.terms)[1] if count > 1 else UINT64_MAX
        cdef uint8_t parity = self.comparison.below_all & 1, if_null = self.comparison.if_null
        for i in range(chunk.count):
            column = chunk.rows[i].packed.columns + position
            bits = read_column(chunk.rows[i].packed, chunk.rows[i].slot, position)
            rank = rank_of(bits, field_type)
            if bits == column.null_bits:
                truths[i] = if_null
            elif count > 2 or rank == NULL_BITS:
                truths[i] = self.comparison.of_number(bits)
            else:
                truths[i] = TRUE * (parity ^ (first < rank) ^ (second < rank))
        return 0

    cdef bint has_memo(self, int row_count) except -1 nogil:
        """Records share what they refer to. Remembering pays once they are not much fewer."""
        cdef size_t target_count = self.data.stacks[self.path.steps[0].target].base.row_count
        self.tested_rows += row_count
        if self.memo is None and self.tested_rows * 64 > target_count:
            with gil:
                self.memo = Buffer(target_count)
        return self.memo is not None

    cdef int run_with_memo(self, const Chunk* chunk, uint8_t* truths) except -1 nogil:
        cdef int i, position = self.path.steps[0].position
        cdef uint8_t* memo = self.memo.data
        cdef size_t memo_size = self.memo.size
        cdef uint64_t target
        cdef Row row
        for i in range(chunk.count):
            row = chunk.rows[i]
            target = read_column(row.packed, row.slot, position)
            if target >= memo_size or target == row.packed.columns[position].null_bits:
                truths[i] = self.of_row(row)
                continue
            if memo[target] == UNSEEN:
                memo[target] = self.of_row(row) + 1
            truths[i] = memo[target] - 1
        return 0


@cython.final
cdef class MemberTest(Test):
    """Whether some member of a collection meets all the comparisons."""

    cdef Walk walk
    cdef list comparisons
    cdef Buffer borrowed
    cdef int count
    cdef bint is_met

    def __init__(self, Walk walk, list comparisons):
        self.walk, self.comparisons, self.count = walk, comparisons, len(comparisons)
        self.borrowed = pointers_to(comparisons)

    cdef int run(self, const Chunk* chunk, uint8_t* truths) except -1 nogil:
        cdef int i
        for i in range(chunk.count):
            self.is_met = False
            self.walk.run(chunk.rows[i], chunk.ordinals[i], test_member, <void*>self)
            truths[i] = TRUE * self.is_met
        return 0


cdef int test_member(void* test, const Value* values, uint32_t selected) except -1 nogil:
    cdef void** comparisons = <void**>(<MemberTest>test).borrowed.data
    cdef int i
    if (<MemberTest>test).is_met:
        return 0
    for i in range((<MemberTest>test).count):
        if (<Comparison>comparisons[i]).of_values(values) != TRUE:
            return 0
        values += (<Comparison>comparisons[i]).operand.paths.count
    (<MemberTest>test).is_met = True
    return 0


@cython.final
cdef class PythonTest(Test):
    cdef object truth_of

    def __init__(self, truth_of):
        """It takes an ordinal."""
        self.truth_of = truth_of

    cdef int run(self, const Chunk* chunk, uint8_t* truths) except -1 nogil:
        cdef int i
        with gil:
            for i in range(chunk.count):
                truths[i] = self.truth_of(chunk.ordinals[i])
        return 0


cdef struct Clause:
    void** tests
    int count
    bint is_negated


@cython.final
cdef class Filter:
    cdef Dataset data
    cdef const Stack* stack
    cdef object type_name
    cdef list owned
    cdef Buffer clauses

    def __init__(self, Dataset data, type_name, list clauses):
        """Each clause is its tests, and whether it is negated."""
        self.data, self.type_name, self.owned, self.clauses = data, type_name, [clauses], Buffer()
        self.stack = data.stacks + <int>data.layouts.by_name[type_name].number
        cdef Buffer borrowed
        for tests, is_negated in clauses:
            borrowed = pointers_to(tests)
            self.owned.append(borrowed)
            (<Clause*>extend(self.clauses, sizeof(Clause)))[0] = Clause(
                <void**>borrowed.data, len(tests), is_negated
            )

    def run(self, Buffer candidates):
        """Those of the candidates that pass, in order."""
        return self.resume(candidates, 0, None)[0]

    def resume(self, Buffer candidates, size_t at, limit):
        """The same from position `at` until soon after `limit` have passed, and where it stopped.

        With None for the candidates, it takes every ordinal.
        """
        cdef size_t wanted = SIZE_MAX if limit is None else limit
        cdef size_t end = self.ordinal_limit() if candidates is None else count32(candidates)
        cdef const uint32_t* listed = NULL if candidates is None else as32(candidates)
        cdef Buffer found = Buffer()
        cdef Chunk chunk
        cdef size_t stop
        # The first few matches are often near, and then the GIL is kept.
        for stop in (min(end, at + NEAR_ROWS) if limit is not None else at, end):
            if at >= stop or count32(found) >= wanted:
                continue
            release_gil_if_long((stop - at) // 8)
            with nogil:
                while at < stop and count32(found) < wanted:
                    fill(&chunk, self.stack, listed, at, min(at + CHUNK_ROWS, end))
                    at += CHUNK_ROWS
                    self.narrow(&chunk)
                    memcpy(extend(found, 4 * chunk.count), chunk.ordinals, 4 * chunk.count)
        return found, min(at, end)

    cdef size_t ordinal_limit(self):
        return max([segment.limit for segment in self.data.by_name[self.type_name].segments])

    cdef int narrow(self, Chunk* chunk) except -1 nogil:
        cdef uint8_t[CHUNK_ROWS] truths, least
        cdef int i, row
        for clause in (<Clause*>self.clauses.data)[:self.clauses.size // sizeof(Clause)]:
            memset(least, TRUE, chunk.count)
            for i in range(clause.count):
                (<Test>clause.tests[i]).run(chunk, truths)
                if clause.is_negated:
                    for row in range(chunk.count):
                        least[row] = min(least[row], truths[row])
                else:
                    keep(chunk, truths, TRUE)
            if clause.is_negated:
                keep(chunk, least, FALSE)
        return 0


cdef inline void fill(
    Chunk* chunk, const Stack* stack, const uint32_t* listed, size_t start, size_t end
) noexcept nogil:
    cdef int count = 0
    cdef uint32_t ordinal
    cdef size_t at
    cdef Row row
    for at in range(start, end):
        ordinal = at if listed == NULL else listed[at]
        row = locate(stack, ordinal)
        if row.packed != NULL:
            if listed != NULL:
                prefetch(row.packed.rows + (row.slot * row.packed.row_bits >> 3))
            chunk.ordinals[count], chunk.rows[count] = ordinal, row
            count += 1
    chunk.count = count


cdef inline void keep(Chunk* chunk, const uint8_t* truths, uint8_t wanted) noexcept nogil:
    cdef int i, count = 0
    for i in range(chunk.count):
        chunk.ordinals[count], chunk.rows[count] = chunk.ordinals[i], chunk.rows[i]
        count += truths[i] == wanted
    chunk.count = count
