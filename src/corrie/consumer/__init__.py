"""Following a store: the `Consumer`, and what it tells of itself."""

from corrie.consumer import events
from corrie.consumer.consumer import Consumer
from corrie.consumer.indexes import ByPrefix, ByRange
from corrie.consumer.refresh.health import Status
from corrie.consumer.refresh.subscribers import Subscription
from corrie.errors import WaitTimeout

__all__ = ["ByPrefix", "ByRange", "Consumer", "Status", "Subscription", "WaitTimeout", "events"]
