"""The secrets that an MCP server is given: the operator's, or those that a request brought."""

import os
from collections.abc import Mapping

from respool.config.tools import McpServerSettings
from respool.errors import SetupError

Headers = Mapping[str, str]

REQUEST_REFUSED = "it answered HTTP 401 to the request's own credentials"
# A shorter value would be found in ordinary text.
_SHORTEST_HIDDEN = 8


def configured_headers(settings: McpServerSettings) -> Headers:
    headers = settings.headers | {name: secret(variable) for name, variable in settings.header_env.items()}
    if settings.token_env:
        headers["Authorization"] = f"Bearer {secret(settings.token_env)}"
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise SetupError(f"the header {name} must be one line of ASCII")
    return headers


def secret(variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise SetupError(f"the variable {variable} is not set")


def redacted(text: str, settings: McpServerSettings, given: Headers | None) -> str:
    """`text` without the server's secrets. Servers echo their keys in errors, which are logged and stored."""
    secrets = [(name, os.environ.get(name, "").strip()) for name in sorted(settings.secret_variables)]
    for name, value in (given or {}).items():
        without_scheme = value.rpartition(" ")[2]
        secrets += [(name, value), (name, without_scheme)]
    for name, value in secrets:
        if len(value) >= _SHORTEST_HIDDEN:
            text = text.replace(value, f"[{name}]")
    return text
