"""Where rollups are saved: the protocol, SQLite and PostgreSQL."""
