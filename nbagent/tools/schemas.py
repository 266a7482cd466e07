"""Making Python types and pydantic's JSON schemas fit for a model."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import json
import sys
import threading
import types
import typing
from collections import deque
from collections.abc import Mapping
from typing import Any

from nbagent.messages import Json
from nbagent.optional import is_a
from nbagent.tools import hints

_MAPS = ("properties", "patternProperties", "$defs")
_DATA = ("default", "const", "enum", "examples")
_IRI_GRAMMAR = "rfc3987_syntax"
_PYDANTIC_HOOK = "__get_pydantic_core_schema__"
_hooking = threading.RLock()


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


def adapter_for(hint: Any) -> Any:
    """pydantic's `TypeAdapter`. Before Python 3.12 it refuses a `typing.TypedDict`, however deep it lies.

    So for as long as pydantic reads the hint, each of those points it to a twin that it does take.
    """
    from pydantic import TypeAdapter

    refused = [] if sys.version_info >= (3, 12) else filter(typing.is_typeddict, hints.classes_in(hint))
    with _hooking, contextlib.ExitStack() as undoing:
        for each in refused:
            if not hasattr(each, _PYDANTIC_HOOK):
                setattr(each, _PYDANTIC_HOOK, functools.partial(_schema_of_twin, _twin(each)))
                undoing.callback(delattr, each, _PYDANTIC_HOOK)
        return TypeAdapter(hint)


def _twin(record: Any) -> Any:
    import typing_extensions

    fields = hints.fields_of(record)
    for name in record.__optional_keys__:
        if typing.get_origin(fields[name]) not in (typing.Required, typing.NotRequired):
            fields[name] = typing.NotRequired[fields[name]]
    bases: list[Any] = [typing_extensions.TypedDict]
    if variables := getattr(record, "__parameters__", ()):
        generic: Any = typing.Generic
        bases.append(generic[variables])
    body = {"__annotations__": fields, "__doc__": record.__doc__, "__module__": record.__module__}
    return types.new_class(record.__name__, tuple(bases), exec_body=lambda names: names.update(body))


def _schema_of_twin(twin: Any, source: Any, handler: Any) -> Any:
    arguments = typing.get_args(source)
    return handler.generate_schema(twin[arguments] if arguments else twin)


def in_order(value: Any, written: Any) -> Any:
    """`written` is the value as JSON. This sorts what were sets, whose order changes with the hash seed."""
    if isinstance(value, Mapping) and isinstance(written, dict) and len(value) == len(written):
        return {key: in_order(item, written[key]) for item, key in zip(value.values(), written, strict=True)}
    if isinstance(written, dict) and (
        dataclasses.is_dataclass(value) or is_a(value, "pydantic", "BaseModel")
    ):
        fields = getattr(type(value), "model_fields", {})
        names = {each.serialization_alias: name for name, each in fields.items()}
        return {
            key: in_order(getattr(value, names.get(key) or key, None), each) for key, each in written.items()
        }
    if isinstance(value, list | tuple | deque | set | frozenset) and isinstance(written, list):
        items = [in_order(*pair) for pair in zip(value, written, strict=False)]
        # A number's hash has no seed, and recordings hold sets of numbers in Python's order.
        if isinstance(value, set | frozenset) and not all(type(each) in (int, float, bool) for each in value):
            items.sort(key=lambda item: json.dumps(item, sort_keys=True))
        return items if len(items) == len(written) else written
    return written


@functools.cache
def schema_writer() -> Any:
    """pydantic's writer of JSON schemas, with the defaults of fields `in_order`."""
    from pydantic.json_schema import GenerateJsonSchema

    class Writer(GenerateJsonSchema):
        def encode_default(self, dft: Any) -> Any:
            return in_order(dft, super().encode_default(dft))

    return Writer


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
