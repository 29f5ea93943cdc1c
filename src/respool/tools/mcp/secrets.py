"""The secrets that a server's settings name."""

import os

from respool.config.tools import McpServerSettings
from respool.errors import SetupError

# A shorter value would be found in ordinary text.
_SHORTEST_HIDDEN = 8


def secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise SetupError(f"the variable {variable} is not set")


def redacted(text: str, settings: McpServerSettings) -> str:
    """Servers echo their keys in errors, and what they say is logged and stored."""
    for variable in sorted(settings.secret_variables):
        if len(value := os.environ.get(variable, "").strip()) >= _SHORTEST_HIDDEN:
            text = text.replace(value, f"[{variable}]")
    return text
