from collections.abc import Callable, Iterator
from typing import Any, Self, final

from corrie.engine.base.memory import Buffer
from corrie.engine.indexes.keys import KeyCodec
from corrie.engine.storage.dataset import Dataset
from corrie.engine.views.readers import Reader, View

@final
class MembersReader(Reader):
    def complete(
        self,
        view_class: type[Members],
        keys: Reader,
        values: Reader | None = None,
        hash_key: KeyCodec | None = None,
    ) -> None: ...

class Members(View):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...

class ListMembers(Members):
    def __getitem__(self, index: Any, /) -> Any: ...

class HashedMembers(Members):
    def __contains__(self, key: object, /) -> bool: ...

class MapMembers(HashedMembers):
    def __getitem__(self, key: Any, /) -> Any: ...
    def _pairs(self) -> Iterator[tuple[Any, Any]]: ...

class SelectedRecords:
    _data: Dataset
    _reader: Reader
    def __new__(
        cls,
        data: Dataset,
        reader: Reader,
        found: Buffer | None,
        search: Callable[[int | None], Buffer] | None = None,
    ) -> Self: ...
    @property
    def ordinals(self) -> Buffer: ...
    def __bool__(self) -> bool: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...
    def _in_steps(self, limits: tuple[int | None, ...]) -> Iterator[Any]: ...
