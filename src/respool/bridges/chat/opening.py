"""Makes the platform of a bridge from its settings and the environment."""

import os
from importlib.util import find_spec

from respool.bridges.chat.platform import Platform
from respool.config.bridges import BridgeSettings
from respool.errors import InvalidRequest, how_to_install

_LIBRARIES = {"telegram": "aiogram", "slack": "slack_bolt", "discord": "discord"}


def open_platform(name: str, settings: BridgeSettings) -> Platform:
    """It imports the platform's library, which can take seconds, and connects to nothing."""
    token, *others = (_token_in(variable, name) for variable in settings.secret_variables(name))
    if find_spec(_LIBRARIES[name]) is None:
        message = f"The bridge to {name} needs an extra. {how_to_install(name)}"
        raise InvalidRequest(message, code="missing_extra")
    if name == "telegram":
        from respool.bridges.chat.platforms.telegram import Telegram

        return Telegram(token, settings.api_url)
    if name == "slack":
        from respool.bridges.chat.platforms.slack import Slack

        return Slack(token, others[0], settings.api_url)
    from respool.bridges.chat.platforms.discord import Discord

    return Discord(token, settings.api_url)


def _token_in(variable: str, name: str) -> str:
    token = os.environ.get(variable, "").strip()
    if not token:
        raise InvalidRequest(f"The bridge to {name} needs its token in {variable}.", code="missing_token")
    return token
