"""One module for each protocol. A codec turns a request into JSON and wire events into ours, with no I/O."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nbagent.models.codecs.codec import Codec


def codec_class(protocol: str) -> type[Codec]:
    """The codec in the module of that name, which is imported only now."""
    module = importlib.import_module(f"{__name__}.{protocol}")
    found: type[Codec] = getattr(module, f"{protocol.title()}Codec")
    return found
