"""A plan for each chosen table, from the catalog as it is now."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pymysql
from pymysql.constants import ER

from corrie.replication.mysql.catalog import Catalog, Denied, Description, Name
from corrie.replication.mysql.checks import account, table_problems
from corrie.replication.mysql.conditions import drop_scratch, make_scratch
from corrie.replication.mysql.named_columns import NamedColumns, followed, to_keep
from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.statements import Effect
from corrie.replication.mysql.wire import Connection, is_passing, quoted
from corrie.replication.planning import key_problems, no_key, unknown_column
from corrie.replication.source import Context, Problem, Refusal, missing_table
from corrie.replication.tables import Table
from corrie.store.backends.mysql_client import code_of, explained


class Survey(NamedTuple):
    tables: tuple[Table, ...]
    plans: dict[str, Plan]
    """By type."""
    problems: list[Problem]
    missing: list[Problem]
    """A table that has gone is left out, so that a migration does not hold up all the others."""
    names: set[Name]
    """Of all the tables that were looked for."""

    def usable(self) -> Survey:
        if self.problems or not self.plans:
            raise Refusal(self.problems or self.missing)
        return self


class Planner:
    def __init__(
        self,
        context: Context,
        connection: Connection,
        catalog: Catalog,
        named: Mapping[str, NamedColumns],
        numbers: dict[str, set[str]],
    ) -> None:
        """`named` and `numbers` are by type, and each plan gets its own."""
        self._context, self._connection, self._catalog = context, connection, catalog
        self._named, self._numbers = dict(named), numbers
        self._with_scratch: dict[str, Plan] = {}
        """By fingerprint."""

    @property
    def named(self) -> dict[str, NamedColumns]:
        """What a checkpoint must hold."""
        return {name: it for name, it in self._named.items() if it}

    def survey(self) -> Survey:
        survey = Survey(self._context.tables, {}, [], [], set())
        for table in survey.tables:
            try:
                self._add(table, survey)
            except Denied as denied:
                remedy = f"GRANT SELECT ON {denied.name} TO {account(self._catalog)};"
                whose = "" if denied.name == self._name_of(table) else f", a parent of {table.name}"
                survey.problems.append(
                    Problem(f"the user may not read {denied.name}{whose}", remedy)
                )
        return survey

    def follow_columns(self, effect: Effect) -> None:
        for table in self._context.tables:
            if effect.columns and effect.altered == self._name_of(table).folded():
                named = self._named.get(table.type, {})
                self._named[table.type] = followed(table, named, effect.columns)

    def unknown_columns(self, plan: Plan) -> Iterator[Problem]:
        """Names in the list that no column has had."""
        table, present = plan.table, [it.name for it in plan.description.columns]
        for name in (*(table.columns or ()), *table.exclude):
            if name not in present and name not in self._named.get(table.type, {}):
                yield unknown_column(str(plan.description.id), name, present)

    def lost_secrets(self, plan: Plan) -> Iterator[Problem]:
        """Ask when the log has been read up to the present, as it may tell what became of them."""
        table, present = plan.table, {it.name.lower() for it in plan.description.columns}
        for name in table.exclude:
            known = self._named.get(table.type, {}).get(name, [name])
            if not present.issuperset(map(str.lower, known)):
                yield Problem(
                    f"{plan.description.id} no longer has the excluded column {name}, "
                    "and the binlog does not tell whether it was renamed",
                    "correct the list of columns to exclude",
                )

    def adopt(self, plans: Mapping[str, Plan]) -> None:
        """Forgets what only earlier plans needed."""
        self._named = {n: to_keep(it.table, self._named.get(n, {})) for n, it in plans.items()}
        for fingerprint in self._with_scratch.keys() - {it.fingerprint for it in plans.values()}:
            drop_scratch(self._connection, self._with_scratch.pop(fingerprint))

    def _name_of(self, table: Table) -> Name:
        return self._catalog.name(*table.name.split(".", 1))

    def _add(self, table: Table, survey: Survey) -> None:
        name = self._name_of(table)
        ancestors = self._ancestors(name)
        survey.names.update(ancestors)
        if (found := ancestors[name]) is None:
            survey.missing.append(missing_table(table.name))
        elif problems := [p for it in ancestors.values() if it for p in table_problems(it)]:
            survey.problems.extend(problems)
        elif not found.key:
            survey.problems.append(no_key(str(name)))
        else:
            named, numbers = (
                self._named.get(table.type, {}),
                self._numbers.setdefault(table.type, set()),
            )
            plan = survey.plans[table.type] = Plan(table, found, ancestors, named, numbers)
            survey.problems.extend(key_problems(table, str(name), found.key))
            survey.problems.extend(self._condition_problems(plan))

    def _ancestors(self, name: Name) -> dict[Name, Description | None]:
        found: dict[Name, Description | None] = {}
        wanted = [name]
        while wanted:
            if (name := wanted.pop()) not in found:
                table = found[name] = self._catalog.describe(name)
                wanted += [it.parent for it in table.cascades] if table else []
        return found

    def _condition_problems(self, plan: Plan) -> Iterator[Problem]:
        if plan.table.where is None or plan.fingerprint in self._with_scratch:
            return
        name, catalog = plan.description.id, self._catalog
        try:
            make_scratch(self._connection, plan)
            self._with_scratch[plan.fingerprint] = plan
        except pymysql.Error as error:
            if is_passing(error):
                raise
            if code_of(error) == ER.DBACCESS_DENIED_ERROR:
                right = f"CREATE TEMPORARY TABLES ON {quoted(catalog.database)}.*"
                message = f"the condition for {name} is tested in a temporary table"
                yield Problem(message, f"GRANT {right} TO {account(catalog)};")
            else:
                yield Problem(
                    f"the condition for {name} cannot be used: {explained(error)}",
                    "write one that depends only on the row's own columns, as for a CHECK",
                )
