"""From a name such as `anthropic:claude-sonnet-5-5` to a model."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from nbagent.errors import AgentError, ConfigError, ModelUnavailableError, did_you_mean
from nbagent.models import keys
from nbagent.models.base import Described, Model, Wrapper
from nbagent.models.keys import redact
from nbagent.models.providers import FORCED_PROTOCOLS, PROVIDERS, example_model, vendor

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "nbagent.providers"

# The keywords of `resolve`, each of which is also a setting.
OPTIONS = (
    "base_url",
    "api_key",
    "sign_in",
    "headers",
    "proxy",
    "verify",
    "http_client",
    "window",
    "text_tools",
)

_GUESSES = {
    "gpt": "openai",
    "claude": "anthropic",
    "gemini": "gemini",
    "deepseek": "deepseek",
    "mistral": "mistral",
}


def resolve(name: str, *, text_tools: bool = False, **options: Any) -> Model:
    """The model called `provider:model`. Nothing is contacted, and no key is needed until a request.

    `options` are those of `HttpModel`, and one that is `None` counts as not given. `text_tools`
    describes the tools in the prompt, for a model without native calls.
    """
    if not isinstance(name, str):
        raise ConfigError(f"A model's name is text such as 'openai:gpt-6-luna', not {type(name).__name__}.")
    given = {option: value for option, value in options.items() if value is not None}
    window = given.get("window")
    if window is not None and (type(window) is not int or window < 1):
        raise ConfigError(f"window must be a positive number of tokens, not {window!r}.")
    provider, _, model_id = (piece.strip() for piece in name.partition(":"))

    model: Model
    if provider == "local":
        if given.get("base_url"):
            raise ConfigError(
                "A local model runs by itself, so it takes no base_url. "
                "For a server, name its protocol: 'openai-chat:MODEL' or 'ollama:MODEL'."
            )
        from nbagent.models.local.model import LocalModel

        model = LocalModel(model_id or None)
    elif vendor(provider) in PROVIDERS:
        if not model_id:
            raise ConfigError(f"Name a model after the provider, such as {example_model(provider)!r}.")
        from nbagent.models.http.model import HttpModel

        model = HttpModel(provider, model_id, **given)
    else:
        model = _from_plugin(name, provider, model_id, given)

    if text_tools:
        from nbagent.models.text_tools.model import TextTools

        model = TextTools(model)
    return model


def provider_names() -> list[str]:
    """The built-in providers."""
    return ["local", *PROVIDERS, *FORCED_PROTOCOLS]


def model_names() -> list[str]:
    """Well-known models, for completion. Any other that a provider serves works as well."""
    hosted = (f"{name}:{model}" for name, row in PROVIDERS.items() for model in row.models)
    return ["local", "local:smollm3", *hosted]


def set_key(provider: str, key: str, base_url: str | None = None) -> None:
    """Keep a key in this process, for that provider at that base URL only. It wins over the environment."""
    if provider == "local":
        raise ConfigError("A local model needs no key.")
    if vendor(provider) not in PROVIDERS and provider not in _plugins():
        raise _unknown(provider, provider)
    if not key.strip():
        raise ConfigError(f"The key for {provider} is empty, so it was not kept.")
    keys.store(provider, key.strip(), base_url)


def default_model() -> str:
    return os.environ.get("NBAGENT_MODEL", "").strip() or "local"


def names_of(model: Model) -> list[str]:
    """The names that this model's replies may be recorded under. The first is the one that was asked for."""
    inner = model
    while isinstance(inner, Wrapper):
        inner = inner.model
    if not inner.name.startswith("local"):
        return [model.name]
    if inner.name == "local":
        inner = resolve("local")
    aliases = inner.describe_model().aliases if isinstance(inner, Described) else ()
    return list(aliases) or [inner.name]


def _plugins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}


def _from_plugin(name: str, provider: str, model_id: str, options: dict[str, Any]) -> Model:
    plugins = _plugins()
    if provider not in plugins:
        raise _unknown(name, provider)
    if key := options.get("api_key") or keys.typed(provider, options.get("base_url")):
        if callable(key):
            key = keys.checked(key, name)
        else:
            keys.remember(key)
        options["api_key"] = key
    source = f"The provider {provider!r} ({plugins[provider].value})"
    try:
        model = plugins[provider].load()(model_id, **options)
    except AgentError:
        raise
    except Exception as error:
        raise ModelUnavailableError(redact(f"{source} failed: {type(error).__name__}: {error}")) from error
    if not isinstance(model, Model):
        raise ModelUnavailableError(f"{source} gave a {type(model).__name__}, which has no name and stream.")
    return model


def _unknown(name: str, provider: str) -> ConfigError:
    known = [*provider_names(), *_plugins()]
    hint = did_you_mean(provider.lower(), known)
    if ":" not in name and "-" in name:
        guesses = (f"{owner}:{name}" for start, owner in _GUESSES.items() if name.startswith(start))
        hint = next((f" Did you mean {guess!r}?" for guess in guesses), hint)
    hint = hint or f" Write provider:model, with one of {', '.join(known)}."
    return ConfigError(redact(f"No provider named {provider!r}.{hint}"))
