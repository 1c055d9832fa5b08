"""Rollups: events are merged by key, saved in a database, and published as a dataset."""

from corrie.stream.compiler.measures import Measure
from corrie.stream.databases.protocols import DatabaseError
from corrie.stream.model.definitions import Records, Rollup
from corrie.stream.pipeline import Pipeline
from corrie.stream.querying import query
from corrie.stream.reporting import PipelineMetrics
from corrie.stream.sending.client import Client
from corrie.stream.sending.middleware import ASGIMiddleware, WSGIMiddleware
from corrie.stream.sending.sender import ClientMetrics

__all__ = [
    "ASGIMiddleware",
    "Client",
    "ClientMetrics",
    "DatabaseError",
    "Measure",
    "Pipeline",
    "PipelineMetrics",
    "Records",
    "Rollup",
    "WSGIMiddleware",
    "query",
]
