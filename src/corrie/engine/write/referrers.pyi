from corrie.engine.base.memory import Buffer
from corrie.engine.storage.dataset import Dataset

def referrers_of(data: Dataset, referrer_type: str, target_type: str, held: Buffer) -> Buffer: ...
