"""Tells whether a protobuf message is *plain*, so that it can be read without further checks.

In a plain message each field is whole and has its declared wire type, and only a repeated field
comes twice. Encoders write no other kind, but protobuf's parser also merges and skips.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t

from corrie.engine.base.memory cimport Buffer

from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto


cdef enum:
    NUMBERS = 32  # A message's fields must have lower numbers.
    MOST_DEPTH = 32


cdef struct Rule:
    bint is_declared
    uint8_t wire_type
    uint8_t kind  # Of the message that the field holds, or else 0.
    uint32_t once  # A bit that only one field of the message may set. 0 if it is repeated.


WIRE_TYPES = {
    **dict.fromkeys(("TYPE_BYTES", "TYPE_MESSAGE", "TYPE_STRING"), SIZED),
    **dict.fromkeys(("TYPE_DOUBLE", "TYPE_FIXED64", "TYPE_SFIXED64"), FIXED64),
    **dict.fromkeys(("TYPE_FLOAT", "TYPE_FIXED32", "TYPE_SFIXED32"), FIXED32),
}


@cython.final
cdef class Shape:
    """The rules for a type of message, which is kind 0, and for those that it holds."""

    def __init__(self, descriptor):
        cdef Rule* rule
        kinds = [descriptor]
        for kind in kinds:
            kinds += {it.message_type for it in kind.fields}.difference([None], kinds)
        self.rules = Buffer(len(kinds) * NUMBERS * sizeof(Rule))
        for i, kind in enumerate(kinds):
            declared = DescriptorProto()
            kind.CopyToProto(declared)
            for field, described in zip(declared.field, kind.fields):
                assert field.number < NUMBERS
                rule = <Rule*>self.rules.data + <size_t>(i * NUMBERS + field.number)
                rule.is_declared = True
                rule.wire_type = WIRE_TYPES.get(FieldDescriptorProto.Type.Name(field.type), VARINT)
                rule.kind = kinds.index(described.message_type or descriptor)
                if field.label != field.LABEL_REPEATED:
                    choice = described.containing_oneof
                    rule.once = 1 << (choice.fields[0] if choice else field).number

    cdef bint is_plain(self, Bytes message, size_t kind, int depth) noexcept nogil:
        cdef Rule* rules = <Rule*>self.rules.data + kind * NUMBERS
        cdef Rule* rule
        cdef Field field
        cdef uint32_t seen = 0
        while message.at < message.end:
            if not take_field(&message, &field) or field.number == 0:
                return False
            if field.number >= NUMBERS or not rules[field.number].is_declared:
                continue
            rule = rules + field.number
            if rule.wire_type != field.wire_type or seen & rule.once or depth == MOST_DEPTH:
                return False
            if rule.kind and not self.is_plain(field.content, rule.kind, depth + 1):
                return False
            seen |= rule.once
        return True
