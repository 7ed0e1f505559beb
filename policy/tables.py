"""Tables of settings, and reading one so that a fault names its key."""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeGuard, Union, get_args, get_origin

import msgspec
from msgspec import Struct, structs

# Marks a type that people may also spell as text.
OR_TEXT = msgspec.Meta(extra_json_schema={"$text": True})

_EXPECTED = {str: "text, in quotes", bool: "true or false", int: "a whole number", float: "a number"}


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # The fields that were stated. Layers join only those, and a command's empty list differs from none.
    given: frozenset[str] = frozenset()

    def changed(self, **values: Any) -> Self:
        return structs.replace(self, given=self.given.union(values), **values)

    def check(self) -> None:
        """Raises ValueError if values that are each valid do not fit together."""


class Before:
    """Marks a type whose value, as people spell it, passes through a function before it is read."""

    def __init__(self, apply: Callable[[Any], Any]) -> None:
        self.apply = apply


class After:
    """Marks a type whose value is then checked or made normal by a function, which may raise ValueError."""

    def __init__(self, apply: Callable[[Any], Any]) -> None:
        self.apply = apply


class Misfit(Exception):
    def __init__(
        self,
        fault: Literal["unknown", "missing", "wrong"],
        path: tuple[str, ...],
        value: object = None,
        reason: str = "",
        choices: tuple[str, ...] = (),
    ) -> None:
        self.fault = fault
        self.path = path
        self.value = value
        self.reason = reason
        # What could have stood in the place of the key, or of the value.
        self.choices = choices


def is_table(kind: object) -> TypeGuard[type[Table]]:
    return isinstance(kind, type) and issubclass(kind, Table)


@cache
def keys(table: type[Table]) -> dict[str, str]:
    """Each field's name, and its key in a file."""
    spelt = zip(table.__struct_fields__, table.__struct_encode_fields__, strict=True)
    return {name: key for name, key in spelt if name != "given"}


def read(kind: Any, value: object, path: tuple[str, ...] = ()) -> Any:
    """`value` as the type `kind`. msgspec alone would not say under which name in a table it failed."""
    try:
        return _read(kind, value, path)
    except ValueError as error:
        raise Misfit("wrong", path, value, str(error)) from None


def _read(kind: Any, value: Any, path: tuple[str, ...]) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        for mark in parts[1:]:
            value = mark.apply(value) if isinstance(mark, Before) else value
        value = read(parts[0], value, path)
        for mark in parts[1:]:
            value = mark.apply(value) if isinstance(mark, After) else value
        return value
    if origin in (Union, UnionType):
        arms = [arm for arm in parts if arm is not NoneType]
        return read(type(value) if type(value) in arms else arms[0], value, path)
    if origin is tuple:
        if not isinstance(value, list | tuple):
            raise ValueError("expected a list, in square brackets")
        return tuple(read(parts[0], item, path) for item in value)
    if origin is dict or is_table(kind):
        if not isinstance(value, Mapping):
            raise ValueError("expected a table")
        if origin is not dict:
            return _read_table(kind, value, path)
        return {read(parts[0], k, (*path, k)): read(parts[1], item, (*path, k)) for k, item in value.items()}
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        choices = tuple(map(str, kind if isinstance(kind, type(Enum)) else parts))
        expected = _EXPECTED.get(kind) or " or ".join(choices)
        raise Misfit("wrong", path, value, f"expected {expected}", choices) from None


def _read_table(table: type[Table], data: Mapping[str, Any], path: tuple[str, ...]) -> Table:
    fields = _fields(table)
    for key in data:
        if key not in fields:
            raise Misfit("unknown", (*path, key), choices=tuple(fields))
    values = {fields[key].name: read(fields[key].type, item, (*path, key)) for key, item in data.items()}
    for key, field in fields.items():
        if field.required and key not in data:
            raise Misfit("missing", (*path, key))
    made = table(given=frozenset(values), **values)
    made.check()
    return made


@cache
def _fields(table: type[Table]) -> dict[str, structs.FieldInfo]:
    return {field.encode_name: field for field in structs.fields(table) if field.name in keys(table)}


def json_schema(table: type[Table]) -> dict[str, Any]:
    defined = msgspec.json.schema(table)["$defs"]
    for properties in (each.get("properties", {}) for each in defined.values()):
        properties.pop("given", None)
        for described in properties.values():
            # TOML has no null, and the defaults of a table are those of its keys.
            if isinstance(described.get("default"), dict | NoneType):
                described.pop("default", None)
            for arm in described.get("anyOf", [described]):
                if arm.pop("$text", False):
                    arm["type"] = ["string", arm["type"]]
    root = defined.pop(table.__name__)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": defined}
