"""A plan for each chosen table, kept current as the catalog changes."""

from __future__ import annotations

from typing import Any, NamedTuple

from corrie.replication.postgres.catalog import Catalog, stamp_query
from corrie.replication.postgres.checks import identity_problems, plan_problems
from corrie.replication.postgres.plans import Plan
from corrie.replication.postgres.slot import Slot
from corrie.replication.source import Context, Problem, Refusal
from corrie.replication.tables import Table


class Survey(NamedTuple):
    plans: dict[str, Plan]
    """By type."""
    problems: list[Problem]
    unfit_ids: set[int]
    """The tables that must not be in a publication."""


class Planner:
    """It outlives a connection, so that a choice of columns goes on following their renames."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._plans: dict[str, Plan] = {}
        self._query = ""
        self._stamp: tuple[object, ...] = ()

    def current(self, connection: Any, slot: Slot, *, may_unpublish: bool) -> dict[str, Plan]:
        """Costs one small query, unless the catalog or the list of tables has changed."""
        while True:
            tables, query = self._context.tables, self._query
            result = query and connection.execute(query, prepare=True).fetchone()
            # It is read before the descriptions, so that it cannot cover DDL which they lack.
            if (stamp := (connection, tables, query, result)) == self._stamp:
                return self._plans
            survey = self.survey(connection, slot, tables)
            if survey.problems:
                if may_unpublish:
                    slot.unpublish(survey.unfit_ids)
                raise Refusal(survey.problems)
            self._plans, self._stamp = survey.plans, stamp
            self._query = stamp_query([it.description for it in survey.plans.values()], slot.name)

    def survey(self, connection: Any, slot: Slot, tables: tuple[Table, ...]) -> Survey:
        survey = self.describe(connection, slot, tables)
        for plan in survey.plans.values():
            survey.problems.extend(plan_problems(connection, plan))
        return survey

    def describe(self, connection: Any, slot: Slot, tables: tuple[Table, ...]) -> Survey:
        """It only reads the catalog, so it works inside a snapshot."""
        catalog, survey = Catalog(connection, slot.name), Survey({}, [], set())
        version = connection.info.server_version
        for table in tables:
            if (found := catalog.describe(table.name)) is None:
                remedy = (
                    "create it, or spell it as the catalog does, such as product or shop.product"
                )
                survey.problems.append(Problem(f"there is no table {table.name}", remedy))
            elif problems := list(identity_problems(found)):
                survey.problems.extend(problems)
                survey.unfit_ids.add(found.id)
            else:
                survey.plans[table.type] = Plan(table, found, version, self._plans.get(table.type))
        return survey
