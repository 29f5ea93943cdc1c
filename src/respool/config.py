"""Settings. Flags beat `RESPOOL_*` variables, which beat the config file."""

import codecs
import os
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from respool.errors import SetupError

WireName = Literal["chat", "anthropic", "responses"]


def _base_url(url: str) -> str:
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must be a URL such as http://127.0.0.1:8080/v1")
    if parts.username or parts.password or parts.query:
        raise ValueError("it must hold no password or query; give the key in its own variable")
    return parts.geturl().rstrip("/")


def _header_value(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not (value and value.isascii() and value.isprintable()):
        raise ValueError("it must be one line of ASCII")
    return SecretStr(value)


BaseUrl = Annotated[str, AfterValidator(_base_url)]
Secret = Annotated[SecretStr, AfterValidator(_header_value)]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Window = Annotated[int, Field(ge=512)]
Price = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _accept_any_spelling(cls, values: Any) -> Any:
        return _plain_keys(values) if isinstance(values, dict) else values


class ProviderSettings(Section):
    """A provider of your own, or changes to a preset."""

    url: BaseUrl | None = None
    wire: WireName | None = None
    key_env: str | None = None
    dialect: Literal["generic", "openai", "deepseek", "gemini", "mistral", "llama.cpp"] | None = None


class PriceSettings(Section):
    """US dollars for a million tokens. The cache prices default to the input price."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None


class ModelSettings(Section):
    context_window: Window | None = None
    price: PriceSettings | None = None


class CompactionSettings(Section):
    """Shares of the room: the window, less the instructions, the tools and space for the answer."""

    threshold: float = Field(0.85, ge=0.1, le=1)
    target: float = Field(0.4, ge=0.05)
    model: str | None = None
    pause_seconds: float = Field(60, ge=0)

    @model_validator(mode="after")
    def _leave_a_gap(self) -> Self:
        if self.target > self.threshold * 0.8:
            raise ValueError("`target` must be at most 0.8 of `threshold`, or every turn would compact")
        return self


class Settings(Section):
    data: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("respool"))
    host: str = "127.0.0.1"
    port: int = Field(8484, ge=0, le=65535)
    token: Secret | None = None
    allowed_hosts: list[str] = []
    allowed_origins: list[str] = []
    max_body_bytes: int = Field(64 * 2**20, ge=1024)

    upstream: BaseUrl | None = None
    upstream_key: Secret | None = None
    wire: WireName = "chat"
    model: str | None = None
    default_provider: str | None = None
    context_window: Window | None = None
    providers: dict[str, ProviderSettings] = {}
    aliases: dict[str, str] = {}
    models: dict[str, ModelSettings] = {}

    compaction: CompactionSettings = Field(default_factory=CompactionSettings)
    drain_seconds: float = Field(5, ge=0)
    retries: int = Field(3, ge=0, le=10)
    stall_seconds: float = Field(300, gt=0)


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="RESPOOL_", env_ignore_empty=True, env_nested_delimiter="__")


def load_settings(config_file: Path | None = None, **flags: object) -> Settings:
    path = config_file or _default_file()
    layers = {
        str(path): _read_file(path) if path else {},
        "the RESPOOL_* variables": _read_variables(),
        "the flags": {name: value for name, value in flags.items() if value not in (None, ())},
    }
    merged: dict[str, Any] = {}
    for layer in layers.values():
        merged = _merge(merged, layer)
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        raise _explain(error, layers) from None


def _default_file() -> Path | None:
    if named := os.environ.get("RESPOOL_CONFIG"):
        return Path(named).expanduser()
    usual = platformdirs.user_config_path("respool") / "config.toml"
    return usual if usual.exists() else None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
        return _plain_keys(tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")))
    except OSError as error:
        raise SetupError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from None
    except UnicodeDecodeError:
        raise SetupError(f"The config file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"The config file {path} is not valid TOML: {error}. Correct it.") from None


def _read_variables() -> dict[str, Any]:
    try:
        return EnvSettingsSource(_Variables)()
    except SettingsError as error:
        raise SetupError(f"Bad RESPOOL_* variable: {error}. Write lists and tables as JSON.") from None


def _plain_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in values.items()}


def _merge(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merge(base[key], over[key])
    return merged


def _explain(error: ValidationError, layers: dict[str, dict[str, Any]]) -> SetupError:
    """Name the setting and where it came from, but never its value, which may be a secret."""
    first = error.errors()[0]
    source = next((name for name in reversed(layers) if first["loc"][0] in layers[name]), "the settings")
    reason = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
    name = ".".join(map(str, first["loc"]))
    return SetupError(f"Correct `{name}` in {source}: {reason.removeprefix('Value error, ')}.")
