"""What nbval compares of nbagent's outputs. Every other output reaches it untouched."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

from nbagent.recording import scrubbing

_RESULT = re.compile(r"^( *)← .*(?:\n\1  .*)*", re.M)
# A front end saves the prompt of `input()` and what was typed. A replay asks nobody.
_ECHO = re.compile(
    r"^.*(?:\n\[y\]es, \[a\]lways, .* to decide later:| \(Enter to answer later\)) .*\n?", re.M
)
# IPython says this when a notebook is run a second time in one kernel.
_LOADED = re.compile(r"^The nbagent extension is already loaded\..*\n +%reload_ext nbagent\n?", re.M)


def adapt(cells: Iterable[Any]) -> None:
    """Have these nbval items compare only what is the same on every run."""
    by_notebook: dict[Any, list[scrubbing.Scrubber]] = {}
    for cell in cells:
        scrubbers = by_notebook.setdefault(cell.parent, [])
        cell.compare_outputs = functools.partial(_compare, cell.compare_outputs, scrubbers)
        if "nbagent" in cell.cell.metadata and cell.cell.execution_count is None:
            # `%agent cells` inserted it with a call's outputs, and nbval fails an unrun cell that has any.
            cell.cell.outputs = []


def _compare(
    compare: Callable[..., bool],
    scrubbers: list[scrubbing.Scrubber],
    test: list[Any],
    ref: list[Any],
    *args: Any,
    **options: Any,
) -> bool:
    for output in test:
        scrubbers += scrubbing.scrubbers(output.get("metadata", {}).get("nbagent", {}).get("scrub"))
    if any(output.get("metadata", {}).get("nbagent", {}).get("reference") for output in test):
        # The help grows with each release, and says nothing of what the notebook does.
        test, ref = ([each for each in side if not _is_ours(each)] for side in (test, ref))
    steady = ([kept for each in side if (kept := _steady(each, scrubbers))] for side in (test, ref))
    return compare(*steady, *args, **options)


def _is_ours(output: Any) -> bool:
    """Whether nbagent wrote this output. Some front ends drop the metadata, so the HTML is checked too."""
    html = output.get("data", {}).get("text/html", "")
    return "nbagent" in output.get("metadata", {}) or html.startswith('<div class="nbagent ')


def _steady(output: Any, scrubbers: list[scrubbing.Scrubber]) -> Any:
    if output.get("name") in ("stdin", "stdout"):
        text = _LOADED.sub("", output["text"])
        output = copy.deepcopy(output)
        output["text"] = _ECHO.sub("", text) if "Enter to " in text else text
        return output if output["text"] else None
    if output.get("metadata", {}).get("nbagent", {}).get("figure"):
        return None  # It only repeats a picture from the trace, for exports to LaTeX.
    data = output.get("data", {})
    if _is_ours(output):
        output = copy.deepcopy(output)
        output["data"].pop("text/html", None)
        # What does not break a recording's match, such as the time in a tool's result, must not fail here.
        if text := data.get("text/plain"):
            output["data"]["text/plain"] = _RESULT.sub(
                lambda found: scrubbing.without_kernel_paths(scrubbing.scrubbed(found[0], scrubbers)), text
            )
    return output
