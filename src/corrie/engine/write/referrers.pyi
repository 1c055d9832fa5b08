from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset

def holders_of(data: Dataset, holder_type: str, held_type: str, held: Buffer) -> Buffer: ...
