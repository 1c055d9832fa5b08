"""Importing pyarrow without pandas, for a process that will never see a data frame.

pyarrow imports pandas, if that is installed, for the first Python value that it converts. That
takes longer than publishing a small file. It does not try a second time.
"""

from __future__ import annotations

import sys


class _PandasHider:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("pandas is hidden from pyarrow", name=name)


def import_arrow_alone() -> None:
    if "pyarrow" in sys.modules:  # Then the process is somebody else's, who may have data frames.
        return
    sys.meta_path.insert(0, hider := _PandasHider())
    try:
        import pyarrow as pa

        pa.array([0])
    finally:
        sys.meta_path.remove(hider)
