"""Spark DataFrames as a producer's input, looked up in a dataset, and rolled up on executors."""

from corrie.extras import needing

with needing("spark", "corrie.spark"):
    import pyspark  # noqa: F401

from corrie.spark.frames import as_arrow
from corrie.spark.lookups import lookup
from corrie.spark.rollups import backfill, sink

__all__ = ["as_arrow", "backfill", "lookup", "sink"]
