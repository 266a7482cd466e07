"""A call of the user's own tool, as the Python that makes the same call."""

from __future__ import annotations

import inspect
import keyword
import sys
from collections.abc import Callable, Mapping
from typing import Any

from nbagent.errors import ToolError
from nbagent.history.handles import ANY_HANDLE
from nbagent.lab.analysis.stand_ins import STAND_INS
from nbagent.lab.export import layout, values
from nbagent.lab.export.values import NotCarried
from nbagent.messages import Json
from nbagent.tools.definition import Tool, is_async
from nbagent.tools.foreign import Adapter
from nbagent.tools.meaning import as_meant
from nbagent.tools.objects import Scope
from nbagent.tools.parameters import EMPTY, Parameter
from nbagent.tools.signature import FunctionSignature


class CallWriter:
    """Writes one call. `setup` is what must stand above it.

    `variable_of` gives the variable that stands for a handle, or raises `NotCarried`.
    """

    def __init__(self, namespace: Mapping[str, Any], variable_of: Callable[[str], str]) -> None:
        self.setup: dict[str, None] = {}
        self._scope = Scope(namespace)
        self._variable_of = variable_of

    def call(self, tool: Tool, args: Json) -> str:
        """Raises `NotCarried`."""
        signature = tool.signature
        args = as_meant(args, signature.schema(self._scope))
        if isinstance(tool.function, Adapter):
            return self._foreign(tool.function, args)
        if isinstance(signature, FunctionSignature):
            known, extra = signature.parameters, signature.extra
            written = {name: self._argument(known.get(name, extra), given) for name, given in args.items()}
            more = written.pop(signature.starred, "")
            positional = [
                written.pop(name, "") or self.expression(known[name].default)
                for name in signature.by_position(has_more=bool(more))
                if name in known
            ]
            if more:
                positional.append(f"*{more}")
        else:
            written, positional = {name: layout.literal(given) for name, given in args.items()}, []
        if signature.contexts:
            self.setup[STAND_INS["ToolContext"]] = None
            written |= dict.fromkeys(signature.contexts, "ToolContext()")
        odd = {name: code for name, code in written.items() if not _is_name(name)}
        if odd:
            positional.append("**" + layout.dict_of((repr(name), code) for name, code in odd.items()))
        named = (f"{name}={code}" for name, code in written.items() if name not in odd)
        call = layout.bracketed(f"{self.expression(tool.function)}(", [*positional, *named], ")")
        return f"await {call}" if is_async(tool.function) else call

    def _foreign(self, adapter: Adapter, args: Json) -> str:
        variable = next((name for name, held in self._scope if held is adapter.source), None)
        written = layout.dict_of((repr(name), self._argument(None, given)) for name, given in args.items())
        if variable and (code := adapter.as_code(variable, written)):
            return code
        raise NotCarried("it runs only through an agent")

    def expression(self, value: Any) -> str:
        if value is None or type(value) in (str, bytes, int, float, bool):
            return layout.literal(value)
        module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
        is_in_reach = module == "builtins" or (module == "__main__" and name in self._scope.variables)
        if callable(value) and is_in_reach and _is_name(name):
            return str(name)
        if type(value) not in (list, tuple, set, frozenset, dict):
            for variable, held in self._scope:
                if held is value:
                    return variable
        for home, attribute in values.homes(value):
            if getattr(sys.modules.get(home), attribute, None) is value and not home.startswith("nbagent"):
                return f"{self.imported(home)}.{attribute}"
        if (module or type(value).__module__).partition(".")[0] == "nbagent":
            raise NotCarried("it runs only through nbagent")
        if inspect.isfunction(value):
            raise NotCarried("no variable holds its function")
        return values.rebuilt(self, value)

    def imported(self, module: str) -> str:
        self.setup[f"import {module}"] = None
        return module

    def _argument(self, parameter: Parameter | None, given: Any) -> str:
        if parameter and parameter.live and given is not None:
            names = given if isinstance(given, list) else [given]
            found = [self._object(each, parameter) for each in names]
            if all(found):
                return layout.list_of(found) if parameter.live.many else found[0]
        if isinstance(given, str) and ANY_HANDLE.fullmatch(given):
            return self._variable_of(given)
        try:
            return self.expression(parameter.convert(given, Scope()) if parameter else given)
        except ToolError:
            if parameter and given is None and parameter.default is not EMPTY:
                return self.expression(parameter.default)
            raise NotCarried("its arguments no longer fit the function") from None

    def _object(self, given: object, parameter: Parameter) -> str:
        """The variable that an argument names. Where plain text would fit too, it must exist and fit."""
        if not isinstance(given, str) or parameter.live is None:
            return ""
        if ANY_HANDLE.fullmatch(given):
            return self._variable_of(given)
        fits = parameter.validator is None or given in parameter.live.offered(self._scope)
        return given if _is_name(given) and fits else ""


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
