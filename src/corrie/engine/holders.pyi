from corrie.engine.dataset import Dataset
from corrie.engine.memory import Buffer

def holders_of(data: Dataset, holder_type: str, held_type: str, held: Buffer) -> Buffer: ...
