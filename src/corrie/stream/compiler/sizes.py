"""Limits on the size of expressions.

A computed field or a derived measure is stored written out in full, so thirty of them that each use
the previous one twice would have a billion terms. Their syntax trees share subtrees, so their size
can be measured cheaply before they are written out.
"""

from __future__ import annotations

import ast

from corrie.errors import UsageError

MAX_CHARS = 1_000_000
MAX_TERMS = 250_000
MAX_STEPS = 50_000
"""Each step of a program takes 16 KiB in every worker."""
_CHARS_PER_TERM = 64


class Budget:
    """Counts how many more terms the expressions of one rollup may have."""

    def __init__(self) -> None:
        self._left = MAX_TERMS
        self._sizes: dict[ast.AST, int] = {}

    def spend(self, tree: ast.expr) -> ast.expr:
        self._left -= self._size(tree)
        if self._left < 0:
            raise UsageError(
                f"the expressions have over {MAX_TERMS:,} terms, with each computed field and "
                "measure written out wherever it is used; use them less often, or split the rollup"
            )
        return tree

    def _size(self, tree: ast.AST) -> int:
        if tree not in self._sizes:
            chars = sum(len(it) for _, it in ast.iter_fields(tree) if isinstance(it, str | bytes))
            own = isinstance(tree, ast.expr) + chars // _CHARS_PER_TERM
            self._sizes[tree] = own + sum(map(self._size, ast.iter_child_nodes(tree)))
        return self._sizes[tree]
