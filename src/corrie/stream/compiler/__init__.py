"""Compiles the expressions and measures of rollups into programs that the kernels run."""
