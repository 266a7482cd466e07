"""A cell as the text that a model reads."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nbagent.messages import Image, Json
from nbagent.notebook.cell_text import without_prompts
from nbagent.render.displays import printed
from nbagent.render.formats import clip, visible
from nbagent.tools.saved_cells import has_hiding_comment, is_tagged, joined
from nbagent.wording import fenced

_FIGURE_TYPES = ("image/png", "image/jpeg")
_KINDS = {"code": "code", "markdown": "Markdown"}
_EMBEDDED = re.compile(r"(data:[\w/+.-]+;base64,)[A-Za-z0-9+/=]{200,}")
_CELL_FRAME = re.compile(r"\s*Cell In\[\d+\], ")
_WITHHELD = "[The output is withheld, because only schemas may be sent.]"


@dataclass(frozen=True, slots=True)
class Described:
    """`source` is the cell's own, and `shown` what `text` has of it. `figures` are indexes of outputs."""

    text: str
    source: str
    shown: str
    kind: str
    figures: list[int]
    failed: bool


def described(place: int, cell: Json, *, source_chars: int, output_chars: int) -> Described | None:
    """`None` for a cell that is empty, hidden or a prompt. With no `output_chars`, outputs are withheld."""
    source, kind = joined(cell["source"]), cell["cell_type"]
    shown = without_prompts(source) if kind == "code" else source
    if not shown.strip() or is_tagged(cell) or has_hiding_comment(source):
        return None
    shown = clip(_EMBEDDED.sub(r"\1…", shown.strip("\n").rstrip()), source_chars)
    lines = [
        f"Cell {place + 1}, {_KINDS.get(kind, 'raw text')}:",
        fenced(shown, "python" if kind == "code" else ""),
    ]
    # Our own outputs are either in the conversation already, or of another one.
    outputs = [
        (output.get("place", index), output)
        for index, output in enumerate(cell.get("outputs") or ())
        if "nbagent" not in output.get("metadata", {})
    ]
    errors = [output for _, output in outputs if output["output_type"] == "error"]
    if text := "\n".join(filter(None, (_text(output, output_chars) for _, output in outputs))):
        lines += ["Output:", fenced(clip(text, output_chars))] if output_chars else [_WITHHELD]
    if errors and not output_chars:
        lines.append(f"It failed with a {errors[0].get('ename')}.")
    figures = [index for index, output in outputs if output_chars and _is_figure(output)]
    return Described(visible("\n".join(lines)), source, shown, kind, figures, bool(errors))


def image(data: Json | None) -> Image | None:
    kind = next((each for each in _FIGURE_TYPES if data and data.get(each)), None)
    return Image("".join(joined(data[kind]).split()), kind) if data and kind else None


def _is_figure(output: Json) -> bool:
    return any(kind in output.get("data", {}) for kind in _FIGURE_TYPES)


def _text(output: Json, limit: int) -> str:
    if output["output_type"] == "stream":
        return printed(clip(joined(output.get("text")), 8 * limit or 100))
    if output["output_type"] == "error":
        # Only the frame in this cell goes, since one in a function may quote a hidden cell.
        frames = (printed(joined(frame)) for frame in output.get("traceback", ())[:4])
        own = [_CELL_FRAME.sub("At ", frame, count=1) for frame in frames if _CELL_FRAME.match(frame)]
        return "\n".join([*own[:1], f"{output.get('ename')}: {joined(output.get('evalue'))}"])
    data = output.get("data", {})
    if _is_figure(output):
        return "[a figure]"
    if text := joined(data.get("text/markdown") or data.get("text/plain")):
        return printed(clip(text, 8 * limit or 100))
    return f"[an output of type {min(data)}]" if data else ""
