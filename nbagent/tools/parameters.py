"""One parameter of a function: how it is offered to the model, and how an argument is checked."""

from __future__ import annotations

import collections.abc
import contextlib
import enum
import inspect
import json
import os
import types
import typing
from dataclasses import dataclass
from typing import Any

from nbagent.errors import ToolError
from nbagent.history.handles import HANDLE
from nbagent.messages import Json
from nbagent.tools.hints import union
from nbagent.tools.meaning import as_meant, decoded
from nbagent.tools.numpy_hints import as_array, with_numbers
from nbagent.tools.objects import LiveType, Scope, alternatives
from nbagent.tools.schemas import adapter_for, in_order

EMPTY: Any = inspect.Parameter.empty

# These need only pydantic's core, which loads in a tenth of the time that pydantic does.
_PLAIN = {int: "integer", float: "number", str: "string", bool: "boolean"}
_LISTS = (list, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Collection)
_DICTS = (dict, collections.abc.Mapping, collections.abc.MutableMapping)


@dataclass(slots=True)
class Parameter:
    """`validator` checks a JSON argument, and `live` one that names an object. A union may need both.

    One that `is_loose` has a hint that was simplified, so the function is left to judge what does not
    fit. `matched_as` is the parameter as recordings and evaluations know it, if the model is offered more.
    """

    hint: Any
    default: Any
    description: str
    validator: Any = None
    live: LiveType | None = None
    is_loose: bool = False
    matched_as: Parameter | None = None

    @classmethod
    def of(cls, hint: Any, default: Any, description: str) -> Parameter | None:
        """Gives `None` if the hint fits neither JSON nor any object."""
        hint, default, description = _unpacked(hint, default, description)
        made = cls._typed(hint, default, description)
        if (made is None or made.live) and (numeric := with_numbers(hint)) is not hint:
            wider = cls._typed(numeric, default, description)
            if wider:
                wider.matched_as = made
                return wider
        return made

    @classmethod
    def loosely(cls, hint: Any, default: Any, description: str) -> Parameter:
        """For any hint at all, such as a library's union of a dozen kinds, some of them unknown."""
        hint, default, description = _unpacked(hint, default, description)
        members = [_simplified(each) for each in alternatives(with_numbers(hint)) if not _is_sentinel(each)]
        plain = [each for each in members if _is_json(each)]
        objects = [each for each in members if each not in plain and LiveType.of(each)]
        # Functions are offered only where nothing else will do, since whoever names one has it run.
        if any(each is not types.NoneType and not _is_function(each) for each in plain + objects):
            objects = [each for each in objects if not _is_function(each)]
        is_open = Any in members or len(plain) + len(objects) == 0
        validator = None
        if is_open:
            validator = _validator(Any)
        elif plain and plain != [types.NoneType]:
            validator = _validator(union(plain))
        live = LiveType.of(union(objects)) if objects else None
        return cls(union(members or [Any]), default, description, validator, live, is_loose=True)

    @classmethod
    def _typed(cls, hint: Any, default: Any, description: str) -> Parameter | None:
        if hint in (EMPTY, Any, object):
            return cls(hint, default, description)
        if (validator := _validator(hint)) is not None:
            return cls(hint, default, description, validator)
        plain = [member for member in alternatives(hint) if _validator(member) is not None]
        objects = [member for member in alternatives(hint) if member not in plain]
        if plain and plain != [types.NoneType]:
            validator = _validator(union(plain))
        if objects and (live := LiveType.of(union(objects))):
            return cls(hint, default, description, validator, live)
        return None

    def without_sentinel(self) -> Parameter:
        """Without the library's own "not given", which means nothing to a model."""
        if _is_sentinel(type(self.default)) and len(alternatives(self.hint)) > 1:
            return self.loosely(self.hint, self.default, self.description)
        return self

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
            schema = self._guessed_schema()
        if self.live and not self.is_loose:
            schema = {"anyOf": [self.live.schema(scope, ""), schema]}
        elif self.live and self.live.offered(scope):
            schema = {"anyOf": [self.live.schema(scope, ""), *schema.get("anyOf", [schema])]}
        if self.description:
            schema["description"] = self.description
        if self.default is not EMPTY and (default := self._json_default()) is not None:
            schema["default"] = default
        return schema

    def _guessed_schema(self) -> Json:
        guess = _PLAIN.get(float if type(self.default) is int else type(self.default))
        return {"type": guess} if guess and self.hint is EMPTY else {}

    def _json_default(self) -> Any:
        try:
            default = self.default
            if self.is_loose and _is_sentinel(type(default)):
                return None
            if self.adapter:
                default = in_order(default, self.adapter.dump_python(default, mode="json", warnings=False))
            return json.loads(json.dumps(default, allow_nan=False))
        except (TypeError, ValueError):
            return None

    def convert(self, given: Any, scope: Scope) -> Any:
        """The value for the function. Raises `ToolError`, saying what is wrong with `given`."""
        try:
            return self._converted(given, scope)
        except ToolError:
            if self.matched_as is None:
                raise
        if isinstance(given, str):
            with contextlib.suppress(ToolError):  # `ArrayLike` itself would take "[1, 2]" for bytes.
                return self._converted(decoded(given), scope)
        return self.matched_as.convert(given, scope)  # It takes variables, and recordings hold its refusals.

    def _converted(self, given: Any, scope: Scope) -> Any:
        if self.live:
            if given is None and types.NoneType in alternatives(self.hint):
                return None
            try:
                return self.live.resolve(given, scope)
            except ToolError:
                with contextlib.suppress(ValueError):
                    if (array := as_array(given, self.hint)) is not None and self._wants_array(given):
                        return array
                if self.validator is None:
                    raise
        is_handle = isinstance(given, str) and (HANDLE.fullmatch(given) or given in scope.handles)
        if self.validator is None:
            return scope.held(given) if is_handle else self._untyped(given)
        if self.is_loose and isinstance(given, bool):  # It would be taken for a number.
            return given
        try:
            if is_handle:
                return self.validator.validate_python(scope.held(given))
            return self.validator.validate_json(json.dumps(given))
        except ValueError as error:
            if self.is_loose and is_handle:
                return scope.held(given)
            if self.is_loose and isinstance(given, int | float | list | dict):
                return given
            raise ToolError(explain(error)) from None

    def _wants_array(self, given: object) -> bool:
        """Whether no other member of its union takes this list."""
        try:
            return self.validator is None or self.validator.validate_json(json.dumps(given)) is None
        except ValueError:
            return True

    def _untyped(self, given: Any) -> Any:
        """A parameter without a hint takes anything, but the model was told the type of its default."""
        if not (schema := self._guessed_schema()):
            return given
        meant = as_meant(given, schema)
        return self.default if meant is None else meant


def explain(error: ValueError) -> str:
    """A validation error in one line, without pydantic's links."""
    if not hasattr(error, "errors"):
        return str(error)
    found = error.errors(include_url=False, include_input=False)[:10]
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in found)


def _unpacked(hint: Any, default: Any, description: str) -> tuple[Any, Any, str]:
    """With what a `Field` or `Annotated` says taken into account."""
    if type(default).__name__ == "FieldInfo":
        hint = typing.Annotated[Any if hint is EMPTY else hint, default]
        default = EMPTY if default.is_required() else default.get_default(call_default_factory=True)
    notes = (getattr(note, "description", note) for note in getattr(hint, "__metadata__", ()))
    return hint, default, next((note for note in notes if isinstance(note, str)), description)


def _simplified(member: Any) -> Any:
    """A member of a library's union as what a model would write for it."""
    kind, arguments = typing.get_origin(member) or member, typing.get_args(member)
    if kind is collections.abc.Hashable:
        return str | int | float
    if kind in (os.PathLike, bytes, complex):
        return float if kind is complex else str
    if kind in _LISTS:  # pydantic would make an iterator, which can be read only once.
        return list[_item(arguments[0] if arguments else Any)]  # type: ignore[misc]
    if kind in _DICTS and arguments:
        return dict[str, _item(arguments[-1])]  # type: ignore[misc]
    return member if isinstance(kind, type) or kind is typing.Literal else Any


def _item(hint: Any) -> Any:
    members = [_simplified(each) for each in alternatives(hint)]
    plain = [each for each in members if _is_json(each)]
    return Any if Any in plain else union(plain or members)


def _is_json(hint: Any) -> bool:
    try:
        return _validator(hint) is not None
    except Exception:
        return False


def _is_function(hint: Any) -> bool:
    """Also true of a tuple that begins with one, as for pandas' `pipe`."""
    if typing.get_origin(hint) is tuple and typing.get_args(hint):
        return _is_function(typing.get_args(hint)[0])
    return (typing.get_origin(hint) or hint) in (collections.abc.Callable, type)


def _is_sentinel(hint: Any) -> bool:
    """Whether it is the type of a library's own "not given", which is an enum of one member."""
    if typing.get_origin(hint) is typing.Literal:
        return all(_is_sentinel(type(each)) for each in typing.get_args(hint))
    return isinstance(hint, enum.EnumType) and len(hint) == 1


def _validator(hint: Any) -> Any:
    """Something with `validate_json` and `validate_python`, or `None` if JSON cannot hold the type."""
    if type(hint) is type and hint in _PLAIN:
        from pydantic_core import SchemaValidator

        return SchemaValidator({"type": hint.__name__})

    from pydantic import PydanticUserError

    if any(typing.get_origin(member) is type or member is type for member in alternatives(hint)):
        return None
    try:
        adapter = adapter_for(hint)
        adapter.json_schema()
    except PydanticUserError as error:
        if error.code in ("typed-dict-version", "class-not-fully-defined"):
            raise
        return None
    return adapter
