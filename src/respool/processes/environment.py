"""The environment that child processes get: a terminal's or the server's, without secrets."""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from respool.config import Settings

Variables = Mapping[str, str]

# A shell sets these afresh for each command. With them, no idle agent would ever have the right environment.
_PASSING = {"_", "SHLVL", "PWD", "OLDPWD", "COLUMNS", "LINES"}
# These are the same in all of a user's terminals.
_OF_THE_USER = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "TMPDIR")

_PRESET_KEYS = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"}
# What coding agents log in with, besides the keys that we use ourselves.
_AGENT_LOGIN = re.compile(r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|OPENCODE)_\w+|\w+_API_KEY")

_CREDENTIAL_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|TOKEN(?![A-Z])"
    r"|(^|_)(KEYS?|KEY_BASE|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT)$|_PWD$|^OTEL_\w+_HEADERS$",
    re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@:\s]*:[^/@\s]+@")


def bare_environment() -> dict[str, str]:
    """One that holds nothing of the terminal that started the server."""
    known = {name: os.environ[name] for name in _OF_THE_USER if name in os.environ}
    return known | {"PATH": f"/usr/local/bin{os.pathsep}{os.defpath}"}


def agent_environment(settings: Settings, source: Variables) -> dict[str, str]:
    """What an agent of the operator's gets: all but Respool's own variables, and the secrets that the config names."""
    withheld = _PASSING | (_named_secrets(settings) - set(settings.tools.pass_env))
    return {
        name: value
        for name, value in source.items()
        if name not in withheld and not name.upper().startswith("RESPOOL_")
    }


def child_environment(
    settings: Settings, source: Variables | None = None, *, keep_provider_keys: bool = False
) -> dict[str, str]:
    """The variables that are no credentials, by default of the server's.

    `keep_provider_keys` is for an API key's agent, which calls models itself.
    """
    providers = _PRESET_KEYS | {each.key_env for each in settings.providers.values() if each.key_env}
    secrets = _named_secrets(settings)

    def passes(name: str, value: str) -> bool:
        if name.upper().startswith("RESPOOL_"):
            return False
        if name in settings.tools.pass_env:
            return True
        if name in providers or name in secrets:
            return keep_provider_keys and name in providers
        if keep_provider_keys and _AGENT_LOGIN.fullmatch(name):
            return True
        is_listed = any(fnmatchcase(name, pattern) for pattern in settings.tools.pass_env)
        return is_listed or not (_CREDENTIAL_NAME.search(name) or _URL_WITH_PASSWORD.search(value))

    variables = os.environ if source is None else source
    return {name: value for name, value in variables.items() if passes(name, value)}


def _named_secrets(settings: Settings) -> set[str]:
    of_webhooks = {webhook.secret_env for webhook in settings.webhooks.values()}
    of_bridges = {each for name, bridge in settings.bridges.items() for each in bridge.secret_variables(name)}
    of_mcp = {name for server in settings.mcp.values() for name in server.secret_variables}
    return of_webhooks | of_bridges | of_mcp
