"""Reads the settings. Flags beat `RESPOOL_*` variables, which beat the config file."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from respool import places
from respool.config.base import plain_keys
from respool.config.settings import Settings
from respool.errors import SetupError
from respool.text import decode, with_lf


def load_settings(config_file: Path | None = None, **flags: object) -> Settings:
    path = config_file or places.config_file()
    layers = {
        str(path): _read_file(path) if path else {},
        "the RESPOOL_* variables": _read_variables(),
        "the flags": {name: value for name, value in flags.items() if value not in (None, ())},
    }
    merged: dict[str, Any] = {}
    for layer in layers.values():
        merged = _merge(merged, layer)
    try:
        return Settings.model_validate(merged | {"config_file": path and path.absolute()})
    except ValidationError as error:
        raise _explain(error, layers) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return plain_keys(tomllib.loads(with_lf(decode(path.read_bytes()))))
    except OSError as error:
        raise SetupError(f"Cannot read the config file {path}: {error.strerror}. Check --config.") from None
    except UnicodeDecodeError:
        raise SetupError(f"The config file {path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"The config file {path} is not valid TOML: {error}. Correct it.") from None


def _read_variables() -> dict[str, Any]:
    if places.variables().isdisjoint(Settings.model_fields):  # which spares loading pydantic-settings
        return {}
    from respool.config.variables import read_variables

    return read_variables()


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
