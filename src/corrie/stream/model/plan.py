"""All parts of a pipeline as one program, so that each field of an event is read once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from corrie.engine.base.memory import Buffer
from corrie.errors import DataError, UsageError
from corrie.stream.compiler.program import Node, Path, Program
from corrie.stream.kernels.aggregator import fix_kinds
from corrie.stream.kernels.intake import MAX_FIELDS
from corrie.stream.kernels.kinds import FLAWS, VALUES, Kinds, in_words
from corrie.stream.model.definitions import Records, Rollup, part_of
from corrie.stream.model.lookup_tables import LookupTables, Tables

_TAKING_TEXT = ("decimal", "float", "int", "whole", "str", "is_null")


class Plan:
    """All threads share one plan, and only its fixed kinds ever change.

    A value that is stored, such as a key, must keep one type. The first event that has the value
    *fixes* its kind, by setting that check's word in `fixed_kinds_buffer`, which was 0.
    """

    def __init__(
        self, definitions: Iterable[Rollup | Records], tables: Callable[[], Tables] = dict
    ) -> None:
        """`tables` gives those that the lookups read, as they are at that moment."""
        self.program = Program()
        given = list(definitions) if isinstance(definitions, Iterable) else [definitions]
        self.definitions = given
        self.parts = [part_of(definition, self.program) for definition in given]
        if not self.parts:
            raise UsageError("a pipeline needs at least one Rollup or Records")
        names = Counter(name.lower() for part in self.parts for name in part.table_names)
        if (commonest := names.most_common(1)[0])[1] > 1:
            raise UsageError(f"two tables would be named {commonest[0]}; rename a rollup")
        self.paths = list(self.program.inputs)
        if len(self.paths) > MAX_FIELDS:
            raise UsageError(f"a pipeline reads at most {MAX_FIELDS} fields; split it in two")
        self.inputs = [(_name_of(path), node) for path, node in self.program.inputs.items()]
        """The name and the node of each field of an event, and then of each that is looked up."""
        for lookup, fields in self.program.lookups.items():
            self.inputs += [(_name_of((lookup.table, *path)), it) for path, it in fields.items()]
        self.lookup_tables = LookupTables(self.program, tables)
        self.checks = list(dict.fromkeys(it for part in self.parts for it in part.scope.checks))
        self.decimal_paths = [
            path for path, node in self.program.inputs.items() if self.is_decimal(node)
        ]
        self._check_decimals()
        self.fixed_kinds_buffer = Buffer(4 * len(self.checks) + 4)
        self._fixed = memoryview(self.fixed_kinds_buffer).cast("I")

    def is_decimal(self, node: Node) -> bool:
        """Whether an input must arrive as text where a float would lose digits."""
        return node in self.program.used_as_decimal

    def _check_decimals(self) -> None:
        uncast = {check.node for check in self.checks}
        for node in self.program.nodes:
            uncast.update(() if node.operation in _TAKING_TEXT else node.operands)
        for name, node in self.inputs:
            if self.is_decimal(node) and node in uncast:
                raise UsageError(
                    f"{name} is a decimal in one place and has no type in another; declare it in "
                    "the types of every rollup that reads it"
                )

    def fixed_types(self, owner: str) -> dict[str, int]:
        return {
            check.text: kinds
            for check, kinds in zip(self.checks, self._fixed, strict=False)
            if check.owner == owner and kinds
        }

    def restore_types(self, owner: str, types: Mapping[str, int]) -> None:
        """Fixes the types that a table's stored values already have."""
        for i, check in enumerate(self.checks):
            if check.owner == owner and check.fixes_type and (kinds := types.get(check.text)):
                possible = self._fixed[i] or check.node.kinds
                if not possible & kinds:
                    raise UsageError(
                        f"{owner} holds {check.text} as {in_words(kinds)}, and it is now "
                        f"{in_words(possible)}; declare it as it was, or rename the rollup"
                    )
                self._fixed[i] = kinds

    @property
    def fixed_kinds(self) -> list[int]:
        """The fixed kinds of each check, or 0 where none is fixed yet."""
        return list(self._fixed[: len(self.checks)])

    def adopt(self, fixed_kinds: Sequence[int]) -> None:
        """Fixes the kinds that a copy of this plan has fixed. Other threads may be aggregating."""
        self.agreed(self.fixed_kinds, fixed_kinds)
        held = [
            kinds and fix_kinds(self.fixed_kinds_buffer, i, kinds)
            for i, kinds in enumerate(fixed_kinds)
        ]
        self.agreed(held, fixed_kinds)

    def agreed(self, ours: Sequence[int], theirs: Sequence[int]) -> list[int]:
        """Combines the fixed kinds of two copies of this plan, and raises if they conflict."""
        for check, own, other in zip(self.checks, ours, theirs, strict=True):
            if own and other and own != other:
                raise DataError(
                    f"{check.owner}: {check.text} is {in_words(own)} in some events and "
                    f"{in_words(other)} in others; declare it in types, or cast it, as str() does"
                )
        return [own or other for own, other in zip(ours, theirs, strict=True)]

    def stored_kinds(self, path: Path) -> tuple[int, int]:
        """For a field that is stored unchanged, returns its allowed kinds and its fixed kinds."""
        allowed, fixed, node = 0, 0, self.program.inputs[path]
        for check, kinds in zip(self.checks, self._fixed, strict=False):
            sources = check.node.operands[1:] if check.node.operation == "if" else [check.node]
            if check.fixes_type and node in sources:
                allowed, fixed = (allowed or VALUES) & check.allowed, fixed | kinds
        return allowed, fixed

    def uses(self) -> dict[str, str | None]:
        """Each field's use: "value" (a number or a time), "text", "decimal", or `None`."""
        program = self.program
        times = {node.operands[0] for node in program.nodes if node.operation == "time"}
        uses = dict.fromkeys(program.used_as_text, "text")
        uses |= dict.fromkeys(program.used_as_number | times, "value")
        uses |= dict.fromkeys(program.used_as_decimal, "decimal")
        return {_name_of(path): uses.get(node) for path, node in program.inputs.items()}

    def reason(self, index: int, kind: int, flaw: int) -> str:
        """Why an event, or a measure's value, failed a check."""
        check = self.checks[index]
        if kind == Kinds.BAD:
            texts = [it for it in (check.text, check.condition) if it and it != "1"]
            return f"{check.owner}: {' or '.join(texts)} {FLAWS[flaw]}"
        if kind == Kinds.NONE:
            return f"{check.owner}: {check.text} is missing or null"
        if kind & check.allowed:
            wanted = f"{in_words(self._fixed[index])} as before; declare it in types"
        else:
            wanted = in_words(check.allowed & VALUES)
            if kind == Kinds.TIME or (kind == Kinds.REAL and check.fixes_type):
                wanted += "; if that is meant, declare its type in types"
        return f"{check.owner}: {check.text} is {in_words(kind)}, not {wanted}"


def _name_of(path: Path) -> str:
    return ".".join(map(str, path))
