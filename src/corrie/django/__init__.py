"""Django models, replicated into every worker's memory. docs/django.md is the manual."""

from corrie.extras import needing

with needing("django", "corrie.django"):
    from corrie.django.middleware import Middleware
    from corrie.django.replica import replica as _replica

table = _replica.table
one_version = _replica.one_version
position = _replica.position
position_async = _replica.position_async
catch_up = _replica.catch_up
catch_up_async = _replica.catch_up_async
consumer = _replica.consumer
replicator = _replica.replicator

__all__ = [
    "Middleware",
    "catch_up",
    "catch_up_async",
    "consumer",
    "one_version",
    "position",
    "position_async",
    "replicator",
    "table",
]
