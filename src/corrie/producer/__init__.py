"""Publishing a dataset: each cycle turns its input into a delta, checks it and commits it."""

from corrie.producer.cycles import Cycle, Update
from corrie.producer.producer import Producer
from corrie.producer.reporting import CycleResult
from corrie.producer.validation import ValidationError

__all__ = ["Cycle", "CycleResult", "Producer", "Update", "ValidationError"]
