"""Finds the files under the paths that a user names, and tells their formats by their content."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

from respool.transcripts.formats import (
    claude,
    codex,
    hermes,
    openclaw,
    openclaw_database,
    opencode,
    pi,
    respool,
)
from respool.transcripts.records import ParsedSession
from respool.transcripts.source import Source


class Format(Protocol):
    """What a module in `formats` provides."""

    def recognises(self, source: Source) -> bool: ...

    def read(self, source: Source) -> Iterator[ParsedSession]: ...


# The first that recognises a file reads it.
FORMATS: tuple[Format, ...] = (respool, openclaw, pi, codex, claude, opencode, openclaw_database, hermes)

_SIDE_FILE = re.compile(
    r".*(?:-wal|-shm|-journal|\.lock|\.meta\.json|\.jsonl\.record)|\.DS_Store|custom-title\.json"
)


def format_of(source: Source) -> Format | None:
    return next((each for each in FORMATS if each.recognises(source)), None)


def is_side_file(path: Path) -> bool:
    """Whether it is a copy of a transcript, or belongs to a file that is read."""
    return bool(openclaw.SIDE_FILE.fullmatch(path.name) or _SIDE_FILE.fullmatch(path.name))


def files_under(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each file with the folder that it may not lead out of. Links to folders are not followed."""
    if not path.is_dir():
        yield path, path.resolve().parent
        if path.name == openclaw.INDEX:
            yield from ((each, path.parent) for each in sorted(path.parent.glob("*.jsonl*")))
        return
    unreadable: list[OSError] = []
    for folder, subfolders, names in os.walk(path, onerror=unreadable.append):
        subfolders.sort()
        parent = Path(folder)
        yield from ((parent / name, path) for name in sorted(names))
    yield from ((Path(error.filename), path) for error in unreadable)


def usual_places(environment: Mapping[str, str]) -> dict[str, list[Path]]:
    """Where each agent keeps its sessions, as far as that exists."""

    def folder(variable: str, default: str) -> Path:
        path = environment.get(variable) or default
        if path.startswith("~/") and environment.get("HOME"):
            return Path(environment["HOME"], path.removeprefix("~/"))
        return Path(path).expanduser()

    codex_home = folder("CODEX_HOME", "~/.codex")
    agents = folder("OPENCLAW_STATE_DIR", "~/.openclaw") / "agents"
    pi_sessions = folder("PI_CODING_AGENT_DIR", "~/.pi/agent") / "sessions"
    places = {
        "Claude Code": [folder("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"],
        "Codex": [codex_home / "sessions", codex_home / "archived_sessions"],
        "Hermes": [folder("HERMES_HOME", "~/.hermes") / "state.db"],
        "OpenClaw": [
            *sorted(agents.glob("*/sessions")),
            *sorted(agents.glob("*/agent/openclaw-agent.sqlite")),
        ],
        "OpenCode": [folder("XDG_DATA_HOME", "~/.local/share") / "opencode" / "opencode.db"],
        "Pi": [*dict.fromkeys([pi_sessions, folder("PI_CODING_AGENT_SESSION_DIR", str(pi_sessions))])],
    }
    existing = {name: [each for each in paths if each.exists()] for name, paths in places.items()}
    return {name: paths for name, paths in existing.items() if paths}
