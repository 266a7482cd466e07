"""Cells and outputs as a notebook's file has them."""

from __future__ import annotations

from collections.abc import Iterable

from nbagent.messages import Json

EXPECTS_ERROR = "raises-exception"


def markdown(source: str) -> Json:
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def code(source: str, outputs: Iterable[Json] = ()) -> Json:
    cell = {"cell_type": "code", "metadata": {}, "source": source}
    return {**cell, "execution_count": None, "outputs": list(outputs)}


def stream(text: str) -> Json:
    return {"output_type": "stream", "name": "stdout", "text": text}


def display(data: Json) -> Json:
    return {"output_type": "display_data", "data": data, "metadata": {}}


def comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in text.splitlines())
