"""SQLAlchemy's mapped classes, replicated into memory. docs/sqlalchemy.md is the manual."""

from corrie.extras import needing

with needing("sqlalchemy", "corrie.sqlalchemy"):
    from corrie.sqlalchemy.middleware import Middleware
    from corrie.sqlalchemy.replica import Replica

__all__ = ["Middleware", "Replica"]
