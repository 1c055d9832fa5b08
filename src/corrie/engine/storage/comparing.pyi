from corrie.engine.base.memory import Buffer
from corrie.engine.storage.stack import TypeStack

def check_same(found: TypeStack, meant: TypeStack, ordinals: Buffer, count: int) -> None: ...
