from typing import final

from corrie.stream.core.accumulator import Accumulator

ARGUMENT_PER_PERCENT: int

@final
class Percentiles(Accumulator): ...
