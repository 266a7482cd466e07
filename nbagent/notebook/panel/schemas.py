"""What a JSON schema asks for, in words and by example. It may come from an MCP server, in any shape."""

from __future__ import annotations

from nbagent.messages import Json

_FORMATS = {
    "date": "2025-01-31",
    "date-time": "2025-01-31T14:30:00",
    "time": "14:30:00",
    "duration": "PT1H30M",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "email": "name@example.com",
    "uri": "https://example.com",
}
_SAMPLES: dict[str | None, object] = {"integer": 1, "number": 1.5, "boolean": True}
# A schema may refer to itself.
_MOST_LEVELS = 3


def plain(schema: object, whole: Json) -> Json:
    """Look through `X | None`, and through a reference to the schema's own definitions."""
    if not isinstance(schema, dict):
        return {}
    members = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(members) == 1 and isinstance(members[0], dict):
        schema = {**members[0], **schema}
    target = whole.get("$defs", {}).get(str(schema.get("$ref")).removeprefix("#/$defs/"))
    return {**target, **schema} if isinstance(target, dict) else dict(schema)


def type_of(schema: Json) -> str | None:
    given = schema.get("type")
    return given if isinstance(given, str) else None


def has_members(schema: Json) -> bool:
    """Whether it is an object whose members all have names."""
    members = schema.get("properties")
    is_object = type_of(schema) == "object" and not schema.get("additionalProperties")
    return is_object and isinstance(members, dict) and bool(members)


def kind(schema: Json, whole: Json) -> str:
    """Such as "integer", "date" or "list of dates"."""
    if type_of(schema) == "array":
        item = plain(schema.get("items"), whole)
        return f"list of {_word(item)}s" if type_of(item) else "list"
    return _word(schema)


def _word(schema: Json) -> str:
    if type_of(schema) == "string" and "format" in schema:
        return str(schema["format"])
    return type_of(schema) or "JSON or text"


def shape(schema: Json) -> str:
    """How to write a string that has a format; empty for any other."""
    sample = _FORMATS.get(str(schema.get("format")))
    return f"such as {sample}" if sample else ""


def example(schema: Json, whole: Json, level: int = 0) -> object:
    def inner(member: object) -> object:
        return example(plain(member, whole), whole, level + 1)

    if level > _MOST_LEVELS:
        return "…"
    if isinstance(choices := schema.get("enum"), list) and choices:
        return choices[0]
    if has_members(schema):
        return {name: inner(each) for name, each in schema["properties"].items()}
    if type_of(schema) == "object":
        return {"key": inner(schema.get("additionalProperties"))}
    if type_of(schema) == "array":
        fixed = schema.get("prefixItems")
        return list(map(inner, fixed if isinstance(fixed, list) else [schema.get("items")]))
    return _FORMATS.get(str(schema.get("format"))) or _SAMPLES.get(type_of(schema), "text")
