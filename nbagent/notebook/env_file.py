"""Taking providers' keys and addresses from a `.env` file that the user names."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

from nbagent.decoding import NotText, plain_line_ends, read_text
from nbagent.errors import ConfigError
from nbagent.models import keys
from nbagent.models.providers import PROVIDERS, vendor

# How the names end of other programs' variables that decide where a request goes.
_ROUTING = ("_API_BASE", "_PROXY", "_CA_BUNDLE", "SSL_CERT_FILE")


def load(file: str, provider: str | None, base_url: str | None) -> list[str]:
    """Use the file's variables of that provider, or of any, and give a line about each provider.

    With a `base_url`, only the key is taken, and for that address alone.
    """
    names = [vendor(provider)] if provider else list(PROVIDERS)
    text = _read(file)
    _check_lines(file, text, {variable for name in names for variable in PROVIDERS[name].variables})
    values = _values(text)
    if provider and base_url:
        row = PROVIDERS[names[0]]
        if found := next((name for name in row.key_variables if name in values), None):
            keys.store(provider, values[found], base_url)
            return [f"{names[0]} at {keys.without_credentials(base_url)}: {found}"]
    elif lines := [f"{name}: {', '.join(used)}" for name in names if (used := _use(name, values))]:
        if ignored := [name for name in values if name.endswith(_ROUTING)]:
            lines.append(f"Not used: {', '.join(ignored)}. Use --base-url, or %config for a proxy or CA.")
        return lines
    if not provider:
        raise ConfigError(f"{file} sets no provider's variable, such as OPENAI_API_KEY.")
    row = PROVIDERS[names[0]]
    wanted = row.usual_key_variable if row.key_variables else row.other_variables[0]
    raise ConfigError(f"{file} does not set {wanted}, so nothing changed.")


def _read(file: str) -> str:
    try:
        return plain_line_ends(read_text(Path(file).expanduser()))
    except (OSError, NotText) as error:
        # What was typed may be a key, so only the name of something that exists is repeated.
        if not os.path.exists(os.path.expanduser(file)):
            raise ConfigError(f"--file names no file. The current folder is {os.getcwd()}.") from None
        raise ConfigError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None


def _check_lines(file: str, text: str, wanted: set[str]) -> None:
    """dotenv skips what it cannot read. Without its address, a gateway's key would go to the vendor."""
    from dotenv.parser import parse_stream

    for statement in parse_stream(io.StringIO(text)):
        source, first_line = statement.original
        name = (statement.key or "").upper()
        unread = source.upper() if statement.error else name
        lost = [word for word in re.findall(r"\w+", unread) if word in wanted and word != name]
        if lost:
            line = first_line + source.removesuffix(source.lstrip()).count("\n")
            raise ConfigError(
                f"Cannot read {lost[0]} from line {line} of {file}, so nothing changed. "
                "Write each line as NAME=value, and close any quote."
            )


def _values(text: str) -> dict[str, str]:
    """The variables that have a value."""
    from dotenv import dotenv_values

    found = dotenv_values(stream=io.StringIO(text))
    return {name.upper(): value.strip() for name, value in found.items() if value and value.strip()}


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
