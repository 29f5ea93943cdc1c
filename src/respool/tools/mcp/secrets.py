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
    """`text` without the server's secrets. Servers echo their keys in errors, which are logged and stored."""
    for variable in sorted(settings.secret_variables):
        value = os.environ.get(variable, "").strip()
        if len(value) >= _SHORTEST_HIDDEN:
            text = text.replace(value, f"[{variable}]")
    return text
