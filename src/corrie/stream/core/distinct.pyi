from typing import final

from corrie.stream.core.accumulator import Accumulator

@final
class Distinct(Accumulator): ...
