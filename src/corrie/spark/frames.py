"""Streams a DataFrame to the driver, as Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from corrie.errors import DataError, UsageError


def as_arrow(frame: DataFrame) -> pa.RecordBatchReader:
    """The rows as an Arrow stream, for a producer. The driver holds two partitions at a time.

    A DataFrame's own Arrow stream will not do, as it has no type for a timestamp.
    """
    require_frame(frame)
    if frame.isStreaming:
        raise UsageError("a streaming DataFrame has no end; call as_arrow inside foreachBatch")
    schema = _schema_of(frame)

    def serialized(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            # Spark's settings choose the zone of its timestamps, and the width of its offsets.
            yield pa.record_batch({"batch": [batch.cast(schema).serialize().to_pybytes()]})

    def fetched() -> Iterator[pa.RecordBatch]:
        for row in frame.mapInArrow(serialized, "batch binary").toLocalIterator(True):
            yield pa.ipc.read_record_batch(pa.py_buffer(row.batch), schema)

    return pa.RecordBatchReader.from_batches(schema, fetched())


def require_frame(frame: object) -> None:
    if not isinstance(frame, DataFrame):
        kind = type(frame)
        raise UsageError(f"expected a Spark DataFrame, not a {kind.__module__}.{kind.__name__}")


def _schema_of(frame: DataFrame) -> pa.Schema:
    for name in frame.columns:
        if frame.columns.count(name) > 1:
            raise DataError(f"the DataFrame has two columns named {name}; rename one")
    try:
        return to_arrow_schema(frame.schema, timezone="UTC")
    except TypeError as error:
        raise DataError(f"the DataFrame has no Arrow form: {error}; cast that column") from error
