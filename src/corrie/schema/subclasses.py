"""The subclasses that stored unions hold. No annotation names them, so they are looked up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from corrie.schema.classes import classes_in, subclass_shape
from corrie.schema.schemas import Schemas, fields_of
from corrie.schema.shapes import Struct
from corrie.schema.unions import base_name, is_union


def subclass_options(schemas: Schemas) -> Iterator[tuple[str, str, str, str]]:
    """The names of a union, of an option, of the base class and of the subclass."""
    for schema in filter(is_union, schemas.values()):
        for it in fields_of(schema):
            if it.target and (base := base_name(it.name, it.target)):
                yield schema.name, it.name, base, it.target


def stored_subclasses(stored: Schemas, shapes: Iterable[Struct]) -> Iterator[Struct]:
    """Those of the subclasses in stored unions that this process has a class for."""
    options = {(base, subclass) for _, _, base, subclass in subclass_options(stored)}
    classes = classes_in(shapes) if options else {}
    while ready := sorted(it for it in options if it[0] in classes):
        options.difference_update(ready)
        for base, name in ready:
            if name not in classes and (shape := subclass_shape(classes[base], name)):
                classes = classes_in([shape]) | classes
                yield shape
