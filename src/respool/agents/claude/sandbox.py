"""What Claude Code needs in a sandbox. It keeps a folder of conversations for each workspace."""

from pathlib import Path

import orjson

from respool.agents.external.driver import AgentError, Launch
from respool.agents.external.needs import VENDORS, Needs, made, place, text_in
from respool.errors import how_to_install
from respool.processes.sandbox.policy import TEMP
from respool.safe_json import as_object, as_text, parse_object

# Its own is bubblewrap too, which cannot always be nested.
WITHOUT_ITS_OWN = '--settings={"sandbox":{"enabled":false}}'

_SETTINGS = "CLAUDE.md agents commands hooks local output-styles plugins rules settings.json skills"


def needs(launch: Launch, resumed: str | None) -> Needs:
    """`resumed` is a conversation's file, which may be in another workspace's folder. This blocks."""
    try:
        from claude_agent_sdk import project_key_for_directory
    except ImportError:
        message = f"Claude Code in a sandbox needs its SDK. {how_to_install('claude')}"
        raise AgentError(message, code="agent_not_installed") from None
    environment = launch.environment
    folder = made(place(environment, "CLAUDE_CONFIG_DIR", "~/.claude"))
    project = made(folder / "projects" / project_key_for_directory(launch.workspace))
    settings = parse_object(text_in(folder / "settings.json")) or {}
    variables = {**environment, **as_object(settings.get("env"))}
    urls = [as_text(url) for name, url in variables.items() if _is_base_url(name)]
    return Needs(
        folder,
        read=[folder / name for name in _SETTINGS.split()],
        write=[project, *([Path(resumed)] if resumed and Path(resumed).parent.name != project.name else [])],
        logins=[".credentials.json"],
        hosts=[*VENDORS["anthropic"], *urls],
        copies={".claude.json": _state(launch)},
        variables={"CLAUDE_CONFIG_DIR": str(folder), "CLAUDE_CODE_TMPDIR": str(TEMP)},
    )


def _is_base_url(name: str) -> bool:
    return name.startswith("ANTHROPIC_") and name.endswith("_BASE_URL")


def _state(launch: Launch) -> bytes:
    """Its account and MCP servers, without what it notes of other projects."""
    file = place(launch.environment, "CLAUDE_CONFIG_DIR", "~/") / ".claude.json"
    state = parse_object(text_in(file)) or {}
    projects = as_object(state.get("projects"))
    ours = {name: notes for name, notes in projects.items() if launch.workspace.is_relative_to(name)}
    return orjson.dumps(state | {"projects": ours})
