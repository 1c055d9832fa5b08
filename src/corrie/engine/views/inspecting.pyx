"""What tools need to know of a record, which has no names of its own to tell it by."""

from corrie.engine.indexes.keys cimport KeyCodec
from corrie.engine.views.records cimport Record


def key_of(Record record not None):
    """The key by which its table would give this record. Its type must have one."""
    cdef KeyCodec codec = KeyCodec.of(record.data.layouts, record.reader.shape)
    return codec.read(record.data.stacks, record.row)
