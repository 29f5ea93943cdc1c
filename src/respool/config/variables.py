"""The settings in `RESPOOL_*` variables."""

from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from respool.config.settings import Settings
from respool.errors import SetupError


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(
        defer_build=True, env_prefix="RESPOOL_", env_ignore_empty=True, env_nested_delimiter="__"
    )


def read_variables() -> dict[str, Any]:
    try:
        return EnvSettingsSource(_Variables)()
    except SettingsError as error:
        raise SetupError(f"Bad RESPOOL_* variable: {error}. Write lists and tables as JSON.") from None
