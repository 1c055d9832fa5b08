"""The kinds of model class: how to list a class's fields, and how to make an instance.

A library is imported only for a class that is its own, so it is already loaded by then.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, TypeAlias

Make: TypeAlias = Callable[[dict[str, Any]], Any]


class Attribute(NamedTuple):
    name: str
    annotation: object
    """As written, so perhaps text. None if there is none."""
    owner: type
    """The class in whose body it was written."""
    default: Callable[[], Any] | None
    argument: str | None
    """Its name in the constructor, if that takes it."""


class Model(NamedTuple):
    attributes: list[Attribute]
    make: Make
    """Makes an instance from values by attribute. Those left out take their default, or None."""


def model_of(cls: type) -> Model | None:
    if is_typed_dict(cls):
        # Its annotations include those of its bases.
        return Model([_annotated(cls, name, None) for name in cls.__annotations__], dict)
    if dataclasses.is_dataclass(cls):
        pydantic_fields = getattr(cls, "__pydantic_fields__", None)
        attributes = _of_pydantic(cls, pydantic_fields) if pydantic_fields else _of_dataclass(cls)
        return Model(attributes, _assigner(cls, attributes, converts=bool(pydantic_fields)))
    if hasattr(cls, "__attrs_attrs__"):
        attributes = _of_attrs(cls, cls.__attrs_attrs__)
        converts = any(field.converter for field in cls.__attrs_attrs__)
        return Model(attributes, _assigner(cls, attributes, converts=converts))
    if hasattr(cls, "__struct_fields__"):
        attributes = _of_msgspec(cls)
    elif issubclass(cls, tuple) and hasattr(cls, "_fields"):
        attributes = _of_named_tuple(cls)
    elif hasattr(cls, "model_construct") and hasattr(cls, "model_fields"):
        # Not validated again: a validator that changes a value would change it twice.
        attributes = _of_pydantic(cls, cls.model_fields)
        return Model(attributes, partial(_call, cls.model_construct, attributes))
    else:
        return None
    return Model(attributes, partial(_call, cls, attributes))


def is_typed_dict(cls: type) -> bool:
    # `typing.is_typeddict` does not know the twin in typing_extensions, which pydantic asks for.
    return issubclass(cls, dict) and hasattr(cls, "__optional_keys__")


def declared_tag(cls: type) -> tuple[str, str] | None:
    """The key and value that msgspec adds to a tagged struct, which are not among its fields."""
    config: Any = getattr(cls, "__struct_config__", None)
    return (config.tag_field, config.tag) if isinstance(getattr(config, "tag", None), str) else None


def subclasses_of(cls: type) -> list[type]:
    """At any depth, in the order of their definition."""
    found = [cls]
    for each in found:
        found += each.__subclasses__()
    return found[1:]


def is_pydantic(cls: type) -> bool:
    return hasattr(cls, "__pydantic_validator__") or hasattr(cls, "__pydantic_config__")


def allows_extras(cls: type | None) -> bool:
    """Whether an instance may have fields that its class does not declare."""
    return _pydantic_setting(cls, "extra") == "allow"


def extras_of(instance: Any) -> list[str]:
    if dataclasses.is_dataclass(instance):
        declared = {field.name for field in dataclasses.fields(instance)}
        return [name for name in getattr(instance, "__dict__", ()) if name not in declared]
    return list(instance.__pydantic_extra__ or ())


def holds_enum_values(cls: type) -> bool:
    """Whether the enum fields of an instance hold values in place of members."""
    return bool(_pydantic_setting(cls, "use_enum_values"))


def _pydantic_setting(cls: type | None, name: str) -> object:
    if hasattr(cls, "model_construct"):
        return getattr(cls, "model_config", {}).get(name)
    return (getattr(cls, "__pydantic_config__", None) or {}).get(name)


def _of_dataclass(cls: type) -> list[Attribute]:
    attributes = []
    for field in dataclasses.fields(cls):
        default = None
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory
        elif field.default is not dataclasses.MISSING:
            default = _constant(field.default)
        argument = field.name if field.init else None
        owner = _owner(cls, field.name)
        attributes.append(Attribute(field.name, field.type, owner, default, argument))
    return attributes


def _of_attrs(cls: type, fields: Any) -> list[Attribute]:
    import attr

    attributes = []
    for field in fields:
        default = None
        if isinstance(field.default, attr.Factory):  # type: ignore[arg-type]
            default = None if field.default.takes_self else field.default.factory
        elif field.default is not attr.NOTHING:
            default = _constant(field.default)
        argument = field.alias if field.init else None
        owner = _owner(cls, field.name)
        attributes.append(Attribute(field.name, field.type, owner, default, argument))
    return attributes


def _of_msgspec(cls: Any) -> list[Attribute]:
    import msgspec

    # msgspec.structs.fields() would evaluate the annotations, which fails on local names.
    names, values = cls.__struct_fields__, cls.__struct_defaults__
    defaults = {}
    for name, value in zip(reversed(names), reversed(values), strict=False):
        if type(value).__name__ == "Factory" and type(value).__module__.startswith("msgspec"):
            defaults[name] = value.factory
        elif value is not msgspec.NODEFAULT:
            defaults[name] = _constant(value)
    return [_annotated(cls, name, defaults.get(name)) for name in names]


def _of_named_tuple(cls: Any) -> list[Attribute]:
    defaults = {name: _constant(value) for name, value in cls._field_defaults.items()}
    return [_annotated(cls, name, defaults.get(name)) for name in cls._fields]


def _of_pydantic(cls: type, fields: Any) -> list[Attribute]:
    attributes = []
    for name, field in fields.items():
        annotation = field.annotation
        if field.metadata:
            annotation = Annotated[annotation, *field.metadata]
        default = None
        needs_data = getattr(field, "default_factory_takes_validated_data", False)
        if not field.is_required() and not needs_data:
            default = partial(field.get_default, call_default_factory=True)
        argument = field.alias or name
        attributes.append(Attribute(name, annotation, _owner(cls, name), default, argument))
    return attributes


def _annotated(cls: type, name: str, default: Callable[[], Any] | None) -> Attribute:
    owner = _owner(cls, name)
    return Attribute(name, inspect.get_annotations(owner).get(name), owner, default, name)


def _owner(cls: type, name: str) -> type:
    return next((base for base in cls.__mro__ if name in inspect.get_annotations(base)), cls)


def _constant(value: object) -> Callable[[], Any]:
    return lambda: value


def _value(attribute: Attribute, values: dict[str, Any]) -> Any:
    if attribute.name in values:
        return values[attribute.name]
    return attribute.default() if attribute.default else None


def _call(target: Callable[..., Any], attributes: list[Attribute], values: dict[str, Any]) -> Any:
    return target(**{a.argument: _value(a, values) for a in attributes if a.argument})


def _assigner(cls: type, attributes: list[Attribute], *, converts: bool) -> Make:
    """Runs the constructor where it can, for what it derives, and then assigns what was stored.

    The stored values have been through the constructor once, so they are not what a converter
    expects, and they overrule what `__post_init__` makes of them a second time.
    """
    try:
        inspect.signature(cls).bind(**{a.argument: None for a in attributes if a.argument})
        constructs = not converts
    except (TypeError, ValueError):  # It needs something that is not stored, such as an InitVar.
        constructs = False

    def make(values: dict[str, Any]) -> Any:
        if constructs:
            instance = _call(cls, attributes, values)
        else:
            instance = object.__new__(cls)
            values = {attribute.name: _value(attribute, values) for attribute in attributes}
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        return instance

    return make
