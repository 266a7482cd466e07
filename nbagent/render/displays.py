"""What a tool printed or displayed, as HTML that runs nothing and fetches nothing."""

from __future__ import annotations

import base64
import re

from nbagent.messages import Json
from nbagent.render.elements import MONO, pre, remark
from nbagent.render.formats import clip, visible
from nbagent.render.markdown import markdown
from nbagent.render.maths import MAX_CHARS as MAX_FORMULA_CHARS
from nbagent.render.maths import formula

MAX_HTML_CHARS = 100_000
MAX_TEXT_CHARS = 10_000
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
SVG = "image/svg+xml"
# A bundle with this key is only what was left of a "chart" or a "widget".
STANDS_FOR = "nbagent"

_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]+")
_EMBEDDED_IMAGE = re.compile(rf"data:image/(png|jpeg|gif|webp);base64,{_BASE64.pattern}")
_PRE_TAG = re.compile(r'<pre(?: style="([^"]*)")?>')
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*m")
# No brackets but a colour's and no backslashes, so there is no way to spell url().
_DECLARATION = re.compile(
    r"\s*(color|background-color|text-align|font-weight|font-style|text-decoration|vertical-align)"
    r"\s*:\s*([#\w -]+|rgba?\([\d\s.,%]+\))\s*",
    re.ASCII,
)
_TAGS = """
    a b blockquote br caption code dd del details div dl dt em h1 h2 h3 h4 h5 h6 hr i img ins kbd li mark ol p
    pre s small span strong sub summary sup table tbody td tfoot th thead tr u ul
"""
_ATTRIBUTES = {
    "*": {"style"},
    "a": {"href"},
    "img": {"src", "alt"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}


def display(bundle: Json) -> str:
    """The richest form of a MIME bundle that is safe to show."""
    forms = {kind: form for kind, form in bundle.items() if isinstance(form, str)}
    for kind in IMAGE_TYPES:
        if kind in forms:
            return image(kind, forms[kind])
    if SVG in forms:
        # As an image's source, an SVG can run no script and load nothing.
        return image(SVG, base64.b64encode(forms[SVG].encode(errors="replace")).decode())
    if 0 < len(forms.get("text/html", "")) <= MAX_HTML_CHARS and (body := clean(forms["text/html"])):
        return f'<div style="margin:4px 0 10px;max-height:420px;overflow:auto">{body}</div>'
    if "text/markdown" in forms:
        return markdown(clip(forms["text/markdown"], MAX_TEXT_CHARS))
    if 0 < len(forms.get("text/latex", "")) <= MAX_FORMULA_CHARS:
        return f"<div>{formula(forms['text/latex'].strip().strip('$'), display=True)}</div>"
    if "text/plain" in forms:
        return pre(clip(forms["text/plain"], MAX_TEXT_CHARS))
    return remark("An output that cannot be shown in a trace.")


def inert(bundle: Json) -> Json:
    """A bundle for an output of its own, which a front end would trust: with nothing that runs or fetches."""
    kept = {kind: bundle[kind] for kind in (*IMAGE_TYPES, "text/plain") if kind in bundle}
    if not kept.keys() & IMAGE_TYPES and bundle.keys() & {SVG, "text/html", "text/markdown", "text/latex"}:
        kept["text/html"] = display(bundle)
    return kept


def has_image(bundle: Json) -> bool:
    return any(kind in bundle for kind in (*IMAGE_TYPES, SVG))


def is_base64(data: str) -> bool:
    return bool(_BASE64.fullmatch(data))


def image(media_type: str, data: str) -> str:
    """An embedded picture, from base64."""
    if media_type not in (*IMAGE_TYPES, SVG) or not is_base64(data):
        return remark("An image that cannot be shown.")
    source = f"data:{media_type};base64,{''.join(data.split())}"
    # Plots are often transparent, with black text.
    style = "max-width:100%;margin:0;border-radius:4px;background-color:#fff"
    return (
        f'<div style="margin:4px 0 10px"><img src="{source}" alt="Image from a tool" style="{style}"></div>'
    )


def printed(text: str) -> str:
    """Printed text as a terminal would leave it: a progress bar's last state only, and no colour codes."""
    lines = _COLOUR_CODE.sub("", text).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines).rstrip()


def clean(source: str) -> str:
    """Keep the text, tables, web links and embedded images of some HTML; empty if it has none."""
    import nh3

    body = nh3.clean(
        visible(source),
        tags=set(_TAGS.split()),
        clean_content_tags={"script", "style", "svg", "template", "title"},
        attributes=_ATTRIBUTES,
        attribute_filter=_attribute,
        url_schemes={"http", "https", "mailto", "data"},
        link_rel="noopener noreferrer nofollow",
    )
    if 'src="' not in body and not re.sub(r"<[^<>]*>", "", body).strip():
        return ""
    body = _PRE_TAG.sub(lambda tag: f'<pre style="{MONO};{tag[1] or ""}">', body)
    return visible(body).replace("<table>", '<table style="margin:0;border-collapse:collapse">')


def _attribute(tag: str, name: str, value: str) -> str | None:
    if name == "style":
        return ";".join(filter(_DECLARATION.fullmatch, value.split(";"))) or None
    if name == "src":
        return value if _EMBEDDED_IMAGE.fullmatch(value) else None
    if name == "href":
        return value if value.lower().startswith(("http://", "https://", "mailto:")) else None
    return None if "<" in value or ">" in value else value
