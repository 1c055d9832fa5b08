"""A plan for each chosen table, kept current as the catalog changes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from corrie.replication.planning import foreign_keys, warn_of_missing
from corrie.replication.postgres.catalog import Catalog, Description, stamp_query
from corrie.replication.postgres.checks import identity_problems, plan_problems
from corrie.replication.postgres.named_columns import NamedColumns
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.slot import Slot
from corrie.replication.source import Context, Problem, Refusal, missing_table
from corrie.replication.tables import Table
from corrie.store.format.position import ForeignKey


class Survey(NamedTuple):
    plans: dict[str, Plan]
    """By type."""
    problems: list[Problem]
    unfit: list[Description]
    """The tables that must not be in a publication."""
    missing: list[Problem]
    """A table that has gone is left out, so that a migration does not hold up all the others."""

    def usable_plans(self) -> dict[str, Plan]:
        if self.problems or not self.plans:
            raise Refusal(self.problems or self.missing)
        return self.plans


class Planner:
    """It outlives a connection, so that a choice of columns goes on following their renames."""

    def __init__(self, context: Context) -> None:
        self.named: dict[str, NamedColumns] = {}
        """What a checkpoint must hold, for another process to `recall`."""
        self.foreign_keys: tuple[ForeignKey, ...] = ()
        self._context = context
        self._plans: dict[str, Plan] = {}
        self._stored: Mapping[str, NamedColumns] = {}
        self._missing: set[Problem] = set()
        self._query = ""
        self._stamp: tuple[object, ...] = ()

    def recall(self, named: Mapping[str, NamedColumns]) -> None:
        self._stored = named

    def current(self, connection: Any, slot: Slot, *, may_unpublish: bool) -> dict[str, Plan]:
        """Costs one small query, unless the catalog or the list of tables has changed."""
        while True:
            tables, query = self._context.tables, self._query
            result = query and connection.execute(query, prepare=True).fetchone()
            # It is read before the descriptions, so that it cannot cover DDL which they lack.
            if (stamp := (connection, tables, query, result)) == self._stamp:
                return self._plans
            survey = self.survey(connection, slot, tables)
            if survey.unfit and may_unpublish:
                slot.unpublish([it.id for it in survey.unfit])
            self._plans, self._stamp = survey.usable_plans(), stamp
            warn_of_missing(survey.missing, self._missing)
            self._missing = set(survey.missing)
            kept = {
                n: it.named.to_keep(it.description, it.table.exclude)
                for n, it in self._plans.items()
            }
            self.named = {name: it for name, it in kept.items() if it.numbers}
            self.foreign_keys = tuple(foreign_keys(self._plans.values()))
            found = [it.description for it in survey.plans.values()]
            self._query = stamp_query(found, [it.name for it in tables], slot.name)

    def survey(self, connection: Any, slot: Slot, tables: tuple[Table, ...]) -> Survey:
        survey = self.describe(connection, slot, tables)
        for plan in survey.plans.values():
            survey.problems.extend(plan_problems(connection, plan))
        return survey

    def describe(self, connection: Any, slot: Slot, tables: tuple[Table, ...]) -> Survey:
        """It only reads the catalog, so it works inside a snapshot."""
        catalog, survey = Catalog(connection, slot.name), Survey({}, [], [], [])
        version = connection.info.server_version
        for table in tables:
            if (found := catalog.describe(table.name)) is None:
                survey.missing.append(missing_table(table.name))
            elif problems := list(identity_problems(found)):
                survey.problems.extend(problems)
                survey.unfit.append(found)
            else:
                survey.plans[table.type] = Plan(table, found, version, self._earlier(table.type))
        return survey

    def _earlier(self, type_name: str) -> list[NamedColumns]:
        plan, stored = self._plans.get(type_name), self._stored.get(type_name)
        return [it for it in (plan.named if plan else None, stored) if it is not None]
