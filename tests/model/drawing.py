"""Draws kinds, and wider forms of them."""

import itertools
from dataclasses import replace
from functools import cache

from hypothesis import strategies as st

from tests.model.kinds import (
    FLAVOURS,
    HeldActor,
    Many,
    Map,
    Maybe,
    OneOf,
    Plain,
    Struct,
    Tuple,
    plain_kinds,
)

_WIDER = {
    "Int32": ["int", "float", "Decimal", "Any"],
    "int": ["Decimal", "Any"],
    "Float32": ["float"],
    "str": ["Inline", "Any"],
    "Inline": ["str"],
    "bool": ["Any"],
    "object": ["Any"],
}
_CLASSES = {"Int32": "int", "Float32": "float", "Inline": "str", "object": "dict"}
_IN_JSON = {name: [name] for name in ("int", "bool", "list", "Any")} | {
    "float": ["float", "text"],
    "set": ["list"],
    "dict": ["dict", "list"],
}
"""What each is in JSON, if not text. NaN is text, and a map may be a list of pairs."""

_plain_kinds = cache(plain_kinds)


class Kinds:
    """Gives each struct a name of its own. A `portable` kind loses nothing as dicts or Arrow."""

    def __init__(self, draw, *, portable=False):
        self.draw, self.portable = draw, portable
        self.numbers = itertools.count()

    def one_of(self, choices):
        return self.draw(st.sampled_from(list(choices)))

    def plain(self, *, hashed):
        return _plain_kinds(hashed=hashed, portable=self.portable)

    def fields(self, depth, *, held=False, hashed=False, prefix="f"):
        count = self.draw(st.integers(1, 3))
        return {f"{prefix}{n}": self.field(depth, held=held, hashed=hashed) for n in range(count)}

    def field(self, depth, *, held=False, hashed=False):
        kind = self.kind(depth, held=held, hashed=hashed)
        return Maybe(kind) if self.draw(st.booleans()) else kind

    def kind(self, depth, *, held=False, hashed=False):
        """It may have actors if `held`, and has hashable values if `hashed`."""
        forms = ["plain", *(["actor"] if held else [])]
        if depth:
            forms += ["list", "set", "struct", "tuple", "union", *([] if hashed else ["map"])]
        inside = {"depth": depth - 1, "held": held, "hashed": hashed}
        match self.one_of(forms):
            case "plain":
                return self.one_of(self.plain(hashed=hashed).values())
            case "actor":
                return HeldActor()
            case "list":
                return Many(tuple if hashed else self.one_of([list, tuple]), self.field(**inside))
            case "set":
                return Many(frozenset, self.field(**inside | {"hashed": True}))
            case "map":
                return Map(self.kind(**inside | {"hashed": True}), self.field(**inside))
            case "tuple":
                return Tuple(tuple(self.fields(**inside).values()))
            case "struct":
                return self.struct(f"Part{next(self.numbers)}", **inside)
        kind = self.kind(**inside)
        for _ in range(self.draw(st.integers(1, 3))):
            kind = self.with_option(kind, self.kind(**inside))
        return kind

    def struct(self, name, depth, *, held=False, hashed=False):
        flavour = self.one_of(FLAVOURS[:-1] if hashed else FLAVOURS)
        fields = tuple(self.fields(depth, held=held, hashed=hashed).items())
        is_tree, has_subclass = (self.draw(st.integers(0, 2)) == 2 for _ in range(2))
        more = {}
        if has_subclass and flavour in FLAVOURS[:4]:
            more = self.fields(0, held=held, hashed=hashed, prefix="more")
        struct = Struct(name, fields, flavour, is_tree=is_tree, subclass=tuple(more.items()))
        # Arrow has one null for both an absent key and None.
        if flavour == "TypedDict" and not self.portable:
            return replace(struct, optional=fields[-1][0])
        return struct

    def with_option(self, kind, option):
        """`kind` itself if a value could not say which of the two it is of."""
        options = kind.kinds if isinstance(kind, OneOf) else (kind,)
        if isinstance(option, OneOf) or not self._are_distinct([*options, option]):
            return kind
        return OneOf((*options, option))

    def wider(self, kind, *, hashed=False, is_option=False):
        """A kind that stored values can be converted to. It may be the same."""
        if isinstance(kind, Maybe):
            return Maybe(self.wider(kind.kind, hashed=hashed))
        if not is_option and self.draw(st.integers(0, 3)) == 3:
            return self.with_option(kind, self.kind(1, hashed=hashed))
        if isinstance(kind, Plain):
            known = self.plain(hashed=hashed)
            choices = [known[it] for it in _WIDER.get(kind.name, ()) if it in known]
            return self.one_of(choices or [kind])
        if isinstance(kind, Map) and self.draw(st.booleans()):
            return replace(kind, key=self.wider(kind.key, hashed=True))
        if isinstance(kind, Many | Map):
            hashed = hashed or getattr(kind, "container", None) is frozenset
            return replace(kind, kind=self.wider(kind.kind, hashed=hashed))
        if isinstance(kind, Tuple | OneOf):
            parts, is_union = list(kind.kinds), isinstance(kind, OneOf)
            n = self.one_of(range(len(parts)))
            parts[n] = self.wider(parts[n], hashed=hashed, is_option=is_union)
            return kind if is_union and not self._are_distinct(parts) else type(kind)(tuple(parts))
        if isinstance(kind, Struct) and kind.subclass and self.draw(st.booleans()):
            (name, first), *rest = kind.subclass
            return replace(kind, subclass=((name, self.wider(first, hashed=hashed)), *rest))
        if isinstance(kind, Struct):
            fields = dict(kind.fields)
            if names := [name for name in fields if name not in (*kind.key, "mentors")]:
                name = self.one_of(names)
                return kind.with_fields(fields | {name: self.wider(fields[name], hashed=hashed)})
        return kind

    def _are_distinct(self, options):
        names = [_class_name(option) for option in options]
        if self.portable:
            if any(map(_is_json, options)):
                return False  # Without the class, it is JSON of any kind.
            names = [it for name in names for it in _in_json(name)]
        return "Any" not in names and len(set(names)) == len(names)


def _class_name(kind):
    if isinstance(kind, Plain):
        return _CLASSES.get(kind.name, kind.name)
    if isinstance(kind, Struct):
        return "dict" if kind.flavour == "TypedDict" else f"record {kind.name}"
    if isinstance(kind, Many | Tuple):
        return "set" if getattr(kind, "container", None) is frozenset else "list"
    return "dict" if isinstance(kind, Map) else "record Actor"


def _is_json(kind):
    """Or a collection of JSON, which may be stored as one JSON value."""
    if isinstance(kind, Many | Map | Maybe):
        return _is_json(kind.kind)
    return isinstance(kind, Plain) and kind.name in ("Any", "object")


def _in_json(name):
    return ["dict"] if name.startswith("record") else _IN_JSON.get(name, ["text"])
