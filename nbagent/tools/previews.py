"""Python objects as a model sees them: JSON where that says everything, otherwise a short preview.

Nothing here consumes an iterator, computes a lazy frame or does work that grows with the rows.
"""

from __future__ import annotations

import itertools
import re
import sys
import types
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nbagent.errors import did_you_mean
from nbagent.messages import Image
from nbagent.tools.previews_data import as_json, outline
from nbagent.tools.previews_images import as_image, is_picture
from nbagent.tools.previews_tables import preview
from nbagent.tools.previews_text import cap, is_a, kind_of

__all__ = ["Presented", "cap", "describe_variables", "kind_of", "present", "size_of", "user_variables"]

_IPYTHON_NAMES = frozenset({"In", "Out", "exit", "quit", "get_ipython"})
_NOT_DATA = (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
_MAX_LISTED = 200
_DESCRIPTION_CHARS = 2000
_SAMPLE = 8
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Presented:
    """`whole` means that the text can stand in for the value, so the value needs no handle.

    `partial` means that some of the content was left out. A small table is neither: every cell is
    shown, but a tool that wants the table needs the object.
    """

    text: str
    images: tuple[Image, ...] = ()
    whole: bool = True
    partial: bool = False


def present(value: Any, *, max_chars: int, schemas_only: bool = False) -> Presented:
    """A value as the model gets it, in at most `max_chars` characters. Never raises.

    With `schemas_only`, tables, arrays, collections, figures and other objects give their shape and
    types alone. Strings, single values and ready-made pictures are sent as usual.
    """
    if type(value) is str:
        return _fitted(value, max_chars)
    if type(value) is int and value.bit_length() < 64:
        return _fitted(str(value), max_chars)
    try:
        return _present(value, max_chars, schemas_only)
    except Exception as error:
        text = f"<{type(value).__name__} that could not be shown: {type(error).__name__}>"
        return _fitted(text, max_chars, whole=False, partial=True)


def _present(value: Any, max_chars: int, schemas_only: bool) -> Presented:
    if isinstance(value, Image):
        return _fitted("[image]", max_chars, (value,))
    if _is_text_and_images(value):
        text = "\n".join(part for part in value if isinstance(part, str))
        return _fitted(text or "[image]", max_chars, tuple(part for part in value if isinstance(part, Image)))
    if (not schemas_only or is_picture(value)) and (image := as_image(value)):
        return _fitted(f"[image: {type(value).__name__}]", max_chars, (image,), whole=False)
    if shown := preview(value, max_chars, schemas_only):
        return _fitted(shown.text, max_chars, whole=False, partial=shown.partial)
    if schemas_only and (shape := outline(value)):
        return _fitted(shape, max_chars, whole=False, partial=True)
    text, whole, partial = as_json(value, max_chars)
    return _fitted(text, max_chars, whole=whole, partial=partial)


def _is_text_and_images(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        and len(value) <= _MAX_LISTED
        and any(isinstance(part, Image) for part in value)
        and all(isinstance(part, str | Image) for part in value)
    )


def _fitted(
    text: str, max_chars: int, images: tuple[Image, ...] = (), *, whole: bool = True, partial: bool = False
) -> Presented:
    if len(text) > max_chars:
        text, whole, partial = cap(text, max_chars), False, True
    if not text.isascii():
        # File names that are not UTF-8 hold lone surrogates, which no request could encode.
        text = _SURROGATE.sub("\ufffd", text)
    return Presented(text, images, whole, partial)


def user_variables(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The user's data: no modules, functions, classes, underscore names or names of IPython's own."""
    own = _IPYTHON_NAMES if "get_ipython" in namespace else ()
    return {
        name: value
        for name, value in list(namespace.items())
        if isinstance(name, str)
        and name.isidentifier()
        and not name.startswith("_")
        and name not in own
        and not issubclass(type(value), _NOT_DATA)
    }


def describe_variables(
    namespace: Mapping[str, Any], names: Iterable[str] | None = None, *, schemas_only: bool = False
) -> str:
    """A preview of each named variable. Without names, a line for every variable, with no values."""
    if names is not None:
        return "\n\n".join(_describe(namespace, name, schemas_only) for name in names)
    variables = user_variables(namespace)
    lines = [f"{name}: {kind_of(value)}" for name, value in itertools.islice(variables.items(), _MAX_LISTED)]
    if len(variables) > _MAX_LISTED:
        lines.append(f"… and {len(variables) - _MAX_LISTED:,} more")
    return "\n".join(lines) or "There are no variables."


def _describe(namespace: Mapping[str, Any], name: str, schemas_only: bool) -> str:
    if name not in namespace:
        return f"{name} is not defined.{did_you_mean(name, user_variables(namespace))}"
    value = namespace[name]
    text = present(value, max_chars=_DESCRIPTION_CHARS, schemas_only=schemas_only).text
    kind = kind_of(value)
    return f"{name}: {text}" if text.startswith(kind) else f"{name}: {kind} = {text}"


def size_of(value: Any) -> int:
    """Roughly the bytes that a value holds on to, scaled up from a sample of its items."""
    return _size(value, depth=4)


def _size(value: Any, depth: int) -> int:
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
    held = [] if isinstance(value, _NOT_DATA) else _attribute_values(value)
    return sys.getsizeof(value) + _scaled(held, len(held), depth, sample=4 * _SAMPLE)


def _pandas_size(value: Any, depth: int) -> float:
    """pandas' own deep count visits every object, and on a few rows would still count every category."""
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


def _attribute_values(value: Any) -> list[Any]:
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ())]
    return [*getattr(value, "__dict__", {}).values(), *slots]


def _scaled(items: Iterable[Any], count: int, depth: int, sample: int = _SAMPLE) -> float:
    # Deeper levels get smaller samples, so that the whole walk stays within a few thousand steps.
    sizes = [_size(item, depth - 1) for item in itertools.islice(items, sample * depth // 4)]
    return sum(sizes) * count / len(sizes) if sizes else 0
