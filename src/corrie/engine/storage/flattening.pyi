from collections.abc import Sequence

from corrie.engine.storage.layout import TypeLayout
from corrie.engine.storage.segment import Segment
from corrie.engine.storage.stack import TypeStack

def flat_base(type: TypeLayout, segments: Sequence[Segment]) -> Segment: ...
def flat_layer(below: TypeStack, layers: Sequence[Segment]) -> Segment: ...
