"""Recognising the objects of libraries that nbagent never imports."""

from __future__ import annotations

import sys


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` for classes of that module. If nobody has imported it, nothing can be one of them."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(
        isinstance(cls := getattr(loaded, name, None), type) and isinstance(value, cls) for name in classes
    )
