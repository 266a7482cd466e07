"""The kernel's settings for reaching a server. They may hold secrets, so they are never shown whole."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import traitlets

from nbagent.errors import ConfigError
from nbagent.models import catalog
from nbagent.models.keys import MASK, without_credentials
from nbagent.models.providers import vendor_of

# These stay with the provider and the address that they were set for.
PER_SERVER = ("api_key", "sign_in", "headers")
CONNECTION = (*PER_SERVER, "proxy", "verify")


class Server(NamedTuple):
    vendor: str
    base_url: str

    @classmethod
    def of(cls, model_name: str, base_url: str | None) -> Server:
        return cls(vendor_of(model_name), (base_url or "").strip().rstrip("/"))

    def __str__(self) -> str:
        return f"{self.vendor} at {without_credentials(self.base_url)}" if self.base_url else self.vendor


class Held:
    """A setting's value. One of `PER_SERVER` gets its `server` as soon as the kernel has one."""

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value
        self.server: Server | None = None

    def __deepcopy__(self, memo: object) -> Held:
        """traitlets copies what it is given, and a credential or an `SSLContext` cannot be copied."""
        return self

    def __repr__(self) -> str:
        shown = repr(self.value)
        if self.name == "api_key":
            shown = "a function" if callable(self.value) else MASK
        elif self.name == "headers":
            shown = repr(dict.fromkeys(self.value, MASK))
        elif self.name == "proxy":
            shown = repr(without_credentials(self.value))
        return f"{shown}, for {self.server}" if self.server else shown


class HeldTrait(traitlets.TraitType[Held | None, Any]):
    allow_none = True
    default_value = None

    def validate(self, obj: object, value: Any) -> Held | None:
        name = str(self.name)
        value = value.value if isinstance(value, Held) else value
        if value is None or value == "":
            return None
        try:
            # Making a model checks the value and has its secrets masked. Nothing is contacted.
            catalog.resolve("azure:any", **{name: value})
        except ConfigError as error:
            raise traitlets.TraitError(str(error)) from None
        if name == "verify" and isinstance(value, str | os.PathLike):
            value = os.path.abspath(os.path.expanduser(value))  # It outlasts a %cd.
            if not os.path.exists(value):
                raise traitlets.TraitError(f"verify names a CA file or folder, and there is no {value}.")
        return Held(name, dict(value) if name == "headers" else value)
