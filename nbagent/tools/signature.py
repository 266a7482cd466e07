"""A tool's arguments: their JSON schema, and the way from a model's JSON to a Python call."""

from __future__ import annotations

import copy
import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

from nbagent.errors import ToolDefinitionError, ToolError, did_you_mean
from nbagent.messages import Json
from nbagent.tools.context import ToolContext
from nbagent.tools.objects import Scope, alternatives
from nbagent.tools.parameters import EMPTY, Parameter
from nbagent.tools.schemas import portable_hint, untitled, validator_of


class FunctionSignature:
    """A function's parameters, read from its type hints and its Google, NumPy or Sphinx docstring.

    `reworded` has descriptions that take the place of the parameters' own. `returns` is the end of
    `description` that comes from the docstring's section on the result.
    """

    def __init__(self, function: Callable[..., Any], name: str, reworded: Mapping[str, str] = {}) -> None:
        self._source = (function, name)
        self.reworded = dict(reworded)
        target, bound = innermost(function)
        summary, self.returns, described = read_docstring(inspect.getdoc(target) or "")
        self.description = (summary + self.returns).strip() if self.returns else summary
        self.parameters: dict[str, Parameter] = {}
        self.contexts: list[str] = []
        self.positional: list[str] = []
        try:
            declared = inspect.signature(function).parameters
        except (TypeError, ValueError):
            raise ToolDefinitionError(f"{name} has no signature to read. Wrap it in a def.") from None
        for each in declared.values():
            if each.name not in bound:
                self._add(each, target, described.get(each.name, ""))
        self.live = any(parameter.live for parameter in self.parameters.values())
        self._generated, self._definitions = _generate(self.parameters)

    def __reduce__(self) -> tuple[Any, ...]:
        # Validators do not survive the trip to a worker process, so it reads the function again.
        return type(self), (*self._source, self.reworded)

    @property
    def descriptions(self) -> dict[str, str]:
        """Each parameter's description, which may be empty."""
        return {name: each.description for name, each in self.parameters.items()}

    def described(self, texts: Mapping[str, str]) -> FunctionSignature:
        return FunctionSignature(*self._source, {**self.reworded, **texts})

    def _add(self, declared: inspect.Parameter, target: Any, description: str) -> None:
        name = declared.name
        refusal = f"{self._source[1]} cannot be a tool: parameter {name!r}"
        if declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            raise ToolDefinitionError(
                f"{refusal} takes any number of arguments. Name each one, or take a list or a dict."
            )
        if declared.kind is declared.POSITIONAL_ONLY:
            self.positional.append(name)
        try:
            hint = _resolve(declared.annotation, target)
            if ToolContext in alternatives(hint):
                self.contexts.append(name)
                return
            parameter = Parameter.of(portable_hint(hint), declared.default, description)
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".")
            raise ToolDefinitionError(
                f"{refusal} has a type that cannot be read ({reason}). Define it first, at the top level."
            ) from None
        if parameter is None:
            raise ToolDefinitionError(f"{refusal} is of type {hint!r}. Use a JSON type or a class.")
        parameter.description = self.reworded.get(name, parameter.description)
        self.parameters[name] = parameter

    def schema(self, scope: Scope) -> Json:
        parameters = self.parameters.items()
        properties = {name: each.schema(self._generated.get(name), scope) for name, each in parameters}
        required = [name for name, each in parameters if each.default is EMPTY]
        return {"type": "object", "properties": properties, "required": required, **self._definitions}

    def convert(self, args: Json, scope: Scope) -> Json:
        """Checked values for every parameter, defaults included. Raises `ToolError` with all faults."""
        values = {}
        faults = [
            f"{key!r:.80}: no such parameter.{did_you_mean(key, self.parameters)}".rstrip(".")
            for key in [key for key in args if key not in self.parameters][:10]
        ]
        for name, parameter in self.parameters.items():
            # Models often send null for an optional parameter that they mean to leave out.
            optional = parameter.default is not EMPTY and args.get(name) is None
            try:
                if name not in args:
                    raise ToolError("this parameter is required")
                values[name] = parameter.convert(args[name], scope)
            except ToolError as error:
                if optional:
                    values[name] = parameter.default
                else:
                    faults.append(f"{name}: {error}")
        if faults:
            raise ToolError("; ".join(faults))
        return values

    def call(self, function: Callable[..., Any], values: Json, context: ToolContext) -> Any:
        keywords = {**values, **dict.fromkeys(self.contexts, context)}
        return function(*[keywords.pop(name) for name in self.positional], **keywords)


class SchemaSignature:
    """Parameters that are given as a raw JSON schema. The function gets the arguments as keywords."""

    live = False
    returns = ""

    def __init__(self, schema: Json, function: Callable[..., Any], name: str) -> None:
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise ToolDefinitionError(f'The schema of {name} must be a dict with "type": "object".')
        self._schema: Json = {"type": "object", "properties": {}, **schema}
        self.contexts = _context_parameters(function)
        self._validator: Any = None

    def __getstate__(self) -> Json:
        return {**vars(self), "_validator": None}

    @property
    def descriptions(self) -> dict[str, str]:
        """Each parameter's description, which may be empty. A schema of `true` has no place for one."""
        properties = self._schema["properties"].items()
        return {name: each.get("description", "") for name, each in properties if isinstance(each, dict)}

    def described(self, texts: Mapping[str, str]) -> SchemaSignature:
        properties = dict(self._schema["properties"])
        for name in self.descriptions.keys() & texts.keys():
            properties[name] = {**properties[name], "description": texts[name]}
        made = copy.copy(self)
        vars(made)["_schema"] = {**self._schema, "properties": properties}
        return made

    def schema(self, scope: Scope) -> Json:
        return self._schema

    def convert(self, args: Json, scope: Scope) -> Json:
        if self._validator is None:
            self._validator = validator_of(self._schema)
        faults = [
            f"{'.'.join(map(str, error.absolute_path))}: {error.message:.300}".removeprefix(": ")
            for error in self._validator.iter_errors(args)
        ]
        if faults:
            raise ToolError("; ".join(faults[:10]))
        return args

    def call(self, function: Callable[..., Any], values: Json, context: ToolContext) -> Any:
        return function(**{**values, **dict.fromkeys(self.contexts, context)})


def innermost(function: Any) -> tuple[Any, set[str]]:
    """The function under any partials, and the keywords that they fixed, which the model may not change."""
    bound: set[str] = set()
    while isinstance(function, functools.partial):
        bound.update(function.keywords)
        function = function.func
    if not inspect.isroutine(function) and not inspect.isclass(function) and not function.__doc__:
        return function.__call__, bound
    return function, bound


def _context_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        declared = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in declared if "ToolContext" in str(each.annotation)]


def _resolve(annotation: Any, target: Any) -> Any:
    if annotation is EMPTY or isinstance(annotation, type):
        return annotation
    target = inspect.unwrap(target)
    if not inspect.isroutine(target):
        target = target.__init__ if inspect.isclass(target) else target.__call__
    holder = types.SimpleNamespace(__annotations__={"hint": annotation})
    return typing.get_type_hints(holder, getattr(target, "__globals__", {}), include_extras=True)["hint"]


def read_docstring(text: str) -> tuple[str, str, dict[str, str]]:
    """The description, what is added to it about the result, and each parameter's description."""
    if "\n" not in text:
        return text, "", {}

    import docstring_parser

    try:
        parsed = docstring_parser.parse(text)
    except docstring_parser.ParseError:
        return text, "", {}
    described = {
        name.strip(): " ".join((each.description or "").split())
        for each in parsed.params
        for name in each.arg_name.split(",")
    }
    returns = ""
    if parsed.returns and parsed.returns.description:
        returns = f"\n\nReturns: {parsed.returns.description}".rstrip()
    return (parsed.description or "").strip(), returns, described


def _generate(parameters: dict[str, Parameter]) -> tuple[dict[str, Json], Json]:
    """The schemas that come from pydantic, by parameter, and the definitions that they share."""
    adapters: Any = [(name, "validation", each.adapter) for name, each in parameters.items() if each.adapter]
    if not adapters:
        return {}, {}

    from pydantic import TypeAdapter

    schemas, shared = TypeAdapter.json_schemas(adapters)
    whole = untitled({"properties": {name: schema for (name, _), schema in schemas.items()}, **shared})
    return whole.pop("properties"), whole
