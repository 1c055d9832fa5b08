"""A database's tables as a live dataset; see docs/replication.md."""

from corrie.replication.positions.drivers import position, position_async
from corrie.replication.replicator import Replicator
from corrie.replication.tables import Table

__all__ = ["Replicator", "Table", "position", "position_async"]
