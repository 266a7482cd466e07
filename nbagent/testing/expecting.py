"""Assertions on a result, which show the whole run when they fail."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Self

from nbagent.messages import Json, ToolCall
from nbagent.results import RunResult, ToolRecord

Named = str | Callable[..., Any]


def expect(result: RunResult) -> Expectation:
    """Start a chain of assertions: `expect(result).done().called("add", a=2).within(turns=3)`."""
    if not isinstance(result, RunResult):
        raise TypeError(f"expect takes a RunResult, not a {type(result).__name__}.")
    return Expectation(result)


class Expectation:
    """Each method raises `AssertionError`, or gives this object back.

    A tool is its name or its function. A call counts once the model makes it, even if it is then denied.
    """

    def __init__(self, result: RunResult) -> None:
        self._result = result

    def done(self) -> Self:
        """The run reached its final answer."""
        __tracebackhide__ = True
        return self._check(
            self._result.status == "done", f"the run to be done, but it is {self._result.status}"
        )

    def answered(self, text: str | re.Pattern[str]) -> Self:
        """The answer holds this text, or matches this pattern."""
        __tracebackhide__ = True
        answer = self._result.text
        holds = text in answer if isinstance(text, str) else text.search(answer)
        return self._check(bool(holds), f"the answer to hold {text!r}")

    def called(self, tool: Named, /, **args: Any) -> Self:
        """Some call of the tool had these arguments. An argument may be a function that tests the value."""
        __tracebackhide__ = True
        return self._check(bool(self._calls(tool, args)), f"a call of {self._written(tool, args)}")

    def never_called(self, tool: Named, /, **args: Any) -> Self:
        """No call of the tool had these arguments; without any, there was no call of it at all."""
        __tracebackhide__ = True
        return self._check(not self._calls(tool, args), f"no call of {self._written(tool, args)}")

    def called_in_order(self, *calls: Named | ToolCall) -> Self:
        """These calls came in this order, perhaps with others between. Each is a tool or a `call(...)`."""
        __tracebackhide__ = True
        wanted = [(each.name, each.args) if isinstance(each, ToolCall) else (each, {}) for each in calls]
        made = iter(self._result.tool_calls)
        holds = all(any(_fits(record, _name(tool), args) for record in made) for tool, args in wanted)
        return self._check(holds, ", then ".join(self._written(*each) for each in wanted))

    def within(
        self, *, turns: int | None = None, cost: float | None = None, tokens: int | None = None
    ) -> Self:
        """The run took at most so many turns, US dollars or tokens. Replayed turns count."""
        __tracebackhide__ = True
        result = self._result
        if turns is None and cost is None and tokens is None:
            raise TypeError("within needs turns=, cost= or tokens=.")
        if turns is not None:
            self._check(result.turns <= turns, f"at most {turns} turns, but it took {result.turns}")
        if tokens is not None:
            used = result.usage.total_tokens
            self._check(used <= tokens, f"at most {tokens:,} tokens, but it took {used:,}")
        if cost is not None:
            paid = result.usage.cost
            found = f"the price of {result.model} is unknown" if paid is None else f"it cost ${paid:g}"
            self._check(paid is not None and paid <= cost, f"a cost of at most ${cost:g}, but {found}")
        return self

    def __repr__(self) -> str:
        return "As expected."

    def _calls(self, tool: Named, args: Json) -> list[ToolRecord]:
        return [record for record in self._result.tool_calls if _fits(record, _name(tool), args)]

    def _written(self, tool: Named, args: Json) -> str:
        shown = [f"{key}={getattr(value, '__name__', None) or repr(value)}" for key, value in args.items()]
        return _name(tool) + (f"({', '.join(shown)})" if args else "")

    def _check(self, holds: bool, expected: str) -> Self:
        __tracebackhide__ = True
        if not holds:
            from nbagent.render.text import transcript

            raise AssertionError(f"Expected {expected}. The run:\n{transcript(self._result)}")
        return self


def _name(tool: Named) -> str:
    if isinstance(tool, str):
        return tool
    from nbagent.tools.toolkit import Toolkit

    names = list(Toolkit([tool]).by_name())
    if len(names) != 1:
        raise TypeError(f"Name one tool, not {len(names)}.")
    return names[0]


def _fits(record: ToolRecord, name: str, args: Json) -> bool:
    return record.name == name and all(
        key in record.args and (wanted(record.args[key]) if callable(wanted) else wanted == record.args[key])
        for key, wanted in args.items()
    )
