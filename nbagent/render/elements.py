"""The HTML that every view is built from. A parameter called `text` is escaped; `body` is HTML.

Styles are inline, text inherits its colour, and greys are translucent. That is what reads well in
light and dark themes alike, and what JupyterLab keeps of an untrusted notebook.
"""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence

from nbagent.models.keys import masked
from nbagent.render.formats import visible

# Mid-tones, with about the same contrast on white as on black.
COLOURS = {
    "green": "42,138,74",
    "red": "218,62,56",
    "amber": "184,112,10",
    "blue": "53,121,212",
    "purple": "154,91,214",
    "grey": "122,127,135",
}
LINE = "1px solid rgba(128,128,128,0.3)"
MONO = "font-family:Menlo,Consolas,monospace"
# The font is named because nbconvert's page gives a `<pre>` in an output that of the text around it.
_PRE = (
    "margin:4px 0 10px;padding:8px 10px;border-radius:4px;background-color:rgba(128,128,128,0.1);"
    f"white-space:pre-wrap;word-break:normal;overflow:auto;{MONO}"
)
_OPENS_MATHS = re.compile(r"\$|\\(?=[(\[]|begin|ref|eqref)")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_PAGE_STYLE = (
    ":root{color-scheme:light dark}"
    "body{font:15px/1.5 system-ui,sans-serif;max-width:64em;margin:2em auto;padding:0 1em}"
    "pre,code{font-family:Menlo,Consolas,monospace;font-size:13px}"
    # Brackets stretch only in a font that is made for maths, and Chromium knows only MathML's core.
    "math{font-family:'Cambria Math','STIX Two Math','Latin Modern Math','DejaVu Math TeX Gyre',math}"
    "math[display=block]{margin:12px 0}mtd{padding:2px 4px}mi.word{padding:0 0.17em}"
    "mtd[columnalign=left]{text-align:left}mtd[columnalign=right]{text-align:right;text-align:-webkit-right}"
    "menclose[notation=box]{border:1px solid;padding:3px}"
    "menclose[notation$=strike]{background:linear-gradient(to top left,#0000 46%,currentColor,#0000 54%)}"
    "blockquote{margin:1em 0;padding-left:1em;border-left:3px solid rgba(128,128,128,0.3)}"
)


class Html(str):
    """Marks a table cell as HTML already, so that it is not escaped."""


def literal(text: str) -> str:
    """Escape text for an attribute, or for `<pre>` and `<code>`, where nothing is typeset."""
    return html.escape(visible(text))


def escape(text: str) -> str:
    """Escape text for an element's content, so that it is neither markup nor maths."""
    # An entity would not do: MathJax reads text nodes, and only an element keeps two dollars apart.
    return _OPENS_MATHS.sub(r"<span>\g<0></span>", html.escape(visible(text), quote=False))


def root(body: str) -> str:
    """The outermost element of each output. Inside it, only what is marked as maths is typeset.

    All HTML passes through here on its way to a cell, a widget or a page, so known keys are masked here.
    """
    return (
        '<div class="nbagent tex2jax_ignore mathjax_ignore" style="line-height:1.5;word-wrap:break-word">'
        f"{masked(body)}</div>"
    )


def page(title: str, body: str) -> str:
    """A whole document, which may run no script and fetch nothing."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta name="referrer" content="no-referrer">'
        f"<title>{literal(title)}</title><style>{_PAGE_STYLE}</style></head>\n"
        f"<body>{root(body)}</body></html>\n"
    )


def details(summary: str, body: str, *, open: bool = False) -> str:
    """A quiet line that opens. Both parts are HTML."""
    return (
        f'<{_details(open)} style="margin:6px 0">'
        f'<summary style="cursor:pointer;font-size:12px;opacity:0.75">{summary}</summary>'
        f'<div style="padding:6px 0 2px 14px">{body}</div></details>'
    )


def _details(open: bool) -> str:
    return "details open" if open else "details"


def card(summary: str, body: str, *, open: bool = False) -> str:
    """A boxed row that opens. Both parts are HTML."""
    return (
        f'<{_details(open)} style="margin:6px 0;border:{LINE};border-radius:6px">'
        '<summary style="cursor:pointer;padding:5px 10px;font-size:13px;'
        f'background-color:rgba(128,128,128,0.07)">{summary}</summary>'
        f'<div style="padding:8px 12px 2px;border-top:{LINE}">{body}</div></details>'
    )


def banner(body: str, colour: str = "amber") -> str:
    """Something that must not be missed. `colour` is a key of `COLOURS`."""
    rgb = COLOURS[colour]
    return (
        f'<div style="margin:8px 0;padding:8px 12px;border-left:4px solid rgb({rgb});border-radius:4px;'
        f'background-color:rgba({rgb},0.14)">{body}</div>'
    )


def badge(text: str, colour: str = "grey") -> str:
    return (
        '<span style="padding:1px 7px;border-radius:9px;font-size:11px;white-space:nowrap;'
        f'background-color:rgba({COLOURS[colour]},0.22)">{escape(text)}</span>'
    )


def coloured(text: str, colour: str) -> str:
    return f'<span style="color:rgb({COLOURS[colour]})">{escape(text)}</span>'


def tick(good: bool) -> str:
    return coloured("✓", "green") if good else coloured("✗", "red")


def remark(text: str) -> str:
    """A small, quiet line."""
    return f'<div style="margin:4px 0;font-size:12px;opacity:0.7">{escape(text)}</div>'


def label(text: str) -> str:
    """The heading of a part of a card."""
    return f'<div style="font-size:11px;font-weight:600;opacity:0.65">{escape(text)}</div>'


def code(text: str) -> str:
    return f"<code>{literal(text)}</code>"


def pre(text: str) -> str:
    """Text as it is, in a box that scrolls when it is tall."""
    return code_box(literal(text), scroll=True)


def code_box(body: str, *, scroll: bool = False) -> str:
    # A parser drops the line feed that follows the tag, which would otherwise be the text's own.
    style = f"{_PRE};max-height:320px" if scroll else _PRE
    return f'<pre style="{style}">\n{body}</pre>'


def bold_row(cells: Iterable[str]) -> list[str]:
    return [Html(f"<b>{escape(cell)}</b>") for cell in cells]


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Iterable[int] = ()) -> str:
    """Cells are escaped unless they are `Html`. `right` holds the indexes of columns that align right."""
    flush_right = set(right)

    def line(tag: str, cells: Sequence[object]) -> str:
        content = "".join(
            f'<{tag} style="padding:3px 10px;text-align:{"right" if index in flush_right else "left"}">'
            f"{cell if isinstance(cell, Html) else escape(str(cell))}</{tag}>"
            for index, cell in enumerate(cells)
        )
        return f'<tr style="border-bottom:{LINE};background-color:transparent">{content}</tr>'

    body = "".join(line("td", row) for row in rows)
    return (
        '<table style="margin:4px 0 8px;border-collapse:collapse;font-size:12px">'
        f"<thead>{line('th', headers)}</thead><tbody>{body}</tbody></table>"
    )
