"""The errors that all packages share. A message names the thing, the cause and the way out."""


class CorrieError(Exception):
    """The base of all of corrie's errors."""


class UsageError(CorrieError, ValueError):
    """A call has a wrong argument, or comes at the wrong time."""


class SchemaError(CorrieError):
    """A class, schema or path cannot be stored, or does not fit the stored data."""


class DataError(CorrieError):
    """A record cannot be published as it is."""


class DuplicateKeyError(DataError):
    """The input has two different records with one key."""


class UnknownColumnError(DataError):
    """The input has a column that is not a field of its class."""


class NewColumnsError(SchemaError):
    """The input has all of the stored type's fields, and other columns besides."""


class SourceError(DataError):
    """A file or a query cannot be read. The message already names it."""


class BlobError(CorrieError):
    """A blob is damaged, or does not belong where it was found."""


class StoreError(CorrieError):
    """The store failed, or lacks something that it should hold."""


class WaitTimeout(CorrieError, TimeoutError):
    """A version, or a flush, did not come in time."""


class NotFoundError(CorrieError, KeyError):
    """A table has no such key, or a state no such type."""

    def __str__(self) -> str:
        # KeyError would print the message in quotes.
        return Exception.__str__(self)


class FieldError(CorrieError, AttributeError):
    """A record has no such field, or was assigned to."""


class PositionError(CorrieError, IndexError):
    """A list has no such position."""
