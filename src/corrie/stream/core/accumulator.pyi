class Accumulator:
    offset: int
    value_node: int
    companion_node: int
    @property
    def size(self) -> int: ...
