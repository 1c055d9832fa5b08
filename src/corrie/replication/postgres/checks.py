"""What a server, a role or a table lacks for replication. Nothing here changes anything."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import psycopg
from psycopg import rows

from corrie.replication.planning import key_problems, no_key, not_a_table, unknown_column
from corrie.replication.postgres.catalog import Description, Relation
from corrie.replication.postgres.connections import quoted, server_message
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.slot import COMMENT_START, Slot
from corrie.replication.source import Problem

_OLDEST_VERSION = 14
_NEEDED_SLOTS = 2
"""One to follow the log, and a temporary one while a table is copied. Each takes a sender."""

_SERVER = """
    WITH ours AS (SELECT slot_name, active_pid FROM pg_replication_slots
        WHERE slot_name = %(name)s OR starts_with(slot_name, %(copies)s))
    SELECT quote_ident(current_user) AS role, quote_ident(current_database()) AS database,
        pg_is_in_recovery() AS is_standby,
        current_setting('wal_level') AS wal_level,
        current_setting('max_slot_wal_keep_size') = '-1' AS is_log_unbounded,
        current_setting('synchronous_standby_names') ~ '[*]'
            OR nullif(lower(current_setting('application_name')), '') = ANY(regexp_split_to_array(
                lower(current_setting('synchronous_standby_names')), '[\\s,()"]+'))
            AS would_be_standby,
        has_database_privilege(current_database(), 'CREATE') AS may_create,
        EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication)
            OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE')) AS may_replicate,
        current_setting('max_replication_slots')::int AS max_replication_slots,
        current_setting('max_wal_senders')::int AS max_wal_senders,
        (SELECT count(*) FROM pg_replication_slots
            WHERE slot_name NOT IN (SELECT slot_name FROM ours)) AS other_slots,
        (SELECT count(*) FROM pg_stat_replication
            WHERE NOT EXISTS (SELECT FROM ours WHERE active_pid = pid)) AS other_senders,
        ARRAY(SELECT slot_name::text FROM pg_replication_slots
            LEFT JOIN pg_publication p ON pubname = slot_name
            WHERE NOT active AND slot_name <> %(name)s AND database = current_database()
            AND (starts_with(slot_name, 'corrie_')
                OR starts_with(obj_description(p.oid, 'pg_publication'), %(comment)s))
        ) AS idle_slots"""
_RIGHTS = """
    SELECT quote_ident(current_user) AS role, relowner::regrole::text AS owner,
        (SELECT rolsuper FROM pg_roles WHERE oid = relowner) AS is_owner_superuser,
        pg_has_role(relowner, 'USAGE') AS is_owner, row_security_active(oid) AS has_policies,
        relnamespace::regnamespace::text AS schema,
        has_schema_privilege(relnamespace, 'USAGE') AS may_use_schema,
        has_database_privilege(current_database(), 'TEMPORARY') AS may_test,
        quote_ident(current_database()) AS database
    FROM pg_class WHERE oid = %s::oid"""


def version_problems(connection: Any) -> Iterator[Problem]:
    if (version := connection.info.server_version // 10_000) < _OLDEST_VERSION:
        message = f"the server is PostgreSQL {version}, but replication needs {_OLDEST_VERSION}"
        yield Problem(message, "upgrade the server")


def server_problems(connection: Any, slot: Slot) -> Iterator[Problem]:
    cursor = connection.cursor(row_factory=rows.namedtuple_row)
    it = cursor.execute(
        _SERVER, {"name": slot.name, "copies": slot.copy_prefix, "comment": COMMENT_START}
    ).fetchone()
    restart = "-- and restart the server"
    if it.is_standby:
        yield Problem("the server is a standby", "give the primary's URL")
    if it.wal_level != "logical":
        remedy = f"ALTER SYSTEM SET wal_level = logical; {restart}"
        yield Problem(f"wal_level is {it.wal_level}, not logical", remedy)
    if not it.may_replicate:
        remedy = f"ALTER ROLE {it.role} REPLICATION;"
        yield Problem(f"the role {it.role} may not replicate", remedy)
    if not it.may_create:
        remedy = f"GRANT CREATE ON DATABASE {it.database} TO {it.role};"
        yield Problem(f"the role {it.role} may not create a publication", remedy)
    limits = {"max_replication_slots": it.other_slots, "max_wal_senders": it.other_senders}
    for setting, used in limits.items():
        if (limit := getattr(it, setting)) < used + _NEEDED_SLOTS:
            yield Problem(
                f"{setting} is {limit}, others use {used}, and corrie needs {_NEEDED_SLOTS}",
                f"ALTER SYSTEM SET {setting} = {used + _NEEDED_SLOTS}; {restart}",
            )
    if slot.belongs_to_others():
        message = f"something else has a slot or a publication named {slot.name}"
        yield Problem(message, "choose another with name= (--name on the command line)")
    if it.would_be_standby:
        yield Problem(
            "synchronous_standby_names matches the replicator, so commits would wait for it in "
            "place of a standby",
            "list only the standbys there, by their own names",
        )
    if it.is_log_unbounded:
        yield Problem(
            "nothing bounds the log that a slot can hold, so it can fill the server's disk while "
            "the replicator is down",
            "ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'; SELECT pg_reload_conf();",
            is_fatal=False,
        )
    if other := slot.other_store():
        yield Problem(
            f"the slot {slot.name} was made for the store {other}",
            "if this store is a copy of that one, give it its own slot with name= (--name)",
            is_fatal=False,
        )
    for name in it.idle_slots:
        yield Problem(
            f"no replicator is reading the slot {name}, which holds the log",
            f"SELECT pg_drop_replication_slot('{name}'); -- if it is no longer wanted",
            is_fatal=False,
        )


def identity_problems(table: Description) -> Iterator[Problem]:
    """With any of these, a publication would make the application's updates fail, or miss rows."""
    root = table.relations[0]
    if unfit := [it for it in table.relations if it.kind not in "rp"]:
        yield not_a_table(unfit[0].sql_name)
    elif not table.key:
        yield no_key(root.sql_name)
    elif root.deferrable_key:
        columns = ", ".join(map(quoted, table.key))
        yield Problem(
            f"the primary key of {root.sql_name} is deferrable, so it cannot identify a row",
            f"ALTER TABLE {root.sql_name} DROP CONSTRAINT {root.deferrable_key}, "
            f"ADD PRIMARY KEY ({columns});",
        )
    elif generated := [it.name for it in table.columns if it.generated and it.name in table.key]:
        yield Problem(
            f"the key of {root.sql_name} has the generated column {generated[0]}",
            "give the table a primary key of ordinary columns",
        )
    else:
        for leaf in table.leaves:
            yield from _leaf_problems(leaf, table)


def membership_problems(unfit: Iterable[Description], slot: Slot) -> Iterator[Problem]:
    for name in (it.relations[0].sql_name for it in unfit if it.membership):
        yield Problem(
            f"updates of {name} may fail for as long as it is in corrie's publication",
            f"ALTER PUBLICATION {slot.name} DROP TABLE {name};",
        )


def _leaf_problems(leaf: Relation, table: Description) -> Iterator[Problem]:
    if not leaf.is_logged:
        yield Problem(f"{leaf.sql_name} is not logged", f"ALTER TABLE {leaf.sql_name} SET LOGGED;")
    sent = {"d": leaf.primary_key, "i": leaf.identity_key, "f": table.key}.get(leaf.identity, [])
    remedy = (
        f"ALTER TABLE {leaf.sql_name} REPLICA IDENTITY {'DEFAULT' if leaf.primary_key else 'FULL'};"
    )
    if not set(table.key) <= set(sent):
        yield Problem(f"the replica identity of {leaf.sql_name} lacks its key", remedy)
    elif leaf.identity == "f" and any(it.generated == "v" for it in table.columns):
        yield Problem(f"the replica identity of {leaf.sql_name} has a virtual column", remedy)


def plan_problems(connection: Any, plan: Plan) -> Iterator[Problem]:
    """What the role lacks for a table, and what is wrong with the choice of columns and rows."""
    name = plan.description.relations[0].sql_name
    cursor = connection.cursor(row_factory=rows.namedtuple_row)
    for it in cursor.execute(_RIGHTS, [plan.description.id]).fetchall():
        if not it.is_owner:
            remedy = f"GRANT {it.owner} TO {it.role}; -- or connect as {it.owner}"
            if it.is_owner_superuser:
                remedy = f"ALTER TABLE {name} OWNER TO {it.role};"
            yield Problem(f"only the owner of {name} may publish it", remedy)
        elif not it.may_use_schema:
            remedy = f"GRANT USAGE ON SCHEMA {it.schema} TO {it.role};"
            yield Problem(f"the role {it.role} may not use the schema {it.schema}", remedy)
        elif it.has_policies:
            message = f"row security hides rows of {name} from the role {it.role}"
            yield Problem(message, f"ALTER ROLE {it.role} BYPASSRLS;")
        elif plan.table.where is not None and not it.may_test:
            remedy = f"GRANT TEMPORARY ON DATABASE {it.database} TO {it.role};"
            yield Problem(f"the condition for {name} is checked on a temporary table", remedy)
        elif cause := _fault_of_condition(connection, plan):
            yield Problem(
                f"the condition for {name} cannot be used: {cause}",
                "write one that depends only on the row's own columns, as for a partial index",
            )
    if plan.unknown_names:
        yield unknown_column(
            name, plan.unknown_names[0], (it.name for it in plan.description.columns)
        )
    yield from key_problems(plan.table, name, plan.description.key)


def _fault_of_condition(connection: Any, plan: Plan) -> str | None:
    """A row is tested only when it changes, so the result must not depend on `now()` or a subquery.

    An index has the same rule, and the server can tell.
    """
    if plan.table.where is None:
        return None
    table, alias = plan.description.sql_name, quoted(plan.description.name)
    try:
        connection.execute(f"SELECT FROM {table} WHERE {plan.condition} LIMIT 0", binary=True)
        with connection.transaction(force_rollback=True):
            connection.execute(f"CREATE TEMPORARY TABLE {alias} (LIKE {table})")
            connection.execute(f"CREATE INDEX ON pg_temp.{alias} ((1)) WHERE {plan.condition}")
    except psycopg.OperationalError:
        raise
    except psycopg.Error as error:
        return server_message(error)
    return None
