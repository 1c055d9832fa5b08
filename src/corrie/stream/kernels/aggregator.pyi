from collections.abc import Sequence
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.stream.kernels.batches import Events, Rows
from corrie.stream.kernels.frame import Frame
from corrie.stream.kernels.groups import Groups

def fix_kinds(fixed_kinds: Buffer, index: int, kinds: int) -> int: ...

class Sink:
    is_unfiltered: bool
    @property
    def outside(self) -> int: ...
    def limit_to(self, time_node: int, start_micros: int, end_micros: int) -> None: ...

@final
class Appender(Sink):
    content: Rows
    def __init__(self, where: int, nodes: Sequence[int]) -> None: ...

@final
class Grouper(Sink):
    content: Groups
    def __init__(
        self,
        where: int,
        key_nodes: Sequence[int],
        time_node: int,
        grain_micros: int,
        weight_node: int | None,
    ) -> None: ...

@final
class EventAggregator:
    def __init__(
        self,
        frame: Frame,
        inputs: Sequence[int | None],
        checks: Sequence[tuple[int, int, int, bool, int]],
        fixed_kinds: Buffer,
        sinks: Sequence[Sink],
        most_rejects: int,
    ) -> None: ...
    @property
    def frame(self) -> Frame: ...
    @property
    def rejected(self) -> int: ...
    @property
    def rejects(self) -> Rows: ...
    @property
    def skipped(self) -> int: ...
    @property
    def first_skip(self) -> Rows: ...
    def fold(self, events: Events) -> None: ...
    def clear_failures(self) -> None: ...
