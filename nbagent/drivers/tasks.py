"""asyncio lets a task's `SystemExit` stop its loop. Under `arun`, that may be the kernel's."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from contextvars import ContextVar
from typing import Any

_in_tool: ContextVar[bool] = ContextVar("nbagent_in_tool", default=False)


@contextlib.contextmanager
def exits_contained() -> Iterator[None]:
    """A task that is started in here fails with an ordinary error if it calls `sys.exit`."""
    loop = asyncio.get_running_loop()
    present = loop.get_task_factory()
    factory = present if isinstance(present, _Factory) else _Factory(present)
    loop.set_task_factory(factory)
    factory.users += 1
    token = _in_tool.set(True)
    try:
        yield
    finally:
        _in_tool.reset(token)
        factory.users -= 1
        if not factory.users and loop.get_task_factory() is factory:
            loop.set_task_factory(factory.usual)


class _Factory:
    def __init__(self, usual: Any) -> None:
        self.usual = usual
        self.users = 0

    def __call__(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> Any:
        work = _contained(coroutine) if _in_tool.get() else coroutine
        task = self.usual(loop, work, **options) if self.usual else asyncio.Task(work, loop=loop, **options)
        if work is not coroutine:  # A task that is cancelled at once never starts it.
            task.add_done_callback(lambda _: coroutine.close())
        return task


async def _contained(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        return await coroutine
    except SystemExit as error:
        raise RuntimeError(f"A task called exit({error.code!r}).") from None
