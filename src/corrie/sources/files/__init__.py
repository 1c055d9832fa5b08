"""Reading files as people save them: CSV, JSON, workbooks, logs, Parquet and Arrow."""
