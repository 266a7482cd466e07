"""Plotly and Altair charts: as data that a front end draws, and as what a model is told of them.

A chart is only ever JSON, which the front end's own renderer draws. The libraries' HTML is not used.
"""

from __future__ import annotations

import base64
import contextlib
import importlib.util
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from nbagent.messages import Image, Json
from nbagent.models.keys import map_text
from nbagent.optional import is_a
from nbagent.tools.previews.images import image_from_bytes
from nbagent.wording import plural, shorten

PLOTLY = "application/vnd.plotly.v1+json"
# JupyterLab has no renderer for version 6, and draws those charts well with this one.
VEGA_LITE = "application/vnd.vegalite.v5+json"
MAX_CHARS = 10_000_000

_MOST_LISTED = 12
_MOST_RETURNED = 20
_MOST_CHARS_TO_DRAW = 1_000_000
_PLOTLY_FIELDS = ("x", "y", "z", "labels", "values", "lat", "lon")
# Plotly draws some HTML in titles and labels, which may be a model's words. Only plain formatting stays so.
_LIVE_TAG = re.compile(
    r"""<(?!span style=["'][\w\s:;#.,%-]*["']>)(?=/?a\b|[a-z][^<>]*=[^<>]*>)""", re.IGNORECASE
)
_VIEWS = ("layer", "hconcat", "vconcat", "concat")


def is_altair(value: object) -> bool:
    return is_a(value, "altair", "TopLevelMixin")


def is_chart_type(media_type: str) -> bool:
    return media_type == PLOTLY or media_type.startswith("application/vnd.vegalite.")


def of_value(value: Any) -> Json | None:
    """A chart as a MIME bundle; `None` for other values. One that cannot be drawn is a text that says why."""
    try:
        if is_a(value, "plotly.basedatatypes", "BaseFigure"):
            return in_bundle({PLOTLY: json.loads(value.to_json())})
        return in_bundle({VEGA_LITE: value.to_dict()}) if is_altair(value) else None
    except Exception as error:
        text = f"A chart could not be drawn: {type(error).__name__}."
        if is_a(error, "altair", "MaxRowsError"):
            return {"text/plain": f"{text} Aggregate its data first."}
        return {"text/plain": f"{text}\n{shorten(str(error), 300)}"}


def among(value: Any) -> list[Json]:
    """The charts that a tool returned: the value itself, or the first items of a list or a dict."""
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else [value]
    return list(filter(None, map(of_value, itertools.islice(items, _MOST_RETURNED))))


def in_bundle(data: Mapping[str, object]) -> Json | None:
    """The chart in what was displayed, without its other forms."""
    for kind, spec in data.items():
        if isinstance(spec, dict) and is_chart_type(kind):
            text = json.dumps(spec, default=str)
            if len(text) > MAX_CHARS:
                return {"text/plain": f"A chart is too large to keep ({len(text) / 1e6:.0f} MB). Plot less."}
            spec = json.loads(text, parse_constant=lambda _: None)
            if kind == PLOTLY:
                return {PLOTLY: map_text(spec, _without_links), "text/plain": "A Plotly chart"}
            spec.pop("usermeta", None)  # It can give the renderer HTML for the chart's menu.
            return {VEGA_LITE: spec, "text/plain": "An Altair chart"}
    return None


def are_same(one: Json, other: Json) -> bool:
    """A Plotly figure has a `config` when it is shown, and none when it is returned."""
    if PLOTLY in one and PLOTLY in other:
        return all(one[PLOTLY].get(part) == other[PLOTLY].get(part) for part in ("data", "layout"))
    return one == other


def is_drawn(chart: Json) -> bool:
    return PLOTLY in chart or VEGA_LITE in chart


def told(chart: Json, *, schemas_only: bool) -> tuple[str, tuple[Image, ...]]:
    """A summary for the model, and a picture if that is cheap."""
    if not is_drawn(chart):
        # The lines after the first are the library's, and may quote values.
        return chart["text/plain"].partition("\n")[0] if schemas_only else chart["text/plain"], ()
    if schemas_only:
        return f"{chart['text/plain']} (values withheld)", ()
    lines: list[str] = []
    with contextlib.suppress(Exception):  # Anything can be displayed under a chart's type.
        lines = _plotly(chart[PLOTLY]) if PLOTLY in chart else _vega_lite(chart[VEGA_LITE], chart[VEGA_LITE])
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"… and {len(lines) - _MOST_LISTED:,} more"]
    picture = _picture(chart[VEGA_LITE]) if VEGA_LITE in chart else None
    summary = "\n".join([f"{chart['text/plain']}:", *(shorten(line, 400) for line in lines)])
    return summary, (picture,) if picture else ()


def _without_links(text: str) -> str:
    return _LIVE_TAG.sub("&lt;", text) if "<" in text else text


def _picture(spec: Json) -> Image | None:
    """vl-convert draws in this process. Plotly would have to start a browser."""
    if importlib.util.find_spec("vl_convert") is None or len(json.dumps(spec)) > _MOST_CHARS_TO_DRAW:
        return None
    import vl_convert

    try:
        return image_from_bytes(vl_convert.vegalite_to_png(spec, allowed_base_urls=[]))
    except Exception:
        return None


def _plotly(figure: Json) -> list[str]:
    layout = figure.get("layout", {})
    titled = {"title": layout, "x axis": layout.get("xaxis", {}), "y axis": layout.get("yaxis", {})}
    lines = [f"{name}: {title}" for name, part in titled.items() if (title := _title(part))]
    for trace in figure.get("data", ()):
        fields = (f"{name} {_range(_unpacked(trace[name]))}" for name in _PLOTLY_FIELDS if name in trace)
        name = f" {trace['name']!r}" if trace.get("name") else ""
        lines.append(f"{trace.get('type', 'scatter')} trace{name}: {'; '.join(fields)}")
    return lines


def _vega_lite(view: Json, whole: Json, rows: Sequence[Json] = ()) -> list[str]:
    data = view.get("data", {})
    rows = data.get("values") or whole.get("datasets", {}).get(data.get("name")) or rows
    lines = [f"title: {title}"] if (title := _title(view)) else []
    if mark := view.get("mark"):
        encoded = (item for item in view.get("encoding", {}).items() if isinstance(item[1], dict))
        channels = "; ".join(f"{name} {_channel(channel, rows)}" for name, channel in encoded)
        lines.append(f"{mark['type'] if isinstance(mark, dict) else mark} mark: {channels}")
    inner = [*(each for name in _VIEWS for each in view.get(name, ())), *filter(None, [view.get("spec")])]
    return lines + [line for each in inner for line in _vega_lite(each, whole, rows)]


def _channel(channel: Json, rows: Sequence[Json]) -> str:
    name = channel.get("field", "")
    shown = f"{channel['aggregate']}({name})" if "aggregate" in channel else name
    values = [row[name] for row in rows if name in row]
    return f"is {shown}, from {_range(values)}" if values else f"is {shown or 'constant'}"


def _title(part: Json) -> object:
    title = part.get("title")
    return title.get("text") if isinstance(title, dict) else title


def _unpacked(values: Any) -> list[Any]:
    """Plotly packs numpy arrays as base64."""
    if isinstance(values, dict):
        import numpy

        return list(numpy.frombuffer(base64.b64decode(values["bdata"]), values["dtype"]).tolist())
    return [item for each in values for item in (each if isinstance(each, list) else [each])]


def _range(values: list[Any]) -> str:
    known = [each for each in values if each is not None and each == each]
    count = plural(len(values), "value")
    if known and all(isinstance(each, int | float) for each in known):
        return f"{count}, {min(known):.6g} to {max(known):.6g}"
    names = list(dict.fromkeys(map(str, known)))
    return f"{count}, {min(names)} to {max(names)}" if len(names) > 8 else f"{count}: {', '.join(names)}"
