"""What every section of the settings shares."""

from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr, model_validator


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


def _database_url(url: SecretStr) -> SecretStr:
    value = url.get_secret_value().strip()
    if not value.startswith(("postgresql://", "postgres://")):
        raise ValueError("it must be a URL such as postgresql://user@host/name")
    return SecretStr(value)


def _absolute(path: Path) -> Path:
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is no user's home folder. Yours is ~/") from None


def lowered(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


DatabaseUrl = Annotated[SecretStr, AfterValidator(_database_url)]
BaseUrl = Annotated[str, AfterValidator(_base_url)]
Secret = Annotated[SecretStr, AfterValidator(_header_value)]
UserPath = Annotated[Path, AfterValidator(_absolute)]


class Section(BaseModel):
    """A table of settings. It refuses unknown keys, and takes known ones in any case, with `-` for `_`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _accept_any_spelling(cls, values: Any) -> Any:
        return plain_keys(values) if isinstance(values, dict) else values


def plain_keys(values: dict[str, Any]) -> dict[str, Any]:
    return {key.lower().replace("-", "_"): value for key, value in values.items()}
