"""What Claude Code's own files say of its login, and of the calls that need no asking. All of this blocks."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from respool.agents.external.driver import Launch
from respool.agents.external.permissions import fits_wildcard
from respool.safe_json import JsonObject, as_object, as_text, parse_object
from respool.tools.commands import parse

_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_RULE = re.compile(r"([^(]+)(?:\((.*)\))?", re.DOTALL)
# In the other modes it also lets calls through that no rule allows.
_ASKING_MODES = ("default", "plan")
# This is how much of a key Claude Code notes, once its user has chosen that over the login.
_KEY_TAIL = 20


def prefers_login(environment: Mapping[str, str]) -> bool:
    """Whether it has a subscription, which its user has not told it to pass over for ANTHROPIC_API_KEY."""
    state = _read(Path(environment.get("CLAUDE_CONFIG_DIR") or _home(environment), ".claude.json"))
    approved = _texts(as_object(state.get("customApiKeyResponses")).get("approved"))
    if environment.get("ANTHROPIC_API_KEY", "")[-_KEY_TAIL:] in approved:
        return False
    stored = _read(_folder(environment) / ".credentials.json").get("claudeAiOauth")
    return bool(stored or state.get("oauthAccount") or environment.get("CLAUDE_CODE_OAUTH_TOKEN"))


def lists_as_allowed(launch: Launch, names: tuple[str, ...], command: str | None, mode: str) -> bool:
    """Whether `permissions.allow` seems to cover a call of a tool that rules know by one of `names`.

    It may say yes too often: Claude Code then applies its own rules, and asks if they do not allow the call.
    """
    patterns = [
        pattern for tool, pattern in _allow_rules(launch) if any(_names(tool, each) for each in names)
    ]
    if "*" in patterns:
        return True
    if command is None:
        return bool(patterns) and mode in _ASKING_MODES
    if command in patterns:
        return True
    lines = [" ".join(word or "?" for word in each.words) for each in parse(command) or ()]
    if mode in _ASKING_MODES:
        return any(_fits(pattern, line) for pattern in patterns for line in [*lines, command])
    return bool(lines) and all(any(_fits(pattern, line) for pattern in patterns) for line in lines)


def is_plan_file(launch: Launch, path: str) -> bool:
    """Whether a path leads to one of the plans in its own folder."""
    plans = Path(os.path.realpath(_folder(launch.environment)), "plans")
    file = Path(os.path.realpath(launch.workspace / path))
    return file.parent == plans and file.suffix == ".md"


def _allow_rules(launch: Launch) -> Iterator[tuple[str, str]]:
    """Each rule's tool, and the pattern in its brackets."""
    folders = [launch.workspace, *launch.workspace.parents]
    top = next((folder for folder in folders if (folder / ".git").exists()), launch.workspace)
    files = [_folder(launch.environment) / "settings.json"]
    files += [Path(folder, "managed-settings.json") for folder in _MANAGED]
    for project in {launch.workspace, top}:
        files += [project / ".claude/settings.json", project / ".claude/settings.local.json"]
    for file in files:
        for rule in _texts(as_object(_read(file).get("permissions")).get("allow")):
            if parts := _RULE.fullmatch(rule):
                yield parts[1], parts[2] or "*"


def _names(named: str, tool: str) -> bool:
    """A rule may name all tools of an MCP server."""
    is_server = named.startswith("mcp__") and tool.startswith(named.removesuffix("__*") + "__")
    return named == tool or is_server


def _fits(pattern: str, line: str) -> bool:
    """`npm test:*` is the older spelling of `npm test *`."""
    return fits_wildcard(re.sub(r":\*$", " *", pattern), line)


def _home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or Path.home())


def _folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or _home(environment) / ".claude")


def _texts(listed: object) -> list[str]:
    return [as_text(each) for each in listed] if isinstance(listed, list) else []


def _read(file: Path) -> JsonObject:
    with suppress(OSError):
        if file.is_file():
            return parse_object(file.read_text(encoding="utf-8-sig", errors="replace")) or {}
    return {}
