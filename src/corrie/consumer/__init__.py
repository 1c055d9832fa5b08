"""Following a store: the `Consumer`, and what it tells of itself."""

from importlib import import_module
from typing import TYPE_CHECKING

from corrie.consumer.consumer import Consumer
from corrie.consumer.indexes import ByPrefix, ByRange
from corrie.consumer.refresh.health import Status
from corrie.consumer.refresh.subscribers import Subscription
from corrie.errors import WaitTimeout

__all__ = ["ByPrefix", "ByRange", "Consumer", "Status", "Subscription", "WaitTimeout", "events"]

# A consumer without listeners need not wait for the events' classes.
if TYPE_CHECKING:
    from corrie.consumer import events
else:

    def __getattr__(name):
        if name != "events":
            raise AttributeError(f"module 'corrie.consumer' has no attribute {name!r}")
        return import_module("corrie.consumer.events")
