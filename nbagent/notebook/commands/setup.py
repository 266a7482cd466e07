"""The subcommands that set up the kernel's model, and report on them."""

from __future__ import annotations

import getpass
import os

from nbagent.errors import ConfigError, did_you_mean
from nbagent.models import catalog
from nbagent.models.destination import Destination, destination_of
from nbagent.models.http import refusals
from nbagent.models.http.clouds import CLOUDS
from nbagent.models.keys import without_credentials
from nbagent.models.providers import PROVIDERS, vendor, vendor_of
from nbagent.notebook import env_file
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.render.usage import totals


def model(state: KernelState, line: Parsed) -> None:
    config, base_url = state.config, state.filled(line.get("base_url") or "") or None
    name = line.words[0] if line.words else config.model
    chosen = state.settings(name, base_url)
    before, earlier = _destination(state), config.model
    if line.words or base_url:
        with config.hold_trait_notifications():
            config.model, config.base_url = name, base_url
        refusals.forget(chosen.model_asked_for)
    # The server is left out of what nbval compares, since a test's port differs from run to run.
    text = f"Model: {chosen.model_asked_for}"
    fuller = f"{text} at {without_credentials(config.base_url)}" if config.base_url else text
    now = _destination(state)
    if before and now and now.leaves(before):
        # A cloud's address serves only that cloud's models.
        was_cloud = isinstance(earlier, str) and vendor_of(earlier) in CLOUDS
        staying = earlier if was_cloud and vendor_of(earlier) != vendor_of(chosen.model_asked_for) else name
        fuller += (
            f"\nThis leaves {before.address}. The next prompt sends the history to {now.address}."
            f"\nTo stay, run: %agent model {staying} --base-url {before.address}"
        )
    show_more(state.shell, text, fuller)


def _destination(state: KernelState) -> Destination | None:
    try:
        return destination_of(state.settings().model)
    except ConfigError:  # The kernel's model is a variable that is gone.
        return None


def key(state: KernelState, line: Parsed) -> None:
    provider, file = next(iter(line.words), None), state.filled(line.get("file") or "")
    known = catalog.provider_names()
    if provider and provider not in known and os.path.isfile(provider):
        raise ConfigError(f"To read that file, write: %agent key --file {provider}")
    if provider is None and file and not line.get("base_url"):
        return _read_keys(state, file, None, None)
    if provider is None or provider not in known:
        # What was typed may be the key itself, so it is not repeated.
        near = did_you_mean(provider or "", known)
        raise ConfigError(
            f"%agent key takes a provider, and then asks for the key.{near} They are: {', '.join(known)}."
        )
    own = isinstance(state.config.model, str) and vendor_of(state.config.model) == vendor_of(provider)
    base_url = state.filled(line.get("base_url") or "") or (state.config.base_url if own else None)
    if file and vendor(provider) not in PROVIDERS:
        raise ConfigError("A local model needs no key.")
    if file:
        return _read_keys(state, file, provider, base_url)
    if not state.cells.running.can_ask:
        raise ConfigError("Nobody can type a key here. Set the provider's environment variable instead.")
    where = f"{provider} at {without_credentials(base_url)}" if base_url else provider
    if not (typed := getpass.getpass(f"Key for {where}: ").strip()):
        raise ConfigError("No key was typed, so nothing changed.")
    catalog.set_key(provider, typed, base_url)
    show(state.shell, f"The key for {where} is set until the kernel stops.")


def _read_keys(state: KernelState, file: str, provider: str | None, base_url: str | None) -> None:
    # What the file holds differs from one person to the next, so nbval compares only the first line.
    text = f"Read {file}. What it sets lasts until the kernel stops."
    show_more(state.shell, text, "\n".join([text, *env_file.load(file, provider, base_url)]))


def notebook(state: KernelState, line: Parsed) -> None:
    if line.words:
        if line.words[0] not in ("on", "off"):
            raise ConfigError("Write it as: %agent notebook on, or %agent notebook off")
        state.config.notebook = line.words[0] == "on"
    text = f"The model {'may' if state.config.notebook else 'may not'} read the notebook."
    # The client differs under nbval, so what depends on it stays out of the text that nbval compares.
    more = [f"It gets the cells {state.access.document().origin}.", state.link.why_absent]
    show_more(state.shell, text, "\n".join([text, *filter(None, more)]) if state.config.notebook else text)


def usage(state: KernelState, line: Parsed) -> None:
    show(state.shell, *totals(state.ledger.rows()))
