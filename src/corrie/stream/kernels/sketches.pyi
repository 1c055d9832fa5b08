from typing import final

from corrie.stream.kernels.accumulators import Accumulator

@final
class Distinct(Accumulator): ...

ARGUMENT_PER_PERCENT: int

@final
class Percentiles(Accumulator): ...
