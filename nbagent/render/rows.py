"""One row of a trace: a tool call, the model's reasoning, a note."""

from __future__ import annotations

from nbagent.messages import Json, Opaque
from nbagent.render import displays, formats
from nbagent.render.elements import (
    COLOURS,
    LINE,
    MONO,
    badge,
    card,
    code,
    code_box,
    coloured,
    details,
    escape,
    label,
    literal,
    pre,
    remark,
)
from nbagent.render.formats import clip, one_line
from nbagent.render.highlight import highlight
from nbagent.render.markdown import markdown
from nbagent.render.text import APPROVALS
from nbagent.results import Note, ToolRecord
from nbagent.tools.changes import listed, shape_of
from nbagent.tools.previews.charts import is_drawn
from nbagent.wording import plural

MAX_SECTION_CHARS = 10_000
MAX_DISPLAY_CHARS = 6_000_000

_STATES = {
    "running": ("●", "blue"),
    "ok": ("✓", "green"),
    "error": ("✗", "red"),
    "denied": ("⊘", "amber"),
    "interrupted": ("■", "amber"),
    "pending": ("?", "amber"),
}
_LANGUAGES = {"code": "python", "sql": "sql", "command": "bash"}
_PRIVATE = "This run is private, so the details are not shown."


def tool_row(
    record: ToolRecord, *, nested: str = "", room: int = MAX_DISPLAY_CHARS, index: int | None = None
) -> str:
    """A call that opens into its details. `nested` is the HTML of the run that it made.

    `room` is how many characters its displays may take. With none, the row is only its heading. `index`
    is its place among the calls of the kernel's latest result.
    """
    heading = _heading(record) + _changes(record)
    if record.withheld:
        return card(heading, nested + remark(_PRIVATE))
    if room <= 0:
        return card(
            heading, remark("The trace is too large to hold this call. The result's tool_calls has it.")
        )
    body = [_arguments(record)]
    if nested:
        body.append(label("Nested run") + indented(nested))
    if text := displays.printed(clip(record.printed, MAX_SECTION_CHARS * 3)):
        body.append(label("Printed") + pre(text))
    shown = _displayed(record)
    if shown:
        body.append(label("Displayed"))
    for bundle in shown:
        piece = displays.display(bundle)
        if len(piece) > room:
            piece = remark("An output is too large to show here.")
        room -= len(piece)
        body.append(piece)
    if widgets := sum(bundle.get(displays.STANDS_FOR) == "widget" for bundle in record.displays):
        body.append(remark(f"It showed {plural(widgets, 'widget')}, which a trace does not keep."))
    if charts := sum(map(is_drawn, record.charts)):
        body.append(remark(f"It drew {plural(charts, 'chart')}, shown outside the trace."))
    if record.state not in ("running", "pending"):
        title = "Error" if record.state == "error" else "Result"
        title += f", kept as {one_line(record.handle)}" if record.handle else ""
        body.append(label(title) + pre(clip(record.output, MAX_SECTION_CHARS) or "(empty)"))
    body += [label(f"File {file.name}") + pre(clip(file.text, MAX_SECTION_CHARS)) for file in record.files]
    if index is not None and (field := _field_with_more(record)):
        where = code(f"nbagent.last().tool_calls[{index}].{field}")
        body.append(
            '<div style="margin:0 0 8px;font-size:12px">'
            f"Until the next prompt, {code('import nbagent')} and {where} give the whole value.</div>"
        )
    if record.addition:
        body.append(label("Also told to the model") + pre(clip(record.addition, MAX_SECTION_CHARS)))
    if record.traceback:
        body.append(label("Traceback") + pre(clip(record.traceback, MAX_SECTION_CHARS).rstrip()))
    # A plot is often the point of the question, so it is not left behind a click.
    return card(heading, "".join(body), open=any(map(displays.has_image, shown)))


def running_row(record: ToolRecord, *, progress: str = "", nested: str = "") -> str:
    """A call in progress. It is drawn open when it has news, since each redraw undoes a person's click."""
    news = indented(nested) if nested else ""
    if record.withheld:
        return card(_heading(record), news or remark(_PRIVATE), open=bool(news))
    if text := displays.printed(record.printed[-1000:]):
        news += pre("\n".join(text.split("\n")[-6:]))
    if progress:
        news += f'<div style="margin:0 0 6px;font-size:13px">{escape(one_line(progress, 300))}</div>'
    return card(_heading(record), news or _arguments(record), open=bool(news))


def brief_row(record: ToolRecord) -> str:
    """A finished call without its details, for a view that is drawn again and again."""
    return f'<div style="margin:4px 0;font-size:13px">{_heading(record)}</div>'


def provider_row(part: Opaque) -> str:
    """A tool that ran on the provider's side."""
    detail = part.detail
    heading = _line("●", "grey", part.name, f" {one_line(detail)}", badge("run by the provider"))
    return card(heading, pre(clip(detail, MAX_SECTION_CHARS)) if detail else remark("No details are shown."))


def aside(title: str, text: str) -> str:
    """The model's reasoning, or a summary, collapsed."""
    return details(
        escape(title), f'<div style="opacity:0.8">{markdown(clip(text, MAX_SECTION_CHARS * 2))}</div>'
    )


def note_row(note: Note) -> str:
    text = clip(note.text, 2000)
    if note.detail:
        return details(escape(text), pre(note.detail))
    if note.kind == "warning":
        return f'<div style="margin:4px 0;font-size:13px">{coloured("▲", "amber")} {escape(text)}</div>'
    return remark(text)


def indented(body: str) -> str:
    return f'<div style="margin:4px 0 10px;padding-left:12px;border-left:{LINE}">{body}</div>'


def argument_list(args: Json, limit: int, python: str = "") -> str:
    """Arguments by name. Long text reads as it was written, not as JSON, as does the one that is `python`."""
    short, long = [], []
    for name, item in args.items():
        if isinstance(item, str) and ("\n" in item or len(item) > 80 or name == python):
            body = highlight(clip(item, limit), "python" if name == python else _LANGUAGES.get(name, ""))
            long.append(label(f"Argument {name}") + code_box(body, scroll=True))
            continue
        text = formats.value(item)
        text = clip(formats.value(item, indent=2) if 80 < len(text) <= MAX_SECTION_CHARS else text, limit)
        short.append(f'<span style="color:rgb({COLOURS["blue"]})">{literal(name)}</span> = {literal(text)}')
    if short:
        long.insert(0, label("Arguments") + code_box("\n".join(short), scroll=True))
    return "".join(long)


def argument_limit(args: Json) -> int | None:
    """How many characters of each argument a row shows. `None` if it does not list them one by one."""
    if args and len(args) <= 50 and all(len(name) <= 200 for name in args):
        return max(MAX_SECTION_CHARS // len(args), 2000)
    return None


def _changes(record: ToolRecord) -> str:
    """They are in the heading: a table that lost rows, or a missing chart, is not left behind a click."""
    harms = [each for each in record.changes if each.kind != "created"]
    warnings = [*listed(harms), *(each["text/plain"] for each in record.charts if not is_drawn(each))]
    lines = [coloured("▲ ", "amber") + escape(line) for line in warnings]
    if made := [each.name for each in record.changes if each.kind == "created"]:
        names = plural(len(made), "variable") if record.withheld else one_line(", ".join(made), 200)
        lines.append(f'<span style="opacity:0.75">created {escape(names)}</span>')
    style = f"display:block;clear:both;margin:3px 0 0 16px;{MONO};font-size:12px"
    return f'<span style="{style}">{"<br>".join(lines)}</span>' if lines else ""


def _field_with_more(record: ToolRecord) -> str:
    """Where the record has more of a value than its row shows."""
    if record.handle:
        return "value"
    is_cut = record.expression is not record.value and shape_of(record.expression)
    return "expression" if is_cut else ""


def _arguments(record: ToolRecord) -> str:
    if limit := argument_limit(record.args):
        return argument_list(record.args, limit)
    return label("Arguments") + pre(clip(formats.arguments(record), MAX_SECTION_CHARS) or "(none)")


def _displayed(record: ToolRecord) -> list[Json]:
    """The displays, and the images that the model got which are not among them."""
    bundles = [bundle for bundle in record.displays if displays.STANDS_FOR not in bundle]
    forms = (bundle.get(kind) for bundle in bundles for kind in displays.IMAGE_TYPES)
    seen = {form.strip() for form in forms if isinstance(form, str)}
    return bundles + [
        {image.media_type: image.data} for image in record.images if image.data.strip() not in seen
    ]


def _heading(record: ToolRecord) -> str:
    mark, colour = _STATES.get(record.state, ("●", "grey"))
    call = "(…)" if record.withheld else f"({one_line(formats.arguments(record), 60)})"
    if record.output and record.state in ("ok", "error"):
        call += f" → {one_line(record.output, max(24, 76 - len(call) - len(record.name)))}"
    marks = [] if record.state == "ok" else [badge(record.state, colour)]
    if record.approval and record.approval != record.state:
        marks.insert(0, badge(APPROVALS.get(record.approval, record.approval), "green"))
    if record.state not in ("running", "pending", "denied"):
        marks.append(
            f'<span style="font-size:11px;opacity:0.65">{escape(formats.duration(record.seconds))}</span>'
        )
    return _line(mark, colour, record.name, call, " ".join(marks))


def _line(mark: str, colour: str, name: str, text: str, right: str) -> str:
    return (
        f'{coloured(mark, colour)} <span style="{MONO};font-size:12px"><b>{escape(one_line(name, 64))}</b>'
        f'<span style="opacity:0.75">{escape(text)}</span></span>'
        f' <span style="float:right;margin-left:12px">{right}</span>'
    )
