"""Formulas as MathML, which a browser draws by itself, for a page that may run and fetch nothing."""

from __future__ import annotations

import html
import re
from typing import TYPE_CHECKING

from nbagent.render import maths
from nbagent.render.elements import code, literal

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_TAGS = """
    math menclose mfrac mi mn mo mover mpadded mphantom mroot mrow mspace msqrt mstyle msub msubsup msup
    mtable mtd mtext mtr munder munderover
"""
_ATTRIBUTES = """
    accent columnalign depth display displaystyle fence form height largeop linethickness lspace mathcolor
    mathsize mathvariant maxsize minsize movablelimits notation rspace scriptlevel stretchy width
"""
_PLAIN_VALUE = re.compile(r"[\w .%+-]*", re.ASCII)
# The converter lines up an `align*` without numbering it, so other environments of lines become that.
_WRAPPER = re.compile(r"\\(?:begin|end)\{equation\*?\}")
_LINES = re.compile(r"\\(begin|end)\{(?:align|aligned|gather|gathered|multline)\*?\}")


def formula(tex: str, *, display: bool) -> str:
    """The formula as MathML; its source as code, if it cannot be converted."""
    from latex2mathml.converter import convert_to_element

    if not maths.is_known(tex):
        return code(tex)
    source = _LINES.sub(r"\\\1{align*}", _WRAPPER.sub("", tex))
    source = source.replace(r"\tag", r"\qquad\tag")  # A number with no gap before it would read as a factor.
    try:
        return _markup(convert_to_element(source, display="block" if display else "inline"))
    except Exception:  # The converter's errors have no common base, and bad TeX also raises built-in ones.
        return code(tex)


def _markup(element: Element) -> str:
    """The converter's own serialiser would let the HTML in a `\\text{}` through."""
    text = html.unescape(element.text or "")
    if element.tag not in _TAGS.split() or re.match(r"\\[a-zA-Z]", text):
        raise ValueError("The converter passed on something that it does not know.")
    attributes = "".join(
        f' {name}="{value}"'
        for name, value in element.attrib.items()
        if name in _ATTRIBUTES.split() and _PLAIN_VALUE.fullmatch(value)
    )
    if element.tag == "mi" and len(text) > 1:
        attributes += ' class="word"'  # The converter leaves no space after a name such as sin.
    return f"<{element.tag}{attributes}>{literal(text)}{''.join(map(_markup, element))}</{element.tag}>"
