"""The widgets that the approval buttons and the panel are both built from.

A widget's `description`, and a `Label`, are typeset as maths. So text from anyone else goes only into
an HTML widget, through `nbagent.render`.
"""

from __future__ import annotations

import contextlib
import json
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets
from IPython.core.interactiveshell import InteractiveShell

from nbagent.errors import AgentError
from nbagent.messages import Json
from nbagent.notebook.display.live import LiveDisplay, NotebookView
from nbagent.render.elements import banner, details, escape, pre, root
from nbagent.render.formats import clip, visible

# Colours are the front end's own, so that every theme fits. Once the kernel is gone, the buttons go, and
# what was typed stays to be copied.
STYLE = """
.nba.jupyter-widgets, .nba .jupyter-widgets { margin: 0; overflow: visible; min-width: 0 }
.nba.nba-under-cell { padding: 2px 20px 6px 0 }
.nba .nba-row { gap: 8px; align-items: center; flex-flow: row wrap }
.nba.nba-column, .nba .nba-column { gap: 8px }
.nba .nba-column > *, .nba.nba-column > * { flex-shrink: 0 }
.nba .nba-row > .nba-grow { flex: 1 1 160px }
.nba .widget-html-content, .nba .widget-htmlmath-content { flex: 1; min-width: 0; line-height: 1.5 }
.nba .nba-html:has(> div:empty), .nba .widget-box:empty, .nba .nba-style { display: none }
.nba .nba-html { color: var(--jp-content-font-color1); font-size: var(--jp-content-font-size1, 14px) }
.nba .nba-html :is(pre, code) { font: 12px/1.45 var(--jp-code-font-family, monospace) }
.nba .nba-html code { padding: 1px 4px; border-radius: 3px; background: rgba(128,128,128,0.14) }
.nba .nba-html a { color: var(--jp-content-link-color) }
.nba .jupyter-button { width: auto; flex: none; padding: 0 14px; border-radius: 6px; box-shadow: none;
  background: transparent; border: 1px solid rgba(128,128,128,0.45); line-height: 1 }
.nba .jupyter-button:is(:hover, :focus):enabled { box-shadow: none; background: rgba(128,128,128,0.14) }
.nba .jupyter-button:focus-visible:enabled { outline: 2px solid var(--jp-brand-color1) }
.nba .jupyter-button.mod-primary, .nba .jupyter-button.mod-primary:is(:hover, :focus):enabled {
  background: #1f6fd0; border-color: #1f6fd0; color: #fff; font-weight: 600 }
.nba .jupyter-button.mod-primary:hover:enabled { background: #1a5fb4 }
.nba .jupyter-button:disabled { opacity: 0.45 }
.nba :is(.widget-text, .widget-textarea, .widget-dropdown) { width: auto }
.nba :is(input[type=text], textarea, select) { border-radius: 6px; border-color: rgba(128,128,128,0.45) }
.nba .widget-dropdown > select { appearance: auto; background-image: none; padding-right: 4px }
.nba textarea { resize: vertical; font-family: inherit; padding: 6px 8px }
.nba .nba-code textarea { font: 12px/1.45 var(--jp-code-font-family, monospace) }
.nba .nba-copy { display: none }

.nba.jupyter-widgets-disconnected { opacity: 0.6 }
.nba.jupyter-widgets-disconnected::before, .nba .jupyter-widgets-disconnected::before { content: none }
.nba.jupyter-widgets-disconnected :is(.widget-button, .widget-text:has(:placeholder-shown)) { display: none }
.nba.jupyter-widgets-disconnected :is(.widget-checkbox, .widget-dropdown) { pointer-events: none }
"""


def styled(css: str, *children: object) -> Any:
    """An outermost widget. It carries its own style sheet, as it may be the only one on the page."""
    return column(ipywidgets.HTML(f"<style>{css}</style>").add_class("nba-style"), *children).add_class("nba")


def row(*children: object) -> Any:
    return ipywidgets.HBox(children, _dom_classes=["nba-row"])


def column(*children: object) -> Any:
    return ipywidgets.VBox(children, _dom_classes=["nba-column"])


def html(body: str = "", *, maths: bool = False) -> Any:
    kind = ipywidgets.HTMLMath if maths else ipywidgets.HTML
    return kind(root(body) if body else "", _dom_classes=["nba-html"])


def write(widget: Any, body: str) -> None:
    """Change what `html` made. The same body again sends nothing, so rows that were opened stay open."""
    widget.value = root(body) if body else ""


def button(text: str, tooltip: str = "", *, primary: bool = False) -> Any:
    return ipywidgets.Button(description=text, tooltip=tooltip, button_style="primary" if primary else "")


def text_box(placeholder: str = "", value: str = "", *, rows: int = 0) -> Any:
    # Sent key by key, a value is held back while the kernel is busy, and a click would overtake it.
    options = {"placeholder": placeholder, "continuous_update": False, "_dom_classes": ["nba-grow"]}
    return ipywidgets.Textarea(value, rows=rows, **options) if rows else ipywidgets.Text(value, **options)


def on_enter(box: Any, callback: Callable[[], object]) -> None:
    box.on_msg(lambda _, content, __: callback() if content.get("event") == "submit" else None)


def is_from_person(widget: Any) -> bool:
    """Whether the change that is being observed came from the front end."""
    return bool(widget._property_lock)  # noqa: SLF001 (ipywidgets has no public way to tell)


def reveal(widget: Any, shown: bool) -> None:
    widget.layout.display = None if shown else "none"


def as_json(value: object, indent: int | None = None) -> str:
    """JSON for a person to edit, with no character that could hide or reorder another."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return text if visible(text) == text else json.dumps(value, indent=indent)


def failure(error: BaseException, *, private: bool = False) -> str:
    """An error as HTML. One that is not ours comes with its traceback."""
    name = type(error).__name__
    if private:
        return banner(escape(f"{name}. The conversation is private, so the message is not shown."), "red")
    if isinstance(error, AgentError):
        return banner(escape(clip(str(error), 4000)), "red")
    report = details("Traceback", pre(clip("".join(traceback.format_exception(error)), 8000)))
    return banner(escape(clip(f"{name}: {error}", 4000)) + report, "red")


def bundle(widget: Any) -> Json:
    """A widget as a display with no `text/plain`, so that nbval finds nothing in it to compare."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {"application/vnd.jupyter.widget-view+json": view}


def close(widget: Any) -> None:
    """Free a widget and all that is in it, in the kernel and in the browser."""
    parts = [
        *getattr(widget, "children", ()),
        *(getattr(widget, name, None) for name in ("layout", "style")),
    ]
    widget.close()
    for part in filter(None, parts):
        close(part)


def replace_children(box: Any, children: list[Any]) -> None:
    """Put these in the box, and close those that leave it."""
    gone = [child for child in box.children if child not in children]
    box.children = children
    for child in gone:
        close(child)


@contextlib.contextmanager
def live_view(shell: InteractiveShell, box: Any) -> Iterator[LiveDisplay]:
    """A run's live view in an empty box, for a run that no cell is waiting on."""
    live = LiveDisplay(shell, whole_cell=False, view=_WidgetView(shell, box))
    try:
        yield live
    finally:
        live.finish(None)
        replace_children(box, [])


class _WidgetView(NotebookView):
    def __init__(self, shell: InteractiveShell, box: Any) -> None:
        super().__init__(shell, whole_cell=False)
        self._box = box

    def _put(self, place: int, body: str) -> None:
        while len(self._box.children) <= place:
            self._box.children += (html(),)
        self._sent += 1
        write(self._box.children[place], body)

    def _blank(self, start: int) -> None:
        for widget in self._box.children[start:]:
            write(widget, "")
