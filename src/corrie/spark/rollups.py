"""Rollups on Spark: executors aggregate events into partials, and the driver's pipeline saves them.

A backfill or a streaming query is a source in the database, whose position is its last batch. The
position moves in the transaction that saves the batch's rows. Executors write nothing, so a task
may run any number of times, and Spark gives the driver the payloads of only one attempt.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, functions

from corrie.errors import DataError, UsageError
from corrie.runtime import env
from corrie.runtime.backoff import Backoff
from corrie.spark.frames import require_frame
from corrie.spark.states import RemoteTable, load_all
from corrie.stream.databases.protocols import Unavailable
from corrie.stream.ingest.remote import RemoteFoldTask, merge_payloads
from corrie.stream.model.partials import Advance, Partials, PartitionEpoch
from corrie.stream.pipeline import Pipeline
from corrie.stream.reporting import Warnings, logger
from corrie.stream.source_port import SourcePort

_QUERY_ID = "sql.streaming.queryId"
"""Spark keeps this id in the checkpoint, so it is the same after a restart."""
_NAME_CHARS = 200
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 1.0


def backfill(frame: DataFrame, pipeline: Pipeline, *, name: str) -> bool:
    """Rolls up all rows in one transaction, and returns once that is durable.

    False, with no job run, if the database has had a backfill of this name.
    """
    require_frame(frame)
    if frame.isStreaming:
        raise UsageError("a streaming DataFrame has no end; use foreachBatch(sink(pipeline))")
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= _NAME_CHARS:
        raise UsageError(f"name= takes 1 to {_NAME_CHARS} printable characters, not {name!r:.60}")
    port, source = _port_of(pipeline), f"spark:backfill:{name}"
    epoch, position = _acquire(port, source)
    if position is not None:
        return False
    # An iterator alone would aggregate one partition at a time, and `collect` would hold every
    # payload in memory. A task's payloads stay together, so that a retry after a lost shuffle
    # cannot mix two attempts.
    payloads = _payloads(frame, port, source).repartition("task").toLocalIterator(True)
    partials = merge_payloads((bytes(row.payload) for row in payloads), port.plan)
    _save(port, partials, PartitionEpoch(Advance(source, None, "done"), epoch))
    return True


def sink(pipeline: Pipeline) -> Callable[[DataFrame, int], None]:
    """A function for `foreachBatch`, which counts each batch of each checkpoint once."""
    port = _port_of(pipeline)

    def roll_up(frame: DataFrame, batch_id: int) -> None:
        require_frame(frame)
        source = f"spark:query:{_query_id(frame)}"
        epoch, position = _acquire(port, source)
        if position is not None and batch_id < int(position):
            raise UsageError(
                f"the database has counted {source} up to batch {position}, and its checkpoint has "
                f"gone back to {batch_id}; restore the newest checkpoint, or start a new one"
            )
        if position == str(batch_id):
            logger.warning(
                "batch %d of %s is counted already, so this call adds nothing; that is right after "
                "a restart, but call the sink only once for each batch",
                batch_id,
                source,
            )
            # A query with state needs every batch read to its end, or it does not commit that.
            frame.write.format("noop").mode("overwrite").save()
            return
        payloads = _payloads(frame, port, source).collect()
        partials = merge_payloads((bytes(row.payload) for row in payloads), port.plan)
        _save(port, partials, PartitionEpoch(Advance(source, position, str(batch_id)), epoch))

    return roll_up


def _port_of(pipeline: object) -> SourcePort:
    if not isinstance(pipeline, Pipeline):
        raise UsageError(f"expected an open Pipeline, not {pipeline!r:.60}")
    return SourcePort(pipeline)


def _query_id(frame: DataFrame) -> str:
    query_id = frame.sparkSession.sparkContext.getLocalProperty(_QUERY_ID)
    if query_id is None:
        raise UsageError(
            "a sink works only in the thread in which foreachBatch calls it; "
            "for a DataFrame that is no stream, use backfill"
        )
    return str(query_id)


def _acquire(port: SourcePort, source: str) -> tuple[int, str | None]:
    warnings, backoff = Warnings(), Backoff(_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS)
    while True:
        port.wait_for_room(None)  # Raises once the pipeline is closed.
        try:
            return port.acquire([source])[source]
        except Unavailable as error:
            warnings.warn(source, f"cannot start on {source} ({error}); trying again")
            env.sleep(backoff.after_failure())


def _save(port: SourcePort, partials: Partials, condition: PartitionEpoch) -> None:
    receipt = port.submit(partials, condition)
    port.save_now(None)
    if not receipt.result():
        raise UsageError(
            f"another job has started on {condition.advance.source} since this one did, so this "
            "one counted nothing; run one at a time"
        )


def _payloads(frame: DataFrame, port: SourcePort, source: str) -> DataFrame:
    """Aggregates on the executors. Only the columns that the rollups use are read."""
    paths, names = port.plan.paths, frame.columns
    wanted = {path[0] for path in paths} | {".".join(map(str, path)) for path in paths}
    chosen = {f"c{i}": name for i, name in enumerate(names) if name in wanted}
    for name in chosen.values():
        if names.count(name) > 1:
            raise DataError(f"the DataFrame has two columns named {name}; rename one")
    # Columns are chosen by position, because Spark reads a dot in a name as a path and ignores
    # case.
    numbered = frame.toDF(*(f"c{i}" for i in range(len(names))))
    events = numbered.select(*chosen or [functions.lit(True)])
    tables = {
        name: RemoteTable.of(table, table.schema.name)
        for name, table in port.plan.lookup_tables.now().items()
    }
    task = RemoteFoldTask.of(port.plan, port.max_bytes, source, partial(load_all, tables))
    payloads = events.mapInArrow(partial(_fold, task, [*chosen.values()]), "payload binary")
    return payloads.withColumn("task", functions.spark_partition_id())


def _fold(
    task: RemoteFoldTask, names: list[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    named = (batch.rename_columns(names) if names else batch for batch in batches)
    for payload in task.payloads(named):
        yield pa.record_batch({"payload": [payload]})
