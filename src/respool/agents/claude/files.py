"""Claude Code's conversations: one file of JSON lines each. All of this blocks."""

import asyncio
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import orjson

from respool import durability, safe_json
from respool.agents.external.driver import AgentError, ConversationLost, Launch
from respool.agents.external.needs import is_plain_file
from respool.agents.protocol import Position
from respool.errors import how_to_install
from respool.safe_json import JsonObject

_BLOCK_BYTES = 2**16
_LINKED_ROWS = ("user", "assistant", "attachment", "system")


def file_of(session: str, environment: Mapping[str, str]) -> Path | None:
    """The conversation's file. Its folder is named after the workspace, unless it has moved into a worktree."""
    found = filter(is_plain_file, _projects(environment).glob(f"*/{uuid.UUID(session)}.jsonl"))
    return max(found, key=lambda path: path.stat().st_mtime, default=None)


def end_of(session: str, environment: Mapping[str, str]) -> Position:
    path = file_of(session, environment)
    last = _last_linked(path) if path else None
    return Position(session, last["uuid"], str(path)) if last else Position(session)


def holds(position: Position, environment: Mapping[str, str]) -> bool:
    path = file_of(position.session, environment)
    return path is not None and any(row.get("uuid") == position.mark for row in _rows_backwards(path))


def fork(position: Position, launch: Launch) -> Position:
    try:
        from claude_agent_sdk import fork_session_via_store
    except ImportError:
        message = f"Rewinding Claude Code needs its SDK. {how_to_install('claude')}"
        raise AgentError(message, code="agent_not_installed") from None
    source = file_of(position.session, launch.environment)
    if source is None or not holds(position, launch.environment):
        raise lost(position)
    store = cast(Any, _Store(source, _projects(launch.environment)))
    copy = asyncio.run(fork_session_via_store(store, position.session, str(launch.workspace), position.mark))
    end = end_of(copy.session_id, launch.environment)
    last = _last_linked(Path(end.file)) if end.file else None
    if not last or last.get("forkedFrom", {}).get("messageUuid") != position.mark:
        raise AgentError("Claude Code's copy of the conversation does not end where it should.")
    return end


def lost(position: Position) -> ConversationLost:
    return ConversationLost(f"Claude Code's conversation {position.session} is gone, or has lost its end.")


class _Store:
    """A session store that leads the SDK to the agent's folder. Plain `fork_session` would look in our own."""

    def __init__(self, source: Path, projects: Path) -> None:
        self._source = source
        self._projects = projects

    async def load(self, key: JsonObject) -> list[JsonObject]:
        return list(_rows_backwards(self._source))[::-1]

    async def append(self, key: JsonObject, entries: list[JsonObject]) -> None:
        _write(self._projects / key["project_key"] / f"{key['session_id']}.jsonl", entries)


def _projects(environment: Mapping[str, str]) -> Path:
    home = Path(environment.get("HOME") or Path.home())
    return Path(environment.get("CLAUDE_CONFIG_DIR") or home / ".claude") / "projects"


def _last_linked(path: Path) -> JsonObject | None:
    rows = (row for row in _rows_backwards(path) if row.get("type") in _LINKED_ROWS)
    return next((row for row in rows if row.get("uuid") and not row.get("isSidechain")), None)


def _rows_backwards(path: Path) -> Iterator[JsonObject]:
    """A crash can leave half a line, which Claude Code skips too."""
    for line in _lines_backwards(path):
        with suppress(safe_json.BadJson):
            row = safe_json.loads(line)
            if isinstance(row, dict):
                yield row


def _lines_backwards(path: Path) -> Iterator[bytes]:
    """Not through `mmap`: a sandboxed command could cut the file short, and that would kill the server."""
    with path.open("rb") as file:
        end, rest = os.fstat(file.fileno()).st_size, b""
        while end:
            start = max(end - max(_BLOCK_BYTES, len(rest)), 0)
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            yield from reversed(lines)
            end = start
        yield rest


def _write(path: Path, rows: list[JsonObject]) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        file.flush()
        durability.sync(file.fileno())
