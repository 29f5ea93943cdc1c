"""The environment that child processes get: the server's, without its secrets."""

import os
import re
from fnmatch import fnmatchcase

from respool.config import Settings

_PRESET_KEYS = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"}
# What coding agents log in with, besides the keys that we use ourselves.
_AGENT_LOGIN = re.compile(r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|OPENCODE)_\w+|\w+_API_KEY")

_CREDENTIAL_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|TOKEN(?![A-Z])"
    r"|(^|_)(KEYS?|KEY_BASE|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT)$|_PWD$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@:\s]*:[^/@\s]+@")


def child_environment(settings: Settings, *, keep_provider_keys: bool = False) -> dict[str, str]:
    """The variables that pass. `keep_provider_keys` is for an agent program, which calls models itself."""
    providers = _PRESET_KEYS | {each.key_env for each in settings.providers.values() if each.key_env}
    mcp = {name for server in settings.mcp.values() for name in server.secret_variables}

    def passes(name: str, value: str) -> bool:
        if name.upper().startswith("RESPOOL_"):
            return False
        if name in settings.tools.pass_env:
            return True
        if name in providers or name in mcp:
            return keep_provider_keys and name in providers
        if keep_provider_keys and _AGENT_LOGIN.fullmatch(name):
            return True
        is_listed = any(fnmatchcase(name, pattern) for pattern in settings.tools.pass_env)
        return is_listed or not (_CREDENTIAL_NAME.search(name) or _URL_WITH_PASSWORD.search(value))

    return {name: value for name, value in os.environ.items() if passes(name, value)}
