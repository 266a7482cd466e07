"""One parameter of a function: how it is offered to the model, and how an argument is checked."""

from __future__ import annotations

import inspect
import json
import types
import typing
from dataclasses import dataclass
from typing import Any

from nbagent.errors import ToolError
from nbagent.history.handles import HANDLE
from nbagent.messages import Json
from nbagent.tools.objects import LiveType, Scope, alternatives

EMPTY: Any = inspect.Parameter.empty

# These need only pydantic's core, which loads in a tenth of the time that pydantic does.
_PLAIN = {int: "integer", float: "number", str: "string", bool: "boolean"}


@dataclass(slots=True)
class Parameter:
    """`validator` checks a JSON argument, and `live` one that names an object. A union may need both."""

    hint: Any
    default: Any
    description: str
    validator: Any = None
    live: LiveType | None = None

    @classmethod
    def of(cls, hint: Any, default: Any, description: str) -> Parameter | None:
        """Gives `None` if the hint fits neither JSON nor any object."""
        if type(default).__name__ == "FieldInfo":
            hint = typing.Annotated[Any if hint is EMPTY else hint, default]
            default = EMPTY if default.is_required() else default.get_default(call_default_factory=True)
        notes = (getattr(note, "description", note) for note in getattr(hint, "__metadata__", ()))
        description = next((note for note in notes if isinstance(note, str)), description)
        if hint in (EMPTY, Any, object):
            return cls(hint, default, description)
        if (validator := _validator(hint)) is not None:
            return cls(hint, default, description, validator)
        plain = [member for member in alternatives(hint) if _validator(member) is not None]
        objects = [member for member in alternatives(hint) if member not in plain]
        if plain and plain != [types.NoneType]:
            validator = _validator(typing.Union[tuple(plain)])  # noqa: UP007
        if objects and (live := LiveType.of(typing.Union[tuple(objects)])):  # noqa: UP007
            return cls(hint, default, description, validator, live)
        return None

    @property
    def adapter(self) -> Any:
        """The pydantic adapter that the schema comes from, if this parameter needs one."""
        return self.validator if hasattr(self.validator, "json_schema") else None

    def schema(self, generated: Json | None, scope: Scope) -> Json:
        """This parameter's JSON schema. `generated` is what pydantic made from `adapter`, if anything."""
        if self.live and self.validator is None:
            return self.live.schema(scope, self.description)
        if generated is not None:
            schema = dict(generated)
        elif self.validator is not None:
            schema = {"type": next(_PLAIN[kind] for kind in _PLAIN if kind.__name__ == self.validator.title)}
        else:
            guess = _PLAIN.get(float if type(self.default) is int else type(self.default))
            schema = {"type": guess} if guess and self.hint is EMPTY else {}
        if self.live:
            schema = {"anyOf": [self.live.schema(scope, ""), schema]}
        if self.description:
            schema["description"] = self.description
        if self.default is not EMPTY and (default := self._json_default()) is not None:
            schema["default"] = default
        return schema

    def _json_default(self) -> Any:
        try:
            default = self.default
            if self.adapter:
                default = self.adapter.dump_python(default, mode="json", warnings=False)
            return json.loads(json.dumps(default, allow_nan=False))
        except (TypeError, ValueError):
            return None

    def convert(self, given: Any, scope: Scope) -> Any:
        """The value for the function. Raises `ToolError`, saying what is wrong with `given`."""
        if self.live:
            if given is None and types.NoneType in alternatives(self.hint):
                return None
            try:
                return self.live.resolve(given, scope)
            except ToolError:
                if self.validator is None:
                    raise
        is_handle = isinstance(given, str) and (HANDLE.fullmatch(given) or given in scope.handles)
        if self.validator is None:
            return scope.held(given) if is_handle else given
        try:
            if is_handle:
                return self.validator.validate_python(scope.held(given))
            return self.validator.validate_json(json.dumps(given))
        except ValueError as error:
            raise ToolError(explain(error)) from None


def explain(error: ValueError) -> str:
    """A validation error in one line, without pydantic's links."""
    if not hasattr(error, "errors"):
        return str(error)
    found = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in found)


def _validator(hint: Any) -> Any:
    """Something with `validate_json` and `validate_python`, or `None` if JSON cannot hold the type."""
    if type(hint) is type and hint in _PLAIN:
        from pydantic_core import SchemaValidator

        return SchemaValidator({"type": hint.__name__})

    from pydantic import PydanticUserError, TypeAdapter

    if any(typing.get_origin(member) is type or member is type for member in alternatives(hint)):
        return None
    try:
        adapter = TypeAdapter(hint)
        adapter.json_schema()
    except PydanticUserError as error:
        if error.code in ("typed-dict-version", "class-not-fully-defined"):
            raise
        return None
    return adapter
