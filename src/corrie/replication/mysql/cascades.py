"""What foreign keys do to child rows, which InnoDB leaves out of the binlog.

The parent's change is in the log, and the children are in the dataset, so the same is done to them
here. Wherever that cannot be done exactly, the child's table is copied, and so is all below it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from corrie.errors import DataError
from corrie.replication.mysql.catalog import CASCADE, Cascade, Column, Name
from corrie.replication.mysql.changed_rows import ChangedRows, Untraceable
from corrie.replication.mysql.decoding import Change
from corrie.replication.mysql.plans import Plan
from corrie.replication.mysql.wire import Row
from corrie.replication.planning import mentions
from corrie.replication.source import Outdated, Problem

_Values = tuple[bytes | None, ...]


class Link(NamedTuple):
    cascade: Cascade
    columns: tuple[Column, ...]
    parent_columns: tuple[Column, ...]


def links_by_parent(plans: Collection[Plan]) -> dict[Name, list[Link]]:
    links: dict[Name, list[Link]] = {}
    for plan in plans:
        for it in plan.cascades:
            child, parent = plan.ancestors[it.child], plan.ancestors[it.parent]
            assert child is not None and parent is not None
            columns = tuple(map(child.column, it.columns))
            link = Link(it, columns, tuple(map(parent.column, it.parent_columns)))
            if link not in links.setdefault(it.parent, []):
                links[it.parent].append(link)
    return links


class Cascader:
    def __init__(
        self, tables: Mapping[str, ChangedRows], give_up: Callable[[ChangedRows, str], None]
    ) -> None:
        """`give_up` takes a table out of `tables`."""
        self.links = links_by_parent([it.plan for it in tables.values()])
        self._tables, self._give_up = tables, give_up

    def apply(self, name: Name, changes: Sequence[Change]) -> None:
        """Changes that table's types, and then its children's, row by row as the server does."""
        done = 0
        for place, change in enumerate(changes if name in self.links else ()):
            if effects := list(self._effects(name, change)):
                self.apply_alone(name, changes[done : place + 1])
                done = place + 1
                for effect in effects:
                    self._follow(*effect)
        self.apply_alone(name, changes[done:])

    def apply_alone(self, name: Name, changes: Sequence[Change]) -> None:
        for table in self._types_of(name):
            table.change(changes)

    def _effects(
        self, name: Name, change: Change
    ) -> Iterator[tuple[Link, _Values, _Values | None]]:
        """The values that children refer to, and their new ones, or `None` if they are deleted."""
        old, new = change
        for link in self.links.get(name, ()) if old else ():
            before = _values(old, link.parent_columns)
            after = _values(new, link.parent_columns) if new else None
            action = link.cascade.on_update if new else link.cascade.on_delete
            if action and before != after and None not in before:
                yield link, before, after if action == CASCADE else (None,) * len(before)

    def _follow(self, link: Link, before: _Values, after: _Values | None) -> None:
        child, complete = link.cascade.child, None
        onward = _onward(self.links, link, is_delete=after is None)
        for table in self._types_of(child):
            try:
                if obstacle := _obstacle(table.plan, link, is_delete=after is None):
                    raise Untraceable(obstacle)
                found = table.referring(link.columns, before)  # type: ignore[arg-type]
            except (Untraceable, DataError, Outdated) as reason:
                self._give_up(table, str(reason))
                continue
            changes = [(it, after and _with(it, link.columns, after)) for it in found]
            table.change(changes)
            if _is_complete(table.plan, onward):
                complete = changes
        if complete is None and onward:
            for table in list(self._tables.values()):
                if any(it.cascade in table.plan.cascades for it in onward):
                    self._give_up(table, f"a cascade passed through {child}")
        for change in complete if complete and onward else ():
            for effect in self._effects(child, change):
                self._follow(*effect)

    def _types_of(self, name: Name) -> list[ChangedRows]:
        return [it for it in self._tables.values() if it.plan.description.id == name]


def costly_deletes(plans: Collection[Plan]) -> Iterator[Problem]:
    """Warnings of the cascades that always end in a copy."""
    links = links_by_parent(plans)
    for link in (it for some in links.values() for it in some if it.cascade.on_delete):
        child, is_delete = link.cascade.child, link.cascade.on_delete == CASCADE
        start = f"the binlog lacks what a delete from {link.cascade.parent} does to {child}"
        own = [it for it in plans if it.description.id == child]
        for obstacle in filter(None, (_obstacle(it, link, is_delete=is_delete) for it in own)):
            remedy = "replicate that table's foreign key, and all its rows"
            yield Problem(f"{start}, which is copied for each, as {obstacle}", remedy, False)
        onward = _onward(links, link, is_delete=is_delete)
        if onward and not any(_is_complete(it, onward) for it in own):
            remedy = f"replicate all the rows of {child} too, with at least its keys"
            yield Problem(f"{start}, so the tables below that are copied for each", remedy, False)


def _onward(links: Mapping[Name, list[Link]], link: Link, *, is_delete: bool) -> list[Link]:
    """The links that a change of the child's rows may set off in turn."""
    below = links.get(link.cascade.child, [])
    if is_delete:
        return [it for it in below if it.cascade.on_delete]
    return [it for it in below if it.cascade.on_update and {*it.parent_columns} & {*link.columns}]


def _obstacle(plan: Plan, link: Link, *, is_delete: bool) -> str | None:
    if not {*link.columns} <= {*plan.stored}:
        return "its foreign key is left out"
    if is_delete:
        return None
    if plan.table.where is not None:
        return "it has a condition"
    expressions = " ".join(it.expression for it in plan.description.columns)
    if any(mentions(expressions, it.name) for it in link.columns):
        return "a column is generated from its foreign key"
    return None


def _is_complete(plan: Plan, onward: list[Link]) -> bool:
    """Whether the type has all that those links need of their parents."""
    needed = {column for it in onward for column in it.parent_columns}
    return plan.table.where is None and needed <= {*plan.stored}


def _values(row: Row | None, columns: Sequence[Column]) -> _Values:
    assert row is not None
    return tuple(row[it.place] for it in columns)


def _with(row: Row, columns: Sequence[Column], values: _Values) -> Row:
    changed = list(row)
    for column, value in zip(columns, values, strict=True):
        changed[column.place] = value
    return tuple(changed)
