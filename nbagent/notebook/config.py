"""The kernel's lasting settings, as traitlets, so that `%config` and `ipython_config.py` work."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import traitlets
from traitlets import Bool, Dict, Float, Int, TraitError, Unicode
from traitlets.config import Config, Configurable

from nbagent import host
from nbagent.errors import ConfigError
from nbagent.models.catalog import default_model
from nbagent.models.providers import PROVIDERS
from nbagent.notebook.connection import CONNECTION, PER_SERVER, Held, HeldTrait, Server
from nbagent.settings import DECLARED, declared

TRAITS = declared(lambda each: each.trait)
KERNEL_WIDE = declared(lambda each: each.kernel_wide)
# These may hold the name of a variable, or depend on one that does, so the kernel works them out.
_WORKED_OUT = ("model", "base_url", "summarizer")
# The traits that become the magics' settings as they are.
PLAIN = [name for name in TRAITS if name not in (*_WORKED_OUT, *KERNEL_WIDE, *CONNECTION)]

_BY_TYPE: dict[type | None, Any] = {int: Int, float: Float, str: Unicode, bool: Bool, None: traitlets.Any}


class _Policy(Dict):
    """A verdict for each tool. A single verdict, such as "ask", is taken to be for all of them."""

    def validate(self, obj: object, value: object) -> dict[str, object] | None:
        return super().validate(obj, {"*": value} if isinstance(value, str) else value)


def _trait(kind: type | None, default: object, help: str) -> Any:
    return _BY_TYPE[kind](default, allow_none=default is None, help=help).tag(config=True)


def _trait_of(name: str) -> object:
    setting = DECLARED[name]
    if name == "approve":
        return _Policy(help=setting.help).tag(config=True)
    if name in CONNECTION:
        return HeldTrait(help=setting.help).tag(config=True)
    return _trait(setting.kind.plain, setting.default, setting.help)


class NBAgent(Configurable):
    """Settings for `%%agent`. Each means what it means on `nbagent.Agent`."""

    vars().update({name: _trait_of(name) for name in TRAITS})

    kernel_max_cost = _trait(float, None, "US dollars for all runs in this kernel.")
    kernel_max_total_tokens = _trait(int, None, "Tokens for all runs in this kernel.")
    wait = _trait(bool, True, "Ask for approvals with input(). If False, the run is left pending.")
    notebook = _trait(bool, False, "Let the model read the notebook, as --notebook does for one cell.")
    notebook_chars = _trait(int, 24_000, "The most characters of the cells above that go with a prompt.")
    notebook_figures = _trait(int, 3, "The most figures among them. Each counts as 3,000 characters.")
    store_turns = _trait(
        bool, True, "Keep each turn in its output's metadata, and go on from those after a restart."
    )

    # Those of the declared traits that the notebook's code uses by name.
    model: Any
    base_url: str | None
    system: str | None
    summarizer: Any
    approve: dict[str, str]
    private: bool
    schemas_only: bool

    _last_server: Server | None = None

    @traitlets.validate(*PLAIN)
    def _check(self, proposal: traitlets.Bunch) -> object:
        name = proposal["trait"].name
        try:
            DECLARED[name].check(name, proposal["value"])
        except ConfigError as error:
            raise TraitError(str(error)) from None
        return proposal["value"]

    @traitlets.validate("notebook_chars", "notebook_figures", "kernel_max_cost", "kernel_max_total_tokens")
    def _check_count(self, proposal: traitlets.Bunch) -> object:
        if proposal["value"] is not None and proposal["value"] < 0:
            raise TraitError(f"{proposal['trait'].name} must be 0 or more, not {proposal['value']}.")
        return proposal["value"]

    def values_of(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def connection(self, model_name: str, base_url: str | None) -> dict[str, Any]:
        """The settings for reaching that model there, without those that were set for another server."""
        self._assign_server()
        server = Server.of(model_name, base_url)
        held = {name: each for name, each in self.values_of(CONNECTION).items() if each}
        # The company's proxy cannot reach a server that runs on this machine.
        if not base_url and server.vendor in PROVIDERS and not PROVIDERS[server.vendor].needs_key:
            held.pop("proxy", None)
        return {
            name: each.value for name, each in held.items() if name not in PER_SERVER or each.server == server
        }

    def update_config(self, config: Config) -> None:
        """Load only what `%config` has just set.

        traitlets would load every earlier value again if one of them did not equal its own copy. That
        would bring back an earlier model, or give one server's key to another.
        """
        given = config.get("NBAgent", {})
        for name in CONNECTION:
            if name in given:
                given[name] = Held(name, given[name])
        self._load_config(config)

    @traitlets.observe("model", "base_url", *PER_SERVER)
    def _follow_server(self, change: traitlets.Bunch) -> None:
        before, now = self._last_server, self._assign_server()
        self._last_server = now
        left = [name for name, each in self.values_of(PER_SERVER).items() if each and each.server == before]
        if left and before and now and now != before:
            host.current().remark(
                f"NBAgent.{' and NBAgent.'.join(left)} will go only to {before}, and not to {now}. "
                "To send a setting there instead, run its %config line again."
            )

    def _assign_server(self) -> Server | None:
        """The kernel's server, if its model is one's name. Settings that have none yet become its own."""
        name = self.model or default_model()
        if isinstance(name, str):
            name = getattr(self.parent, "user_ns", {}).get(name.strip("{}"), name)
        if not isinstance(name, str) or ":" not in name or name.startswith("local:"):
            return None
        server = Server.of(name, self.base_url)
        for each in filter(None, self.values_of(PER_SERVER).values()):
            each.server = each.server or server
        return server
