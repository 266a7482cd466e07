"""What a model plainly meant by a value that does not fit its schema.

Models write JSON inside a string, put numbers in quotes, and send `null` for what they mean to leave out.
Nothing here checks a value: whoever does that is given the result, and may still refuse it.
"""

from __future__ import annotations

import contextlib
import json
from typing import Any

from nbagent import syntax
from nbagent.messages import Json

_TYPES: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_NEVER_NULL_AS_TEXT = ("date", "date-time", "time", "duration", "uuid")
# A schema may refer to itself, and so may a value go on.
_MOST_LEVELS = 30


def as_meant(value: Any, schema: Json) -> Any:
    """The value as the schema wants it. Wherever the schema takes a string, a string stays as it is."""
    try:
        return _Reader(schema).read(value, schema, _MOST_LEVELS)
    except (AttributeError, LookupError, TypeError):  # A schema from a server can have any shape.
        return value


def decoded(text: str) -> Any:
    """The data that a text spells in JSON, or as Python prints it; otherwise the text."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
        return decoded(value) if isinstance(value, str) else value
    if text.strip() == "None" or text.lstrip().startswith(("[", "{")):
        refusals = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
        with contextlib.suppress(*refusals):
            return json.loads(json.dumps(syntax.literal(text), allow_nan=False))
    return text


class _Reader:
    def __init__(self, root: Json) -> None:
        self._root = root

    def read(self, value: Any, schema: object, levels: int) -> Any:
        if not levels or not isinstance(value, str | list | dict):
            return value
        options = self._options(schema, ())
        if isinstance(value, str) and not any(_takes(each, value) for each in options):
            value = _unquoted(value, options)
        fitting = [each for each in options if _takes(each, value)]
        readings: list[Any]
        if isinstance(value, list) and fitting:
            readings = [self._list(value, each, levels - 1) for each in fitting]
        elif isinstance(value, dict) and (fitting := [each for each in fitting if _could_be(each, value)]):
            readings = [self._object(value, each, levels - 1) for each in fitting]
        else:
            return value
        # If one member of a union takes it as it is, such as a list of strings, then that is what was meant.
        return value if value in readings else readings[0]

    def _list(self, items: list[Any], schema: Json, levels: int) -> list[Any]:
        first, rest = schema.get("prefixItems", []), schema.get("items")
        if isinstance(rest, list):  # A tuple, as older drafts write it.
            first, rest = rest, schema.get("additionalItems")
        schemas = [*first, *[rest] * len(items)]
        return [self.read(item, each, levels) for item, each in zip(items, schemas, strict=False)]

    def _object(self, members: Json, schema: Json, levels: int) -> Json:
        properties, read = schema.get("properties", {}), {}
        for name, given in members.items():
            own = properties.get(name, schema.get("additionalProperties"))
            read[name] = self.read(given, own, levels)
            is_optional = name in properties and name not in schema.get("required", ())
            if read[name] is None and is_optional and not self._takes_null(own):
                del read[name]
        return read

    def _takes_null(self, schema: object) -> bool:
        return any(_takes(each, None) for each in self._options(schema, ()))

    def _options(self, schema: object, inside: tuple[str, ...]) -> list[Json]:
        """The schemas of which a value must fit one, with no unions or references at their top."""
        if not isinstance(schema, dict):
            return [{}]
        demands = [self._options(each, inside) for each in schema.get("allOf", ())]
        if (reference := schema.get("$ref")) and reference not in inside:
            demands.append(self._options(self._target(reference), (*inside, reference)))
        for union in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            demands.append([option for each in union for option in self._options(each, inside)])
        options = [schema]
        for choices in demands:
            options = [_both(one, other) for one in options for other in choices]
        return options

    def _target(self, reference: str) -> object:
        if not reference.startswith("#"):
            return None
        found: Any = self._root
        for step in reference.split("/")[1:]:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
        return found


def _both(one: Json, other: Json) -> Json:
    properties = {**one.get("properties", {}), **other.get("properties", {})}
    required = [*one.get("required", ()), *other.get("required", ())]
    return {**one, **other, "properties": properties, "required": required}


def _takes(schema: Json, value: object) -> bool:
    """Whether the value is of the schema's type, and among its choices if it has any."""
    if "const" in schema or "enum" in schema:
        choices = [schema["const"]] if "const" in schema else schema["enum"]
        return any(value == each and isinstance(value, bool) == isinstance(each, bool) for each in choices)
    if value == "null" and schema.get("format") in _NEVER_NULL_AS_TEXT:
        return False
    named = schema.get("type") or _implied_types(schema)
    named = [named] if isinstance(named, str) else named
    return _TYPES.get(type(value)) in named or (type(value) is int and "number" in named)


def _implied_types(schema: Json) -> list[str]:
    return ["object"] if schema.get("properties") else list(_TYPES.values())


def _could_be(schema: Json, members: Json) -> bool:
    """Whether an object has what tells this member of a union from the others."""
    tags = {
        name: each
        for name, each in schema.get("properties", {}).items()
        if isinstance(each, dict) and isinstance(each.get("const", each.get("enum", [0])[0]), str)
    }
    given = (name for name in tags if name in members and name in schema.get("required", ()))
    has_all = members.keys() >= set(schema.get("required", ()))
    return has_all and all(_takes(tags[name], members[name]) for name in given)


def _unquoted(text: str, options: list[Json]) -> Any:
    """What the text spells, if one of the options takes that. `null` may stand for a missing value too."""
    spelt = decoded(text)
    if spelt is None:
        return None
    readings = [] if isinstance(spelt, str) else [spelt]
    for value in [*readings, *_single_values(text)]:
        if any(_takes(each, value) for each in options):
            return value
    return text


def _single_values(text: str) -> list[Any]:
    """The numbers and truth values that a function's parameter would take this text for."""
    from pydantic_core import SchemaValidator

    found = []
    for schema in ({"type": "int"}, {"type": "float", "allow_inf_nan": False}, {"type": "bool"}):
        with contextlib.suppress(ValueError):
            found.append(SchemaValidator(schema).validate_python(text))
    return found
