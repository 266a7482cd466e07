"""The `python` and `variables` built-ins, which work on the user's own namespace."""

from __future__ import annotations

import ast
import builtins
import contextlib
import contextvars
import inspect
import linecache
import operator
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from nbagent import syntax
from nbagent.errors import ToolError
from nbagent.tools import background, changes, effects
from nbagent.tools.bare_errors import bare, says_only
from nbagent.tools.builtins.limits import PAGE_CHARS, require_positive
from nbagent.tools.context import ToolContext
from nbagent.tools.definition import Guard, Tool, built_in
from nbagent.tools.handles_in_code import with_names
from nbagent.tools.objects import Scope
from nbagent.tools.previews import cap, databases, describe_variables, present, user_variables
from nbagent.tools.previews.kinds import cut_mark
from nbagent.tools.printed import Printed
from nbagent.wording import Ends

_WITHHELD = "[Output is withheld, because only schemas may be sent. End with an expression instead.]"
_BOUND = re.compile(r"\b_nbagent_(\w+)")
_collecting: contextvars.ContextVar[Ends] = contextvars.ContextVar("nbagent_python_output")


def variables() -> Tool:
    """Lets the model list the user's variables and see previews of them."""

    def variables(context: ToolContext, names: list[str] | None = None) -> str:
        """List the user's Python variables with their types and sizes, or preview those in `names`."""
        if not names:
            context.add_for_model(_hint_at_databases(context.namespace))
        return describe_variables(context.namespace, names or None, schemas_only=context.schemas_only)

    return built_in(variables)


def _hint_at_databases(namespace: Mapping[str, object]) -> str:
    """Asking a database takes a connection, so a listing only says which variables can be asked."""
    names = [name for name, value in user_variables(namespace).items() if databases.is_connection(value)]
    return f"Preview {', '.join(names)} to see the tables and columns." if names else ""


def python(*, max_chars: int = PAGE_CHARS, approve: Guard = True) -> Tool:
    """Lets the model run code in this process, among the user's variables. It is not a sandbox."""
    require_positive(max_chars=max_chars)

    def python(code: str, context: ToolContext) -> Any:
        """Run Python in the user's live session. Their variables are there, and yours stay.

        Returns what the code printed, the value of its last expression, and any figures.
        A handle can be written as a value: `df = @result_1`.
        """
        return run_code(code, context, max_chars).for_model

    return built_in(python, approve=approve, runs="code", as_code=operator.itemgetter("code"))


class Executed(NamedTuple):
    """The value of the code's last expression, and the result that tells a model of it."""

    value: object
    for_model: object


def run_code(code: str, context: ToolContext, max_chars: int = PAGE_CHARS) -> Executed:
    """Run it among the user's variables. Raises `ToolError` with the traceback if it fails."""
    namespace = context.namespace
    if not isinstance(namespace, dict):
        raise ToolError("Code cannot run, because the agent's namespace is not a dict.")
    output = Printed(max_chars // 4, cut_mark)
    try:
        with _collect(output):
            value = _run_noting_changes(code, context, namespace)
    except (Exception, SystemExit) as error:
        report = _traceback(error, code, context.schemas_only)
        raise ToolError(_joined(_shown(output, context), cap(report, max_chars // 2))) from None
    printed = _shown(output, context)
    if value is None:
        return Executed(value, printed or "(no output)")
    if not printed:
        return Executed(value, value)  # The object itself, so that a table gets its preview and its handle.
    last = present(value, max_chars=max_chars // 2, schemas_only=context.schemas_only)
    if last.files:
        context.add_for_model(printed)
        return Executed(value, value)
    context.add_for_model(last.addition)
    text = _joined(printed, last.text)
    return Executed(value, [text, *last.images] if last.images else text)


def _run_noting_changes(code: str, context: ToolContext, namespace: dict[str, Any]) -> object:
    """However the code ends, the record, the model and the host are told what it did to the variables."""
    record, before = context.record, changes.Snapshot(namespace)
    ran = record.took_effect = ""
    record.ran_code = True
    try:
        with _handles_bound(code, context.scope, namespace) as named:
            python, filename = context.host.compile(named)
            try:
                record.expression = _execute(python, filename, namespace)
            except BaseException as error:
                place, raised = _where_it_stopped(error, filename)
                ran = effects.up_to(python, python, place, raised=raised)
                record.took_effect = _BOUND.sub(r"@\1", effects.up_to(named, python, place, raised=raised))
                raise
            ran, record.took_effect = python, None
            return record.expression
    finally:
        record.changes = before.changes(effects.parsed(ran))
        if record.changes:
            context.add_for_model("\n".join(["Variables:", *changes.listed(record.changes)]))
            if namespace is context.host.namespace:
                context.host.variables_changed(record.changes, before.values)


def _where_it_stopped(error: BaseException, filename: str) -> tuple[tuple[int, int], str]:
    """The place at the code's top level, and the nearest built-in class of an error that would come again."""
    frames = (each for each in traceback.extract_tb(error.__traceback__) if each.filename == filename)
    place = next(((each.lineno or 0, each.colno or 0) for each in frames), (0, 0))
    built_in = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
    return place, "" if isinstance(error, KeyboardInterrupt) else built_in.__name__


@contextlib.contextmanager
def _handles_bound(code: str, scope: Scope, namespace: dict[str, Any]) -> Iterator[str]:
    """The code with each `@result_1` that stands for a value renamed, and that name bound meanwhile."""
    bound: dict[str, object] = {}

    def bind(handle: str) -> str:
        bound[name := f"_nbagent_{handle[1:]}"] = scope.held(handle)
        return name

    code = with_names(code, scope.handles, bind)
    try:
        namespace.update(bound)
        yield code
    finally:
        for name in bound:
            namespace.pop(name, None)


def overwritten(code: str, context: ToolContext) -> tuple[str, ...]:
    """The variables that the code may assign, delete or change. Importing a thing again harms none."""
    named, namespace = with_names(code, context.scope.handles, lambda handle: "_"), context.namespace
    try:
        tree = effects.parsed(context.host.compile(named)[0])
    except SyntaxError:  # IPython refuses some code before Python sees it.
        return ()
    imported = {
        name for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) for name in effects.assigned(node)
    }
    written = dict.fromkeys([*effects.assigned(tree), *effects.changed_in_place(tree, namespace)])
    return tuple(
        name
        for name in written
        if name in namespace
        and name != "_"
        and not inspect.ismodule(namespace[name])
        and not (name in imported and _is_from_a_library(namespace[name]))
    )


def _is_from_a_library(value: object) -> bool:
    return callable(value) and getattr(value, "__module__", "__main__") != "__main__"


def _execute(source: str, filename: str, namespace: dict[str, Any]) -> Any:
    """Run source as a cell would, and return its last expression's value."""
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    tree = syntax.parse_to_run(source, filename)
    _keep_alive(tree, namespace)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    codes = [compile(tree, filename, "exec", flags, dont_inherit=True)]
    if isinstance(last, ast.Expr):
        codes.append(compile(ast.Expression(last.value), filename, "eval", flags, dont_inherit=True))
    value = None
    for code in codes:
        value = eval(code, namespace)
        if code.co_flags & inspect.CO_COROUTINE:
            value = _wait(value)
    return value


def _keep_alive(tree: ast.Module, namespace: dict[str, Any]) -> None:
    """Models end scripts with `exit()`, which would shut the kernel down. Make it `sys.exit()`."""
    for call in effects.exits(tree):
        name = ast.unparse(call.func)
        function = namespace.get(name, getattr(builtins, name, None))
        if type(function).__name__.endswith(("ExitAutocall", "Quitter")):
            effects.make_sys_exit(call)


def _wait(coroutine: Any) -> Any:
    async def guarded() -> Any:
        try:
            return await coroutine
        except SystemExit as error:  # It would stop the loop that every async tool shares.
            raise RuntimeError(f"The code called exit({error.code!r}).") from None

    if background.on_background_loop():
        coroutine.close()
        raise RuntimeError("Top-level await is not available inside an async tool.")
    return background.wait(guarded())


def _traceback(error: BaseException, code: str, schemas_only: bool) -> str:
    """The traceback from the code's own first frame. `schemas_only` hides a message that may quote data."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_name != "<module>":
        trace = trace.tb_next
    if schemas_only and not says_only(error, code):
        return f"{''.join(traceback.format_tb(trace, limit=1))}{bare(error)}"
    return "".join(traceback.format_exception(type(error), error, trace, chain=not schemas_only)).rstrip()


def _shown(output: Ends, context: ToolContext) -> str:
    """What the code printed, and the text of what it displayed. The host sends on the pictures."""
    for bundle in context.record.displays:
        if "text/plain" in bundle and not any(kind.startswith("image/") for kind in bundle):
            output.add(f"{bundle['text/plain']}\n")
    text = str(output).rstrip("\n")
    return _WITHHELD if text and context.schemas_only else text


def _joined(*texts: str) -> str:
    return "\n".join(filter(None, texts))


class _Tee:
    """Passes writes on, and keeps a copy of all but those from another call that overlaps this one."""

    def __init__(self, stream: Any, output: Ends) -> None:
        self.stream = stream
        self.output: Ends | None = output

    def write(self, text: str) -> int:
        if self.output is not None and _collecting.get(self.output) is self.output:
            self.output.add(text)
        if self.stream is not None:
            self.stream.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def _collect(output: Ends) -> Iterator[None]:
    tees = {name: _Tee(getattr(sys, name), output) for name in ("stdout", "stderr")}
    token = _collecting.set(output)
    try:
        sys.stdout, sys.stderr = tees.values()
        yield
    finally:
        _collecting.reset(token)
        for name, tee in tees.items():
            tee.output = None
            # Overlapping calls end in any order, so each removes only finished tees from the top.
            while isinstance(top := getattr(sys, name), _Tee) and top.output is None:
                setattr(sys, name, top.stream)
