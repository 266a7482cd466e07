"""Where keys come from, and how they are kept out of everything that is shown or stored."""

from __future__ import annotations

import os

from nbagent.models.providers import PROVIDERS, vendor

MASK = "[redacted]"

_VARIABLES = tuple(variable for provider in PROVIDERS.values() for variable in provider.key_variables)
_typed: dict[tuple[str, str], str] = {}
_seen: set[str] = set()


def remember(secret: str | None) -> None:
    """Have `redact` mask this from now on."""
    if secret:
        _seen.add(secret.strip())


def store(provider: str, key: str, base_url: str | None) -> None:
    remember(key)
    _typed[_slot(provider, base_url)] = key


def typed(provider: str, base_url: str | None) -> str | None:
    """The key that was stored for exactly this provider and base URL."""
    return _typed.get(_slot(provider, base_url))


def from_environment(provider: str) -> tuple[str, str] | None:
    """The first of the provider's key variables that is set, and its value."""
    for variable in PROVIDERS[vendor(provider)].key_variables:
        if key := os.environ.get(variable, "").strip():
            return variable, key
    return None


def redact(text: str) -> str:
    """Mask every known key: given in code, typed, or held by a provider's variable."""
    secrets = _seen.union([os.environ.get(variable, "").strip() for variable in _VARIABLES])
    for secret in sorted(secrets, key=len, reverse=True):
        # Local servers take any word as a key, and masking "x" or "ollama" would wreck the text.
        if len(secret) >= (12 if secret.isalpha() else 6):
            text = text.replace(secret, MASK)
    return text


def _slot(provider: str, base_url: str | None) -> tuple[str, str]:
    return vendor(provider), (base_url or "").strip().rstrip("/")
