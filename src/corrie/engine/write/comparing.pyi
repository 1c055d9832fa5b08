from corrie.engine.base.memory import Buffer
from corrie.engine.storage.stack import TypeStack

def check_count(found: TypeStack, count: int) -> None: ...
def check_same(
    found: TypeStack, meant: TypeStack, ordinals: Buffer, start: int, stop: int
) -> None: ...
