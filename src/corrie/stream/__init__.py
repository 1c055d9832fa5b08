"""Rollups: events are merged by key, saved in a database, and published as a dataset."""

from corrie.stream.client import Client
from corrie.stream.database import DatabaseError
from corrie.stream.definitions import Records, Rollup
from corrie.stream.measures import Measure
from corrie.stream.pipeline import Pipeline
from corrie.stream.reporting import PipelineMetrics
from corrie.stream.sender import ClientMetrics

__all__ = [
    "Client",
    "ClientMetrics",
    "DatabaseError",
    "Measure",
    "Pipeline",
    "PipelineMetrics",
    "Records",
    "Rollup",
]
