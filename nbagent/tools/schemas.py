"""Making Python types and pydantic's JSON schemas fit for a model."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types
import typing
from typing import Any

from nbagent.messages import Json

_MAPS = ("properties", "patternProperties", "$defs")
_DATA = ("default", "const", "enum", "examples")
_IRI_GRAMMAR = "rfc3987_syntax"


def untitled(schema: Json) -> Json:
    """The schema without titles, which only repeat names, and with definitions written in place.

    Small models and some servers do not follow `$ref`. Only recursive definitions stay behind one.
    """
    definitions = schema.get("$defs", {})
    recursive: dict[str, Any] = {}

    def clean(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [clean(each, inside) for each in node]
        if not isinstance(node, dict):
            return node
        name = str(node.get("$ref", "")).removeprefix("#/$defs/")
        if name in definitions and name not in inside:
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            return clean({**definitions[name], **siblings}, (*inside, name))
        if name in definitions and name not in recursive:
            recursive[name] = {}
            recursive[name] = clean(definitions[name], (name,))
        cleaned = {}
        for key, value in node.items():
            if key in _MAPS:
                cleaned[key] = {field: clean(each, inside) for field, each in value.items()}
            elif key not in ("title", "discriminator"):
                cleaned[key] = value if key in _DATA else clean(value, inside)
        return cleaned

    result: Json = clean({key: value for key, value in schema.items() if key != "$defs"}, ())
    return {**result, "$defs": recursive} if recursive else result


def portable_hint(hint: Any, inside: tuple[Any, ...] = ()) -> Any:
    """The hint with each `typing.TypedDict` remade, since pydantic refuses those before Python 3.12."""
    if sys.version_info >= (3, 12) or hint in inside:
        return hint
    if typing.is_typeddict(hint):
        import typing_extensions

        fields = {
            name: portable_hint(each, (*inside, hint))
            for name, each in typing.get_type_hints(hint, include_extras=True).items()
        }
        for name in hint.__optional_keys__:
            if typing.get_origin(fields[name]) not in (typing.Required, typing.NotRequired):
                fields[name] = typing.NotRequired[fields[name]]
        make: Any = typing_extensions.TypedDict
        remade = make(hint.__name__, fields)
        remade.__doc__ = hint.__doc__
        return remade
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    changed = tuple(portable_hint(each, inside) for each in arguments)
    if all(new is old for new, old in zip(changed, arguments, strict=True)):
        return hint
    generic: Any = typing.Union if origin is types.UnionType else origin
    return generic[changed[0] if len(changed) == 1 else changed]


def validator_of(schema: Json) -> Any:
    """A jsonschema validator that never fetches a `$ref`."""
    if "jsonschema" not in sys.modules and _IRI_GRAMMAR not in sys.modules:
        _import_jsonschema_quickly()
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    return validators.validator_for(schema, default=Draft202012Validator)(schema, registry=Registry())


def _import_jsonschema_quickly() -> None:
    """jsonschema imports a package, installed with Jupyter, that spends seconds compiling a grammar.

    It gets a stand-in, which imports the real one if some other program ever checks an IRI's format.
    """
    if not importlib.util.find_spec(_IRI_GRAMMAR):
        return

    def is_valid_syntax(*args: object) -> object:
        return importlib.import_module(_IRI_GRAMMAR).is_valid_syntax(*args)

    stand_in = types.ModuleType(_IRI_GRAMMAR)
    vars(stand_in)["is_valid_syntax"] = is_valid_syntax
    try:
        sys.modules[_IRI_GRAMMAR] = stand_in
        importlib.import_module("jsonschema")
    finally:
        sys.modules.pop(_IRI_GRAMMAR, None)
