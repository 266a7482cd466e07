"""The line that stands in for a widget whose kernel is gone.

No kernel is there to put it up, so it is saved above the widget from the start, and its own style sheet
hides it for as long as the widget works. An untrusted notebook loses both the widget and the style sheet.
"""

from __future__ import annotations

from nbagent.render.elements import banner, escape

# JupyterLab gives an output this class only to say "model not found". After a restart, it marks each widget.
_NOT_FOUND = ".jp-OutputArea-output.jupyter-widgets"
_CUT_OFF = ".nba.jupyter-widgets-disconnected"
_STYLE = (
    ".nba-notice{display:none}"
    f".jp-OutputArea-child:has(~ * :is({_NOT_FOUND},{_CUT_OFF})) .nba-notice{{display:block}}"
    f".jp-OutputArea-child:has(.nba-notice) ~ * {_NOT_FOUND}{{display:none}}"
)


def notice(text: str, *classes: str) -> str:
    """HTML for an output that comes before the widget's, in JupyterLab or Notebook."""
    names = " ".join(["nba-notice", *classes])
    return f'<div class="{names}">{banner(escape(text), "grey")}</div><style>{_STYLE}</style>'
