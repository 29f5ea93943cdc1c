"""Where the data and the config are unless something names them. Finding that out loads no settings."""

import os
from pathlib import Path

import platformdirs


def usual_data_folder() -> Path:
    return platformdirs.user_data_path("respool")


def config_file() -> Path | None:
    if named := os.environ.get("RESPOOL_CONFIG"):
        return Path(named).expanduser()
    usual = platformdirs.user_config_path("respool") / "config.toml"
    return usual if usual.exists() else None


def variables() -> set[str]:
    """The settings that `RESPOOL_*` variables may name."""
    names = (name.lower().partition("__")[0] for name in os.environ)
    return {name.removeprefix("respool_") for name in names if name.startswith("respool_")}
