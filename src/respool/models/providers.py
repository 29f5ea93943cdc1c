"""Providers: the presets, and those that the settings add."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from respool.config import ProviderSettings, Settings, WireName
from respool.errors import SetupError

UPSTREAM = "upstream"
LOCAL = "local"


@dataclass(frozen=True, slots=True)
class Provider:
    """A server that offers models, and how to call it."""

    name: str
    url: str
    wire: WireName = "chat"
    key_env: str | None = None
    dialect: str | None = None
    # Its id in genai-prices. None: go by the URL or the model's name.
    catalog: str | None = None
    is_free: bool = False
    key: str | None = field(default=None, repr=False)


@dataclass(slots=True)
class Route:
    """One model at one provider. `name` is what callers, the config and the ledger know it by."""

    provider: Provider
    model: str
    name: str = field(init=False, compare=False)
    # Marks a stored message, so that its signatures go back to where they came from and nowhere else.
    id: str = field(init=False, compare=False)

    def __post_init__(self) -> None:
        provider = self.provider
        self.name = self.model if provider.name == UPSTREAM else f"{provider.name}/{self.model}"
        self.id = f"{provider.wire}:{self.name}"

    def __hash__(self) -> int:
        return hash(self.id)


_GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"

PRESETS = (
    Provider("openai", "https://api.openai.com/v1", "responses", "OPENAI_API_KEY", "openai", "openai"),
    Provider(
        "anthropic", "https://api.anthropic.com/v1", "anthropic", "ANTHROPIC_API_KEY", None, "anthropic"
    ),
    Provider("gemini", _GEMINI_URL, "chat", "GEMINI_API_KEY", "gemini", "google"),
    Provider("openrouter", "https://openrouter.ai/api/v1", "chat", "OPENROUTER_API_KEY", None, "openrouter"),
    Provider("ollama", "http://127.0.0.1:11434/v1", dialect="ollama", is_free=True),
    # The embedded model's address and key are known only once it runs.
    Provider(LOCAL, "", dialect="llama.cpp", is_free=True),
)


def configured_providers(settings: Settings, environment: Mapping[str, str]) -> dict[str, Provider]:
    providers = {preset.name: preset for preset in PRESETS}
    for name, changes in settings.providers.items():
        provider = providers.get(name) or _new(name, changes)
        providers[name] = replace(provider, **changes.model_dump(exclude_none=True))
    for name, provider in providers.items():
        providers[name] = replace(provider, key=_key(provider, environment))
    if settings.upstream:
        key = settings.upstream_key.get_secret_value() if settings.upstream_key else None
        providers[UPSTREAM] = Provider(UPSTREAM, settings.upstream, settings.wire, key=key)
    return providers


def _new(name: str, settings: ProviderSettings) -> Provider:
    if "/" in name or name == UPSTREAM:
        raise SetupError(f"A provider cannot be called {name!r}. Rename it in the config.")
    if settings.url is None:
        raise SetupError(f"The provider {name!r} is not a preset. Give it a `url` in the config.")
    return Provider(name, settings.url)


def _key(provider: Provider, environment: Mapping[str, str]) -> str | None:
    key = environment.get(provider.key_env or "", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{provider.key_env} must be one line of ASCII. Set it again.")
    return key or None
