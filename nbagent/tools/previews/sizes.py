"""How much memory an object holds on to, estimated without visiting all of it."""

from __future__ import annotations

import itertools
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

from nbagent.optional import is_a
from nbagent.tools.previews.kinds import NOT_DATA

_SAMPLE = 8


def size_of(value: object, depth: int = 4) -> int:
    """Roughly the bytes that a value holds on to, scaled up from a sample of its items, `depth` deep."""
    try:
        return int(_estimate(value, depth))
    except Exception:
        return 64


def _estimate(value: Any, depth: int) -> float:
    if isinstance(value, str | bytes | bytearray | int | float):
        return sys.getsizeof(value)
    if is_a(value, "pandas", "DataFrame", "Series", "Index"):
        return _pandas_size(value, depth)
    if is_a(value, "polars", "DataFrame", "Series"):
        head = value.head(100)
        return float(head.estimated_size()) * len(value) / max(len(head), 1)
    if is_a(value, "numpy", "ndarray"):
        objects = _scaled(value.flat, value.size, depth) if value.dtype == object else 0
        return float(value.nbytes + objects)
    if is_a(value, "PIL.Image", "Image"):
        return float(value.width * value.height * len(value.getbands()))
    if isinstance(value, memoryview) or is_a(value, "torch", "Tensor") or is_a(value, "pyarrow", "Table"):
        return float(value.nbytes)
    if isinstance(value, Mapping):
        pairs = itertools.chain.from_iterable(value.items())
        return sys.getsizeof(value) + _scaled(pairs, 2 * len(value), depth, sample=4 * _SAMPLE)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return sys.getsizeof(value) + _scaled(value, len(value), depth)
    held = [] if isinstance(value, NOT_DATA) else _attribute_values(value)
    return sys.getsizeof(value) + _scaled(held, len(held), depth, sample=4 * _SAMPLE)


def _pandas_size(value: Any, depth: int) -> float:
    """pandas' own deep count is too slow: it visits every object, and every category even of a few rows."""
    if is_a(value, "pandas", "MultiIndex"):
        return float(sum(part.nbytes for part in (*value.codes, *value.levels)))
    index = _pandas_size(value.index, depth) if hasattr(value, "index") else 0
    if value.ndim == 2:
        columns = [column for _, column in itertools.islice(value.items(), 100)]
        sampled = sum(_column_size(each, depth) for each in columns)
        return index + sampled * len(value.columns) / (len(columns) or 1)
    return index + _column_size(value, depth)


def _column_size(column: Any, depth: int) -> float:
    boxed = column.dtype == object or getattr(column.dtype, "storage", None) == "python"
    return float(column.nbytes + (_scaled(column.array[:_SAMPLE], len(column), depth) if boxed else 0))


def _attribute_values(value: object) -> list[Any]:
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [*getattr(value, "__dict__", {}).values(), *slots]


def _scaled(items: Iterable[Any], count: int, depth: int, sample: int = _SAMPLE) -> float:
    # Deeper levels get smaller samples, so that the whole walk stays within a few thousand steps.
    sizes = [size_of(item, depth - 1) for item in itertools.islice(items, sample * depth // 4)]
    return sum(sizes) * count / len(sizes) if sizes else 0
