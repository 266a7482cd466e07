"""numpy's types as the numbers and lists that a model can write."""

from __future__ import annotations

import sys
import typing
from typing import Annotated, Any

from nbagent.tools.hints import union
from nbagent.tools.meaning import decoded
from nbagent.tools.objects import alternatives

_PLAIN = {"bool_": bool, "integer": int, "number": float, "str_": str}


def with_numbers(hint: Any) -> Any:
    """The hint with JSON's types in place of numpy's scalars and `ArrayLike`; itself if it has neither."""
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return hint
    from pydantic import AfterValidator

    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    kind = origin or hint
    if isinstance(kind, type) and (plain := _plain_type(kind)):
        return Annotated[plain, AfterValidator(lambda value: _scalar(kind, value))]
    members, array_like = alternatives(hint), _array_like()
    if array_like and all(each in members for each in array_like) and origin is not Annotated:
        others = [each for each in members if each not in array_like]
        return union([list[Any], int, float, _array_classes(), *map(with_numbers, others)])
    if origin in (None, numpy.ndarray, numpy.dtype, type, typing.Literal):
        return hint
    changed = tuple(map(with_numbers, arguments))
    if all(new is old for new, old in zip(changed, arguments, strict=True)):
        return hint
    return union(list(changed)) if len(members) > 1 and origin is not Annotated else origin[changed]


def as_array(given: object, hint: Any) -> Any:
    """A list as the array that the hint asks for; `None` if it asks for none. Raises `ValueError`."""
    numpy = sys.modules.get("numpy")
    given = decoded(given) if isinstance(given, str) else given
    if numpy is None or not isinstance(given, list):
        return None
    for member in alternatives(hint):
        if (typing.get_origin(member) or member) is numpy.ndarray:
            return _array(numpy, given, _item_type(member))
    return None


def _array(numpy: Any, given: list[Any], kind: type | None) -> Any:
    array = numpy.asarray(given)
    if kind is None or (plain := _plain_type(kind)) is None:
        return array
    from pydantic import TypeAdapter

    checked = TypeAdapter(list[plain]).validate_python(array.ravel().tolist())  # type: ignore[valid-type]
    return numpy.asarray([_scalar(kind, each) for each in checked]).reshape(array.shape)


def _item_type(array_hint: Any) -> type | None:
    """The `float64` of `ndarray[shape, dtype[float64]]`."""
    for dtype in typing.get_args(array_hint)[1:]:
        for item in typing.get_args(dtype):
            if isinstance(kind := typing.get_origin(item) or item, type):
                return kind
    return None


def _plain_type(kind: type) -> type | None:
    numpy = sys.modules["numpy"]
    if issubclass(kind, numpy.timedelta64):  # numpy counts it among the integers.
        return None
    return next((plain for name, plain in _PLAIN.items() if issubclass(kind, getattr(numpy, name))), None)


def _scalar(kind: type, value: object) -> object:
    try:
        return kind(value)
    except TypeError:  # An abstract one, such as `floating`.
        return sys.modules["numpy"].asarray(value)[()]
    except OverflowError as error:
        raise ValueError(str(error)) from None


def _array_like() -> list[Any]:
    array_like = getattr(sys.modules.get("numpy._typing"), "ArrayLike", None)
    return alternatives(array_like) if array_like else []


def _array_classes() -> Any:
    """The protocol of all that numpy can make an array of, such as a Series."""
    return next(each for each in _array_like() if hasattr(typing.get_origin(each), "__array__"))
