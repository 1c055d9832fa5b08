"""An application's position in its database's log, by which it reads its own writes.

Asking the server how far its log has come is not enough. That place may lie in log that is not
flushed, which an idle server does not send for many seconds. And a replicator that published every
place unasked would never rest if its store were in the same database. So taking a position commits
something small, which tells the replicator that somebody waits.

Each kind of database has an `Exchange` for that. Nothing here imports a driver.
"""
