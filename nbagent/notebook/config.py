"""The kernel's lasting settings, as traitlets, so that `%config` and `ipython_config.py` work."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import traitlets
from traitlets import Bool, Dict, Float, Int, TraitError, Unicode
from traitlets.config import Configurable

from nbagent.errors import ConfigError
from nbagent.settings import DECLARED, declared

TRAITS = declared(lambda each: each.trait)
KERNEL_WIDE = declared(lambda each: each.kernel_wide)
# These may hold the name of a variable, or depend on one that does, so the kernel works them out.
_WORKED_OUT = ("model", "base_url", "summarizer")
# The traits that become the magics' settings as they are.
PLAIN = [name for name in TRAITS if name not in (*_WORKED_OUT, *KERNEL_WIDE)]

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
