from collections.abc import Sequence
from typing import final

from corrie.engine.base.memory import Buffer
from corrie.stream.core.frame import Frame
from corrie.stream.core.groups import Groups
from corrie.stream.core.rows import Events, Rows

def settle(settled: Buffer, index: int, kinds: int) -> int: ...

class Sink:
    is_ungated: bool

@final
class Appender(Sink):
    content: Rows
    def __init__(self, gate: int, nodes: Sequence[int]) -> None: ...

@final
class Grouper(Sink):
    content: Groups
    def __init__(
        self, gate: int, key_nodes: Sequence[int], time_node: int, grain_micros: int
    ) -> None: ...

@final
class Folder:
    def __init__(
        self,
        frame: Frame,
        inputs: Sequence[int],
        checks: Sequence[tuple[int, int, int, bool]],
        settled: Buffer,
        sinks: Sequence[Sink],
        most_rejects: int,
    ) -> None: ...
    @property
    def frame(self) -> Frame: ...
    @property
    def rejected(self) -> int: ...
    @property
    def rejects(self) -> Rows: ...
    def fold(self, events: Events) -> None: ...
    def forget_rejects(self) -> None: ...
