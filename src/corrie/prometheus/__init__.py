"""Collectors for Prometheus's client library, in the extra `prometheus`."""

from corrie.extras import needing

with needing("prometheus", "corrie.prometheus"):
    from corrie.prometheus.processes import Collector
    from corrie.prometheus.rollups import RollupCollector

__all__ = ["Collector", "RollupCollector"]
