"""What Pi needs in a sandbox. It keeps a folder of sessions for each workspace."""

import re
from pathlib import Path

from respool.agents.external.driver import AgentError, Launch
from respool.agents.external.needs import Needs, base_urls, is_plain_file, made, place, text_in, vendors_hosts
from respool.processes.sandbox.policy import Sandbox
from respool.safe_json import as_text, parse_object

_SETTINGS = """AGENTS.md CLAUDE.md APPEND_SYSTEM.md SYSTEM.md bin extensions git mcp.json models.json npm prompts
    skills themes tools"""
# It locks these, or writes to them as it starts.
_COPIED = ("settings.json", "models-store.json", "trust.json")


def needs(launch: Launch, resumed: str | None = None, copied: str | None = None) -> Needs:
    """`resumed` and `copied` are session files, which may be another workspace's. This blocks."""
    environment = launch.environment
    folder = made(place(environment, "PI_CODING_AGENT_DIR", "~/.pi/agent"))
    copies = {name: text.encode() for name in _COPIED if (text := text_in(folder / name))}
    sessions = made(_sessions(launch, folder)).resolve()
    logins = parse_object(text_in(folder / "auth.json")) or {}

    def elsewhere(name: str | None) -> list[Path]:
        return (
            [Path(name)]
            if name and Path(name).parent.resolve() != sessions and is_plain_file(Path(name))
            else []
        )

    return Needs(
        folder,
        read=[
            *(folder / name for name in _SETTINGS.split()),
            place(environment, "", "~/.agents"),
            *elsewhere(copied),
        ],
        write=[sessions, *elsewhere(resumed)],
        logins=["auth.json", "mcp-auth.json"],
        hosts=[
            *base_urls(text_in(folder / "models.json"), environment),
            *vendors_hosts([*logins], environment),
        ],
        copies=copies,
        variables={"PI_CODING_AGENT_DIR": str(folder), "PI_CODING_AGENT_SESSION_DIR": str(sessions)},
    )


def own_file(name: str, sandbox: Sandbox) -> str:
    """A session file's real path. We read it and show it to the next process, so Pi may not name just any."""
    file = Path(name).parent.resolve() / Path(name).name
    if not {file, file.parent} & {each.parent.resolve() / each.name for each in sandbox.write}:
        raise AgentError(f"Pi keeps its session in {name}, which its sandbox cannot keep.")
    return str(file)


def _sessions(launch: Launch, folder: Path) -> Path:
    """Its user's choice, unless that is where a command could make it a link."""
    assert launch.sandbox
    setting = as_text((parse_object(text_in(folder / "settings.json")) or {}).get("sessionDir"))
    chosen = launch.environment.get("PI_CODING_AGENT_SESSION_DIR") or setting
    if chosen.startswith(("/", "~/")):
        path = place(launch.environment, "", chosen)
        if not launch.sandbox.can_change(path):
            return path
    slug = re.sub(r"[/\\:]", "-", str(launch.workspace).removeprefix("/"))
    return folder / f"sessions/--{slug}--"
