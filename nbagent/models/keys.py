"""Where keys come from, and how they are kept out of everything that is shown or stored."""

from __future__ import annotations

import inspect
import os
import re
import threading
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from nbagent.errors import AuthError, ConfigError
from nbagent.models.providers import PROVIDERS, SIGN_IN_SECRETS, example_model, vendor

MASK = "[redacted]"
# So many characters of so long a key are neither chance nor only its vendor's prefix.
_TELLING, _LONG = 20, 32

_LATEST_TOKENS = 100

SECRET_VARIABLES = (*(name for row in PROVIDERS.values() for name in row.key_variables), *SIGN_IN_SECRETS)
# The variables of the clouds that a model has signed in to. Until then, they are no model's key.
signed_in_with: set[str] = set()
_typed: dict[tuple[str, str], str] = {}
# By variable, the keys that were read from a `.env` file. They stay out of the environment.
_from_file: dict[str, str] = {}
_seen: set[str] = set()
# Tokens are renewed without end, so only the latest of each source are kept.
_tokens: dict[str, tuple[str, ...]] = {}
_tokens_lock = threading.RLock()


def remember(secret: str | None) -> None:
    """Have `redact` mask this from now on."""
    if secret:
        _seen.add(secret.strip())


def remember_token(source: str, token: str) -> None:
    """Have a short-lived secret masked, until its source has given many newer ones."""
    with _tokens_lock:
        older = [each for each in _tokens.get(source, ()) if each != token]
        _tokens[source] = (*older, token)[-_LATEST_TOKENS:]


class KeyFunction:
    """A user's function that gives the current key of the model called `name`. What it gives is masked."""

    def __init__(self, function: Callable[[], str], name: str) -> None:
        self.function = function
        self._name = name

    def __call__(self) -> str:
        try:
            key: object = self.function()
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
            raise AuthError(redact(f"The api_key function of {self._name} raised {failure}")) from None
        if not isinstance(key, str) or not key.strip():
            given = "empty text" if isinstance(key, str) else f"a {type(key).__name__}"
            raise AuthError(f"The api_key function of {self._name} must return the key as text, not {given}.")
        key = key.strip().removeprefix("Bearer ")
        remember_token(self._name, key)
        return key


def checked(api_key: object, name: str) -> str | KeyFunction:
    """The `api_key` setting of the model called `name`, ready for use; empty if there is none."""
    if isinstance(api_key, str | None):
        return (api_key or "").strip()
    if inspect.iscoroutinefunction(api_key):
        raise ConfigError("api_key cannot be an async function. Give a plain one that returns the key.")
    if not callable(api_key):
        raise ConfigError(
            f"api_key must be text, or a function that returns it, not {type(api_key).__name__}."
        )
    return KeyFunction(api_key, name)


def store_from_file(provider: str, found: dict[str, str]) -> None:
    """Keep the values of a provider's key variables. They win over the environment and an earlier key."""
    _typed.pop(_slot(provider, None), None)
    for variable in PROVIDERS[vendor(provider)].key_variables:
        _from_file.pop(variable, None)
    _from_file.update(found)
    for key in found.values():
        remember(key)


def store(provider: str, key: str, base_url: str | None) -> None:
    remember(key)
    _typed[_slot(provider, base_url)] = key


def typed(provider: str, base_url: str | None) -> str | None:
    """The key that was stored for exactly this provider and base URL."""
    return _typed.get(_slot(provider, base_url))


def from_environment(provider: str) -> tuple[str, str] | None:
    """The first of the provider's key variables that is set, and its value. A `.env` file's come first."""
    for source in (_from_file, os.environ):
        for variable in PROVIDERS[vendor(provider)].key_variables:
            if key := source.get(variable, "").strip():
                return variable, key
    return None


def available() -> list[tuple[str, str, str]]:
    """Each provider whose key variable is set: its name, the variable and a full model name to try."""
    return [(name, found[0], example_model(name)) for name in PROVIDERS if (found := from_environment(name))]


class Mask:
    """Hides secrets in text. Masks of the same secrets have the same `id`, which reveals none of them."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.secrets = tuple(sorted(secrets, key=len, reverse=True))
        self.id = hash(self.secrets)

    @classmethod
    def for_content(cls) -> Mask:
        """For prompts, arguments and results: the known keys that are too long to be there by chance.

        Masking a placeholder such as "123456" or "lm-studio" would change the user's data.
        """
        return cls(each for each in _known() if len(each) >= (16 if re.search(r"\d", each) else 24))

    def __call__(self, text: str) -> str:
        for secret in self.secrets:
            if secret in text:
                text = text.replace(secret, MASK)
                if any(secret in latest for latest in list(_tokens.values())):
                    # A conversation may hold a token for longer than its source's list does.
                    remember_token("found in text", secret)
            if len(secret) >= _LONG:
                text = _without_variants(text, secret)
        return text


def _without_variants(text: str, secret: str) -> str:
    """A key as a URL has it, and the end of one that a traceback or a table's cell has cut short."""
    if "%" in text:
        text = text.replace(quote(secret, safe=""), MASK)
    if secret[:_TELLING] in text or secret[-_TELLING:] in text:
        for length in range(len(secret), _TELLING - 1, -1):
            text = text.replace(secret[:length], MASK).replace(secret[-length:], MASK)
    return text


def masked(content: str) -> str:
    return Mask.for_content()(content)


def redact(text: str) -> str:
    """For errors, the log and recordings, where short keys are masked too."""
    # Local servers take any word as a key, and masking "x" or "ollama" would wreck the text.
    return Mask(each for each in _known() if len(each) >= (12 if each.isalpha() else 6))(text)


def found_in(data: bytes) -> list[str]:
    """The known keys that this data holds, for another process that is handed the data to mask too."""
    return [secret for secret in Mask.for_content().secrets if secret.encode(errors="replace") in data]


def masked_json(data: Any) -> Any:
    mask = Mask.for_content()
    return map_text(data, mask) if mask.secrets else data


def _known() -> set[str]:
    """Every key that was given in code, typed, or is held by a provider's variable, and the latest tokens."""
    held = [os.environ.get(variable, "").strip() for variable in SECRET_VARIABLES]
    return _seen.union(held, *list(_tokens.values()))


def map_text(data: Any, change: Callable[[str], str]) -> Any:
    """JSON data with each text in it changed."""
    if isinstance(data, str):
        return change(data)
    if isinstance(data, dict):
        return {map_text(key, change): map_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [map_text(each, change) for each in data]
    return data


def without_credentials(url: str) -> str:
    """A base URL without its login and its query, either of which may hold a key."""
    return re.sub(r"(^|(?<=//))[^/]*@|\?.*", "", url)


def _slot(provider: str, base_url: str | None) -> tuple[str, str]:
    return vendor(provider), (base_url or "").strip().rstrip("/")
