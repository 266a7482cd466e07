"""A run's charts as outputs of their own, and its pictures too, for the exporters that cannot read HTML."""

from __future__ import annotations

from collections.abc import Iterator

from nbagent.messages import Json
from nbagent.models.keys import map_text, masked
from nbagent.privacy import DISPLAY
from nbagent.render.displays import is_base64
from nbagent.render.outputs import output
from nbagent.results import RunResult
from nbagent.tools.previews.charts import is_drawn

MAX_FIGURES = 20
MAX_CHARS = 4_000_000

# LaTeX reads no other pictures. An SVG would fail the whole export wherever Inkscape is missing.
_TYPES = ("image/png", "image/jpeg")


def for_print(result: RunResult) -> list[tuple[Json, Json]]:
    """The data and metadata of one output for each picture, the latest ones if there are too many.

    nbconvert takes one form of each output, so a picture in the run's own would displace its text. Front
    ends prefer HTML, which is empty here, so that they show the picture only in the trace.
    """
    outputs, room = [], MAX_CHARS
    for kind, picture in reversed(list(dict.fromkeys(_pictures(DISPLAY.result(result))))[-MAX_FIGURES:]):
        if len(picture) <= room and is_base64(picture):
            room -= len(picture)
            data, metadata = output(html="", figure=True)
            outputs.append(({**data, kind: picture}, metadata))
    return outputs[::-1]


def charts(result: RunResult, *, skip: int = 0) -> list[tuple[Json, Json]]:
    """Each Plotly or Altair chart's data and metadata, as an output; the latest if there are too many."""
    found = list(_charts(DISPLAY.result(result)))[skip:][-MAX_FIGURES:]
    return [(map_text(chart, masked), output(figure=True)[1]) for chart in found]


def count_charts(result: RunResult) -> int:
    return sum(1 for _ in _charts(DISPLAY.result(result)))


def _charts(result: RunResult) -> Iterator[Json]:
    for record in result.tool_calls:
        if record.nested:
            yield from _charts(record.nested)
        yield from filter(is_drawn, record.charts)


def _pictures(result: RunResult) -> Iterator[tuple[str, str]]:
    for record in result.tool_calls:
        if record.nested:
            yield from _pictures(record.nested)
        for bundle in (*record.displays, *({each.media_type: each.data} for each in record.images)):
            if kind := next((kind for kind in _TYPES if isinstance(bundle.get(kind), str)), None):
                yield kind, bundle[kind].strip()
