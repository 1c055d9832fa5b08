"""Where rollups are saved: the protocol, SQLite, PostgreSQL and MySQL."""
