"""Finds the pyplot figures that a tool call made. It never imports matplotlib."""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from nbagent.messages import Json

_HOOK = f"{__name__}:_note_maker"

maker: ContextVar[object] = ContextVar("nbagent_figure_maker", default=None)
_makers: weakref.WeakKeyDictionary[object, object] = weakref.WeakKeyDictionary()


def open_figures() -> list[object]:
    registry = getattr(sys.modules.get("matplotlib._pylab_helpers"), "Gcf", None)
    return [manager.canvas.figure for manager in registry.get_all_fig_managers()] if registry else []


def take(call: object, earlier: list[object]) -> list[object]:
    """Close and return the figures that are new since `earlier`, unless another `maker` made them."""
    taken = [new for new in open_figures() if new not in earlier and _makers.get(new, call) is call]
    for figure in taken:
        sys.modules["matplotlib.pyplot"].close(figure)
    return taken


@contextlib.contextmanager
def noting_makers() -> Iterator[None]:
    """Have pyplot tell us of each new figure, so that overlapping tools keep their own."""
    settings = getattr(sys.modules.get("matplotlib"), "rcParams", {})
    if "figure.hooks" not in settings:
        yield
        return
    settings["figure.hooks"] = [*settings["figure.hooks"], _HOOK]
    try:
        yield
    finally:
        settings["figure.hooks"] = [hook for hook in settings["figure.hooks"] if hook != _HOOK]


def _note_maker(figure: object) -> None:
    _makers[figure] = maker.get()


def bundle(shell: Any, figure: Any) -> Json:
    """The figure as a PNG, by the notebook's own settings if it has any. Empty for a blank figure."""
    from IPython.core.pylabtools import print_figure

    if not (figure.axes or figure.artists or figure.images or figure.texts):
        return {}
    try:
        # Called directly, because the formatter would show a failure as the cell's own traceback.
        draw = shell.display_formatter.formatters["image/png"].lookup(figure)
    except KeyError:
        draw = print_figure
    picture = draw(figure)
    return {"text/plain": repr(figure), "image/png": picture[0] if isinstance(picture, tuple) else picture}
