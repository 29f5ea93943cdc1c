"""Finds the files of one conversation by the agent's own id for it. All of this blocks.

The file that a caller names is a hint. It may be gone, or the conversation may have moved on to another.
"""

import glob
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from respool import safe_json
from respool.safe_json import JsonObject, as_object
from respool.transcripts.discovery import usual_places
from respool.transcripts.formats import codex
from respool.transcripts.source import MAX_LINE_BYTES, Source
from respool.transcripts.values import name_of, time_of

_ROLLOUT_FOLDERS = ("sessions", "archived_sessions")
_DAY_FOLDERS = "[0-9]*/[0-9]*/[0-9]*"


def claude_file(session: str, hint: Path | None, environment: Mapping[str, str]) -> Path | None:
    if hint and hint.stem == session and hint.is_file():
        return hint
    folders = [*usual_places(environment).get("Claude Code", ()), *([hint.parent.parent] if hint else [])]
    return _newest(folders, f"*/{glob.escape(session)}.jsonl")


def pi_file(session: str, hint: Path | None, environment: Mapping[str, str]) -> Path | None:
    if hint and hint.is_file() and _first_row(hint).get("id") == session:
        return hint
    folders = [*usual_places(environment).get("Pi", ()), *([hint.parent] if hint else [])]
    name = f"*_{glob.escape(session)}.jsonl"
    return _newest(folders, name) or _newest(folders, f"*/{name}")


def opencode_databases(hint: Path | None, environment: Mapping[str, str]) -> list[Path]:
    paths = [*([hint] if hint else []), *usual_places(environment).get("OpenCode", ())]
    return [path for path in dict.fromkeys(paths) if path.is_file()]


@dataclass(frozen=True, slots=True)
class CodexThread:
    """The rollout files of a thread, which has one more after each revert. `home` holds Codex's folders."""

    id: str
    home: Path
    files: list[Path]

    def current_file(self) -> Path | None:
        begun = {path: opening.at for path in self.files if (opening := _opening_of(path))}
        return max(begun, key=lambda path: (begun[path], path.name), default=None)

    def all_rollouts(self) -> dict[str, Path]:
        return codex.by_rollout_id(_rollouts(self.home, "rollout-*.jsonl*"))

    def files_of_children(self) -> list[Path]:
        """The files of its child agents, and of theirs."""
        later = _rollouts(self.home, "rollout-*.jsonl*", since=min(self.files).parent)
        openings = {path: opening for path in later if (opening := _opening_of(path))}
        found: list[Path] = []
        parents = {self.id}
        while parents:
            children = sorted(path for path, opening in openings.items() if opening.parent in parents)
            parents = {openings.pop(path).thread for path in children}
            found += children
        return found


def codex_thread(
    thread: str, hint: Path | None, environment: Mapping[str, str], *, from_hint_on: bool = False
) -> CodexThread | None:
    """`from_hint_on` spares the search among the days before the hint's."""
    homes = [folder.parent for folder in usual_places(environment).get("Codex", ())]
    if hint:
        homes[:0] = [folder.parent for folder in hint.parents if folder.name in _ROLLOUT_FOLDERS][:1]
    known = hint if hint and thread in hint.name and hint.is_file() else None
    since = known.parent if known and from_hint_on else None
    for home in dict.fromkeys(homes):
        if files := sorted(_rollouts(home, f"rollout-*-{glob.escape(thread)}*.jsonl*", since)):
            return CodexThread(thread, home, files)
    return CodexThread(thread, known.parent, [known]) if known else None


def _rollouts(home: Path, pattern: str, since: Path | None = None) -> Iterator[Path]:
    """Codex keeps a folder for each day, and one for what was archived."""
    sessions, archive = (home / name for name in _ROLLOUT_FOLDERS)
    first_day = since if since and since.is_relative_to(sessions) else sessions
    days = [day for day in sessions.glob(_DAY_FOLDERS) if day >= first_day]
    for folder in (*days, sessions, archive):
        yield from folder.glob(pattern)


@dataclass(frozen=True, slots=True)
class _Opening:
    """What the first row of a rollout says: when the file was begun, its thread, and whose child that is."""

    at: int
    thread: str
    parent: str


def _opening_of(path: Path) -> _Opening | None:
    try:
        return _read_opening(path)
    except (LookupError, FileNotFoundError):
        return None


@lru_cache(maxsize=16_384)
def _read_opening(path: Path) -> _Opening:
    """It raises while the row is not yet whole, so that this is not remembered."""
    row = _first_row(path)
    meta = as_object(row["payload"])
    return _Opening(time_of(row.get("timestamp")), name_of(meta.get("id")), codex.parent_of(meta))


def _first_row(path: Path) -> JsonObject:
    with Source(path, path.parent).open() as file:
        line = file.readline(MAX_LINE_BYTES)
    return safe_json.parse_object(line.decode("utf-8-sig", errors="replace")) or {}


def _newest(folders: list[Path], pattern: str) -> Path | None:
    found = [path for folder in folders for path in folder.glob(pattern) if path.is_file()]
    return max(found, key=lambda path: path.stat().st_mtime, default=None)
