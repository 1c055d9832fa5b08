from corrie.stream.core.accumulator import Accumulator

ARGUMENT_PER_PERCENT: int

class Percentiles(Accumulator): ...
