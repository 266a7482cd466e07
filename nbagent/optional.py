"""Libraries that may not be installed."""

from __future__ import annotations

import importlib
import sys
from typing import Any


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` for classes of that module. If nobody has imported it, nothing can be one of them."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(
        isinstance(cls := getattr(loaded, name, None), type) and isinstance(value, cls) for name in classes
    )


def require(module: str, purpose: str, extra: str) -> Any:
    """Import a module of one of our extras. Raises `ImportError`, with what to install."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'{purpose} needs {module}. Install it with pip install "jupyter-nbagent[{extra}]"', name=module
        ) from None
