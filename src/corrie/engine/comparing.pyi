from corrie.engine.memory import Buffer
from corrie.engine.stack import TypeStack

def check_same(found: TypeStack, meant: TypeStack, ordinals: Buffer, count: int) -> None: ...
