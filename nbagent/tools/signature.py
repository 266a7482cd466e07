"""A tool's arguments: their JSON schema, and the way from a model's JSON to a Python call."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Any

from nbagent.errors import ToolDefinitionError, ToolError, did_you_mean
from nbagent.messages import Json
from nbagent.tools import hints
from nbagent.tools.context import ToolContext
from nbagent.tools.objects import Scope, alternatives
from nbagent.tools.parameters import EMPTY, Parameter
from nbagent.tools.reloaded import with_current_hints
from nbagent.tools.schemas import schema_writer, untitled, validator_of

_Declared = inspect.Parameter
# What is known of a built-in that does not tell its parameters.
_UNTOLD = inspect.Signature([_Declared("args", _Declared.VAR_POSITIONAL)])
_STARS: dict[object, str] = {_Declared.VAR_POSITIONAL: "*", _Declared.VAR_KEYWORD: "**"}
_KEY_MARKS = (typing.Required, typing.NotRequired)
# The default of a keyword that is passed only if the model gives it.
_ABSENT = object()
_PASSED_ON = ("", "args", "kwargs", "kwds", "kws", "kw")


class FunctionSignature:
    """A function's parameters, read from its type hints and its Google, NumPy or Sphinx docstring.

    `reworded` has descriptions that take the place of the parameters' own. `returns` is the end of
    `description` that comes from the docstring's section on the result.

    `*rows` is offered as a list, and `starred` has its name. `**filters` lets the model add keywords, which
    `extra` checks. A bare `*args` or `**kwargs` beside named parameters tells the model nothing, and is
    left out.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        reworded: Mapping[str, str] = {},
        carried: Mapping[str, Any] = {},
    ) -> None:
        self._source = (function, name)
        self._carried = dict(carried)
        self.reworded = dict(reworded)
        target, bound = innermost(function)
        summary, self.returns, described = read_docstring(inspect.getdoc(target) or "")
        self.description = (summary + self.returns).strip() if self.returns else summary
        self.parameters: dict[str, Parameter] = {}
        self.contexts: list[str] = []
        self.positional: list[str] = []
        self.starred = ""
        self.extra: Parameter | None = None
        self._globals = hints.globals_of(target)
        self._missing: set[str] = set()
        self._loads: dict[str, object] = {}
        try:
            self._declared = with_current_hints(dict(inspect.signature(function).parameters), target)
        except (TypeError, ValueError):
            self._declared = dict(_UNTOLD.parameters)
        for key in carried.keys() & self._declared.keys():
            self._declared[key] = self._declared[key].replace(annotation=carried[key])
        self._bound = bound
        if len(self._declared) > 1 and all(map(_is_passed_on, self._declared.values())) and _wraps(target):
            raise ToolDefinitionError(
                f"{name} cannot be a tool: a decorator hides its parameters, and any guard. "
                "Put @functools.wraps(function) on the decorator's inner function."
            )
        for each in self._offered():
            stars = _STARS.get(each.kind, "")
            self._add(each, described.get(stars + each.name) or described.get(each.name, ""))
        # Recordings hold the schemas of functions whose hints all resolve, sentinels and all.
        is_loose = any(each.is_loose for each in self.parameters.values())
        if is_loose:
            self.parameters = {name: each.without_sentinel() for name, each in self.parameters.items()}
        self.live = any(each.live or each.matched_as for each in self._all().values())
        self._generated = _generate(self._all())
        matched = {name: each.matched_as or each for name, each in self._all().items()}
        self.is_widened = any(each.matched_as for each in self._all().values())
        self._matched = _generate(matched) if self.is_widened else self._generated
        # Library code can tell an argument that was left out from one that is given its default.
        is_plain = inspect.isfunction(getattr(target, "__func__", target))
        self._passes_defaults = is_plain and not is_loose

    def __reduce__(self) -> tuple[Any, ...]:
        # Validators do not survive the trip to a worker process, so it reads the function again. One that
        # it cannot import arrives without the names that only its quoted hints use, so those are carried.
        carried = {}
        if not hints.is_importable(innermost(self._source[0])[0]):
            for name, each in self._declared.items():
                with contextlib.suppress(Exception):
                    carried[name] = hints.resolved(each.annotation, self._globals)
        return type(self), (*self._source, self.reworded, carried)

    @property
    def descriptions(self) -> dict[str, str]:
        """Each parameter's description, which may be empty."""
        return {name: each.description for name, each in self.parameters.items()}

    def described(self, texts: Mapping[str, str]) -> FunctionSignature:
        return FunctionSignature(*self._source, {**self.reworded, **texts}, self._carried)

    @property
    def is_current(self) -> bool:
        """False once a name that a hint lacked is defined, or a hinted class's module is reloaded."""
        is_same = all(_load_of(module) is load for module, load in self._loads.items())
        return is_same and not any(name in self._globals for name in self._missing)

    def _all(self) -> dict[str, Parameter]:
        return {**self.parameters, "**": self.extra} if self.extra else self.parameters

    def _offered(self) -> list[inspect.Parameter]:
        free = [each for each in self._declared.values() if each.name not in self._bound]
        has_named = any(each.kind not in _STARS for each in free)
        return [each for each in free if not (has_named and _is_passed_on(each))]

    def _add(self, declared: inspect.Parameter, description: str) -> None:
        name, default = declared.name, declared.default
        if declared.kind is declared.POSITIONAL_ONLY:
            self.positional.append(name)
        hint, is_exact = self._hint(declared.annotation)
        if ToolContext in alternatives(hint):
            self.contexts.append(name)
            return
        if declared.kind is declared.VAR_KEYWORD and (record := hints.unpacked(hint)):
            for field, own in hints.fields_of(record).items():
                default = EMPTY if field in record.__required_keys__ else _ABSENT
                own = typing.get_args(own)[0] if typing.get_origin(own) in _KEY_MARKS else own
                self._add(_Declared(field, _Declared.KEYWORD_ONLY, default=default, annotation=own), "")
            return
        if declared.kind is declared.VAR_POSITIONAL:
            self.starred, default = name, []
            hint = list[Any if hint is EMPTY else hint]  # type: ignore[misc]
        parameter = None
        # A library's hints are written for a type checker, and often name less than its code takes.
        if is_exact or not hints.is_installed(self._globals.get("__name__", "")):
            with contextlib.suppress(Exception):
                parameter = Parameter.of(hint, default, description)
        parameter = parameter or Parameter.loosely(hint, default, description)
        parameter.description = self.reworded.get(name, parameter.description)
        self._loads |= {each.__module__: _load_of(each.__module__) for each in hints.classes_in(hint)}
        if declared.kind is declared.VAR_KEYWORD:
            self.extra = parameter
        else:
            self.parameters[name] = parameter

    def _hint(self, annotation: Any) -> tuple[Any, bool]:
        """The hint, and whether Python itself could evaluate it."""
        with contextlib.suppress(Exception):
            return hints.resolved(annotation, self._globals), True
        names = hints.Names(self._globals)
        hint = names.read(annotation)
        self._missing |= names.missing
        return hint, False

    def schema(self, scope: Scope) -> Json:
        return self._schema(self._all(), *self._generated, scope)

    def matched_schema(self, scope: Scope) -> Json:
        """The schema that recordings and evaluations know the function by."""
        matched = {name: each.matched_as or each for name, each in self._all().items()}
        return self._schema(matched, *self._matched, scope)

    def _schema(self, parameters: dict[str, Parameter], generated: Json, shared: Json, scope: Scope) -> Json:
        properties = {name: each.schema(generated.get(name), scope) for name, each in parameters.items()}
        required = [name for name, each in self.parameters.items() if each.default is EMPTY]
        extra = {"additionalProperties": properties.pop("**") or True} if self.extra else {}
        return {"type": "object", "properties": properties, "required": required, **extra, **shared}

    def convert(self, args: Json, scope: Scope) -> Json:
        """Checked values for every parameter, defaults included. Raises `ToolError` with all faults."""
        values, parameters = {}, dict(self.parameters)
        if self.extra:
            taken = {*self._declared, *self._bound}
            parameters |= {key: self.extra for key in args if key not in taken}
        faults = [
            f"{key!r:.80}: no such parameter.{did_you_mean(key, self.parameters)}".rstrip(".")
            for key in [key for key in args if key not in parameters][:10]
        ]
        for name, parameter in parameters.items():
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
        return {name: value for name, value in values.items() if value is not _ABSENT}

    def call(self, function: Callable[..., Any], values: Json, context: ToolContext) -> Any:
        keywords = {**values, **dict.fromkeys(self.contexts, context)}
        more = keywords.pop(self.starred) if self.starred else []
        in_order = self.by_position(has_more=bool(more))
        if function is self._source[0] and not self._passes_defaults:
            usual = [
                name for name, each in self._declared.items() if keywords.get(name, self) is each.default
            ]
            while in_order and in_order[-1] in usual and not more:
                in_order.pop()
            keywords = {
                name: each for name, each in keywords.items() if name in in_order or name not in usual
            }
        return function(*[keywords.pop(name) for name in in_order], *more, **keywords)

    def by_position(self, *, has_more: bool) -> list[str]:
        """The parameters that cannot be passed by name: more of them if the starred one has values."""
        if not has_more:
            return list(self.positional)
        return [name for name, each in self._declared.items() if each.kind < each.VAR_POSITIONAL]


class SchemaSignature:
    """Parameters that are given as a raw JSON schema. The function gets the arguments as keywords."""

    live = is_widened = False
    is_current = True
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

    def matched_schema(self, scope: Scope) -> Json:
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


def _is_passed_on(declared: inspect.Parameter) -> bool:
    says_nothing = declared.annotation in (EMPTY, Any, object, "Any", "object")
    return declared.kind in _STARS and says_nothing and declared.name.strip("_") in _PASSED_ON


def _wraps(target: Any) -> bool:
    """Whether it is a decorator's inner function that does not say what it wraps."""
    function = inspect.unwrap(getattr(target, "__func__", target))
    enclosed = inspect.getclosurevars(function).nonlocals if inspect.isfunction(function) else {}
    return any(map(inspect.isfunction, enclosed.values()))


def _load_of(module: str) -> object:
    """Something that is another object each time that the module is reloaded."""
    return getattr(sys.modules.get(module), "__spec__", None)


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

    schemas, shared = TypeAdapter.json_schemas(adapters, schema_generator=schema_writer())
    whole = untitled({"properties": {name: schema for (name, _), schema in schemas.items()}, **shared})
    return whole.pop("properties"), whole
