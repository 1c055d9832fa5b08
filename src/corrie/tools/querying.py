"""SQL over a state, by DuckDB."""

from __future__ import annotations

import re
from typing import Any

from corrie.engine.base.suggestions import nearest
from corrie.engine.state import State
from corrie.errors import UsageError
from corrie.extras import needing
from corrie.schema.schemas import ObjectSchema


def sql(state: State, query: str, parameters: Any = None) -> Any:
    """The result as a `pyarrow.Table`. Each object type is a table, with its nested values."""
    with needing("sql", "SQL"):
        import duckdb
    import pyarrow as pa

    names = [name for name, schema in state.schemas.items() if isinstance(schema, ObjectSchema)]
    # Converting a large type to Arrow is slow, so only those that the query names are converted.
    named = [name for name in names if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", query)]
    lists_tables = re.search(r"(?i)\bshow\b|information_schema|duckdb_", query)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        try:
            database.execute("SET python_enable_replacements = false; SET TimeZone = 'UTC'")
            for name in names if lists_tables else named:
                database.register(name, state[name].to_arrow())
            result = database.sql(query, params=parameters)
            if result is None:
                raise UsageError("the statement gives no rows; a dataset can only be queried")
            return pa.table(result)
        # A failure after the first rows comes through Arrow's stream, as one of its errors.
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise UsageError(f"the query failed: {_cause(error, names)}") from error


def _cause(error: Exception, names: list[str]) -> str:
    if unknown := re.search(r"Table with name (.+?) does not exist", str(error)):
        name = unknown[1].strip('"')
        return f"there is no type {name!r}{nearest(name, names)}"
    return " ".join(str(error).partition("\n\nLINE")[0].split())
