"""The embedded model: weights that run on this machine, so that nothing leaves it."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from nbagent.errors import ConfigError, ModelUnavailableError
from nbagent.events import Event, Notice
from nbagent.messages import Json
from nbagent.models.base import Described, Description, Request
from nbagent.models.deadline import Deadline
from nbagent.results import Note

if TYPE_CHECKING:
    from nbagent.models.local.loading import Loaded

DEFAULT_WEIGHTS = "ibm-granite/granite-4.0-350m"
# What plain `local` has stood for. Their recordings replay, and they run if the default cannot be had.
FORMER_WEIGHTS = ("Qwen/Qwen3-1.7B", "HuggingFaceTB/SmolLM2-360M-Instruct")
SHORT_NAMES = {"smollm3": "HuggingFaceTB/SmolLM3-3B"}

_WINDOWS = {"granite-4.0-350m": 8192, "smollm2": 8192, "qwen3": 32768, "qwen2.5": 32768}
_DTYPES = ("Auto", "BF16", "F16", "F32")
_NEEDED = ("xllamacpp", "gguf", "huggingface_hub")

# The weights that stand in for the default, once that was refused. Each cell's new model need not ask again.
_stand_in: list[str] = []


class LocalModel(Described):
    """Runs `weights` with llama.cpp: a hub name, a folder, or a `.gguf` file on disk or in a hub repository.

    Without `weights` it runs `DEFAULT_WEIGHTS`. Safetensors are converted to 8 bits, unless `dtype` is
    "bf16", "f16" or "f32", or `quantize` is such as "Q4_0". `window` is for weights whose name lacks it.
    """

    def __init__(
        self,
        weights: str | os.PathLike[str] | None = None,
        *,
        dtype: str | None = None,
        quantize: str | None = None,
        window: int | None = None,
    ) -> None:
        self._weights = os.fspath(weights or "").strip() or None
        if self._weights in SHORT_NAMES and not os.path.exists(self._weights):
            self._weights = SHORT_NAMES[self._weights]
        self._dtype = next((known for known in _DTYPES if known.lower() == str(dtype).lower()), None)
        if dtype is not None and self._dtype is None:
            raise ConfigError(f"dtype is {dtype!r}, and must be one of {', '.join(_DTYPES).lower()}.")
        self._quantize = quantize
        self._loaded: Loaded | None = None
        self._loaded_in = 0
        # Trimming reads this, so it must be the same in a replay, where no weights ever load.
        named = (self._weights or DEFAULT_WEIGHTS).lower()
        self.window = window or next((size for family, size in _WINDOWS.items() if family in named), None)

    @property
    def name(self) -> str:
        """`local:WEIGHTS`. The default is plain `local` until its weights have been chosen."""
        weights = self._loaded.weights if self._loaded else self._weights
        return f"local:{weights}" if weights else "local"

    def __repr__(self) -> str:
        return f"LocalModel({self._weights!r})"

    def describe_model(self) -> Description:
        # The name is left out: it changes once the default weights load, which in a replay they never do.
        identity = ("local", self._weights, self._dtype, self._quantize, self.window)
        aliases: tuple[str, ...] = (
            "local",
            *(f"local:{each}" for each in (DEFAULT_WEIGHTS, *FORMER_WEIGHTS)),
        )
        if self._weights:
            aliases = (f"local:{self._weights}",)
        given = {"dtype": self._dtype, "quantize": self._quantize}
        if options := {name: value for name, value in given.items() if value}:
            return Description(identity, aliases, arguments={"weights": self._weights, **options})
        return Description(identity, aliases, settings={"model": aliases[0]})

    def wire(self, request: Request) -> Json:
        """What the engine would be given. Until the weights load, their template is taken to have tools."""
        from nbagent.models.local import calling, llama

        if self._loaded:
            return calling.wire(self._loaded, request)
        return llama.wire(*calling.native(request), self._weights or DEFAULT_WEIGHTS)

    def stream(self, request: Request) -> Iterator[Event]:
        from nbagent.models.local import calling

        if self._loaded is None or self._loaded_in != os.getpid():
            self._loaded, self._loaded_in = (yield from self._load(request.deadline)), os.getpid()
        yield from calling.stream(self._loaded, request)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_loaded": None}

    def _load(self, deadline: Deadline) -> Generator[Event, None, Loaded]:
        from nbagent.models.local import advice, loading

        for module in _NEEDED:
            if importlib.util.find_spec(module) is None:
                raise ModelUnavailableError(advice.not_installed(f"there is no {module}"))
        try:
            if weights := self._weights or next(iter(_stand_in), None):
                return (yield from loading.load(weights, self._dtype, self._quantize, deadline))
            return (yield from self._load_default(deadline))
        except ModelUnavailableError as error:
            raise ModelUnavailableError(
                f"{error}\nTo run weights that are on this machine:\n\n"
                f"    %agent model local:/path/to/folder\n\n{advice.other_models()}"
            ) from error

    def _load_default(self, deadline: Deadline) -> Generator[Event, None, Loaded]:
        from nbagent.models.local import loading, weight_files

        try:
            return (yield from loading.load(DEFAULT_WEIGHTS, self._dtype, self._quantize, deadline))
        except weight_files.HubError as error:
            _stand_in[:] = [each for each in FORMER_WEIGHTS if weight_files.on_disk(each)][:1]
            if not _stand_in:
                raise
            yield Notice(Note(f"{error} Using {_stand_in[0]}, which is on this machine."))
        return (yield from loading.load(_stand_in[0], self._dtype, self._quantize, deadline))
