"""Limits on the size of expressions.

A computed field or a derived measure is stored written out in full, so thirty that each use the
last twice would have a billion terms. Trees share their parts, and are measured before that.
"""

from __future__ import annotations

import ast

from corrie.errors import UsageError

MAX_CHARS = 1_000_000
MAX_TERMS = 250_000
MAX_STEPS = 50_000
"""Each step of a program takes 16 KiB in every thread that folds."""
_CHARS_PER_TERM = 64


class Budget:
    """The terms that the expressions of one rollup may still have."""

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
