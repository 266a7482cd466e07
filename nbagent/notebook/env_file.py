"""Taking providers' keys and addresses from a `.env` file that the user names."""

from __future__ import annotations

import io
import os
from pathlib import Path

from nbagent.decoding import NotText, read_text
from nbagent.errors import ConfigError
from nbagent.models import keys
from nbagent.models.providers import PROVIDERS, vendor


def load(file: str, provider: str | None, base_url: str | None) -> list[str]:
    """Use the file's variables of that provider, or of any, and give a line about each provider.

    With a `base_url`, only the key is taken, and for that address alone.
    """
    values = _read(file)
    names = [vendor(provider)] if provider else list(PROVIDERS)
    if provider and base_url:
        row = PROVIDERS[names[0]]
        if found := next((name for name in row.key_variables if name in values), None):
            keys.store(provider, values[found], base_url)
            return [f"{names[0]} at {keys.without_credentials(base_url)}: {found}"]
    elif lines := [f"{name}: {', '.join(used)}" for name in names if (used := _use(name, values))]:
        return lines
    if not provider:
        raise ConfigError(f"{file} sets no provider's variable, such as OPENAI_API_KEY.")
    row = PROVIDERS[names[0]]
    wanted = row.usual_key_variable if row.key_variables else row.other_variables[0]
    raise ConfigError(f"{file} does not set {wanted}, so nothing changed.")


def _read(file: str) -> dict[str, str]:
    """The variables that have a value."""
    from dotenv import dotenv_values

    try:
        text = read_text(Path(file).expanduser())
    except (OSError, NotText) as error:
        # What was typed may be a key, so only the name of something that exists is repeated.
        if not os.path.exists(os.path.expanduser(file)):
            raise ConfigError(f"--file names no file. The current folder is {os.getcwd()}.") from None
        raise ConfigError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
    found = dotenv_values(stream=io.StringIO(text, newline=None))
    return {name: value.strip() for name, value in found.items() if value and value.strip()}


def _use(provider: str, values: dict[str, str]) -> list[str]:
    """Keys stay in the kernel. The rest goes to the environment, where sign-in libraries look for it."""
    row = PROVIDERS[provider]
    found = {name: values[name] for name in row.key_variables if name in values}
    if found:
        keys.store_from_file(provider, found)
    used = list(found)
    for name in (*row.address_variables, *row.other_variables):
        if name in values:
            os.environ[name] = values[name]
            # The address says where the key and the prompts will go.
            is_address = name in row.address_variables
            used.append(f"{name} ({keys.without_credentials(values[name])})" if is_address else name)
    return used
