"""Errors as a model may read them under `schemas_only`: their messages often quote the data."""

from __future__ import annotations

WITHHELD = "(message withheld)"


def says_only(error: BaseException, source: str) -> bool:
    """Whether its message holds nothing but what is written in this source, which the model has."""
    match error:
        case SyntaxError():
            return (error.text or "").strip() in source
        case UnboundLocalError():
            return True
        case NameError() | ModuleNotFoundError():
            return bool(error.name) and str(error.name) in source
    return False


def bare(error: BaseException) -> str:
    return f"{type(error).__name__} {WITHHELD}"
