"""Reads one conversation of Claude Code, Codex, OpenCode or Pi, while the agent may be writing it.

The entries, their times and the calls' ids are those that an import of the same files gives.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from respool.safe_json import JsonObject
from respool.transcripts import databases, locations
from respool.transcripts.builder import TranscriptBuilder, TurnState
from respool.transcripts.databases import ForeignDatabase
from respool.transcripts.formats import claude, codex, opencode, pi
from respool.transcripts.records import CallRecord, Header, TurnRecord
from respool.transcripts.source import Source
from respool.transcripts.turns import path_of
from respool.transcripts.values import time_of

Reading = AbstractContextManager[TranscriptBuilder]

_OPENCODE_DESCENDANTS = """
WITH RECURSIVE family (id) AS (SELECT ?1 UNION SELECT session.id FROM session JOIN family ON parent_id = family.id)
SELECT * FROM session WHERE id IN family AND id != ?1 ORDER BY time_created, id"""
# The step that is being written is among the last messages: only input that waits for it comes later.
_OPENCODE_LAST_CHANGE = """
WITH last AS (SELECT id, time_updated FROM message WHERE session_id = ?1 ORDER BY time_created DESC LIMIT 8)
SELECT MAX(time_updated) AS at FROM (
    SELECT time_updated FROM session WHERE id = ?1
    UNION ALL SELECT time_updated FROM last
    UNION ALL SELECT time_updated FROM part WHERE message_id IN (SELECT id FROM last))"""


@dataclass(frozen=True, slots=True)
class Conversation:
    """An agent's conversation as it stands.

    `turns` lead from the root to where the agent is, each the child of the one before, and their entries are
    numbered from 1. A prompt always begins a new record, and a long turn spans several. All but the last step
    stay as they are when the conversation grows.

    `marks` has each `Position.mark` on that path, with the number of the last entry at or before it, or 0. The
    last mark with a number is the one to fork at. Codex has marks only where its own turns end.

    `calls` include those of abandoned branches and of child agents. `state` is that of the last turn, and `file`
    is where the conversation ends now.
    """

    header: Header
    turns: list[TurnRecord]
    marks: dict[str, int]
    calls: list[CallRecord]
    state: TurnState
    file: Path


def read_conversation(
    agent: str, native_id: str, file: Path | None, environment: Mapping[str, str]
) -> Conversation | None:
    """None if there is no such conversation yet. It blocks, and raises `source.READ_ERRORS`.

    Where `file` is None or stale, the conversation is looked for in the agent's usual places in `environment`.
    """
    if agent not in _READERS or not _is_plain(native_id):
        return None
    try:
        return _READERS[agent](native_id, file, environment)
    except FileNotFoundError:  # it was moved or deleted just now
        return None


def changed_at(agent: str, native_id: str, file: Path | None, environment: Mapping[str, str]) -> int | None:
    """When the conversation itself last changed, in epoch milliseconds. Its length does not add to the cost."""
    if agent not in _READERS or not _is_plain(native_id):
        return None
    if agent == "opencode":
        return _opencode_changed_at(native_id, file, environment)
    if agent == "codex":
        thread = locations.codex_thread(native_id, file, environment, from_hint_on=True)
        paths = thread.files if thread else []
    else:
        find = locations.claude_file if agent == "claude" else locations.pi_file
        path = find(native_id, file, environment)
        paths = [path] if path else []
    try:
        return max((path.stat().st_mtime_ns // 1_000_000 for path in paths), default=None)
    except FileNotFoundError:
        return None


def _is_plain(native_id: str) -> bool:
    """Whether an id can be a part of a file's name."""
    return bool(native_id) and "/" not in native_id and "\0" not in native_id


def _read_claude(session: str, file: Path | None, environment: Mapping[str, str]) -> Conversation | None:
    path = locations.claude_file(session, file, environment)
    if path is None:
        return None
    source = Source(path, path.parent)
    return _conversation(claude.transcript_of(source), map(claude.transcript_of, claude.children_of(source)))


def _read_pi(session: str, file: Path | None, environment: Mapping[str, str]) -> Conversation | None:
    path = locations.pi_file(session, file, environment)
    return _conversation(pi.transcript_of(Source(path, path.parent)), ()) if path else None


def _read_codex(thread_id: str, file: Path | None, environment: Mapping[str, str]) -> Conversation | None:
    thread = locations.codex_thread(thread_id, file, environment)
    current = thread.current_file() if thread else None
    if thread is None or current is None:
        return None
    rollouts = thread.all_rollouts()
    # Its folders may be links to another disk, so the files are not held to a root.
    root = Path(current.absolute().anchor)
    others = [path for path in (*thread.files, *thread.files_of_children()) if path != current]
    own, *rest = (codex.transcript_of(Source(path, root), rollouts) for path in (current, *others))
    return _conversation(own, rest)


def _read_opencode(session: str, file: Path | None, environment: Mapping[str, str]) -> Conversation | None:
    for path in locations.opencode_databases(file, environment):
        with databases.opened(path) as database:
            if row := _opencode_session(database, session):
                source = Source(path, path.parent)
                own = opencode.transcript_of(source, database, row)
                return _conversation(own, _opencode_children(source, database, row))
    return None


def _opencode_children(source: Source, database: ForeignDatabase, session: JsonObject) -> Iterator[Reading]:
    if "parent_id" in session:
        for row in database.rows(_OPENCODE_DESCENDANTS, session["id"]):
            yield opencode.transcript_of(source, database, row)


def _opencode_changed_at(session: str, file: Path | None, environment: Mapping[str, str]) -> int | None:
    for path in locations.opencode_databases(file, environment):
        with databases.opened(path) as database:
            if _opencode_session(database, session):
                return time_of(next(database.rows(_OPENCODE_LAST_CHANGE, session))["at"])
    return None


def _opencode_session(database: ForeignDatabase, session: str) -> JsonObject | None:
    return next(database.rows_if_any("session", "id = ?", session), None)


def _conversation(own: Reading, others: Iterable[Reading]) -> Conversation | None:
    """Of the `others`, only the calls count."""
    with own as transcript:
        if not transcript.header.id:
            return None
        transcript.head = transcript.unfinished or transcript.head
        header, path, calls = transcript.finished_header(), path_of(transcript), list(transcript.calls())
    header.head = path.turns[-1].entries[-1].id if path.turns else None
    for reading in others:
        with reading as other:
            calls += other.calls()
    return Conversation(header, path.turns, path.marks, calls, path.state, transcript.source.path)


_READERS = {"claude": _read_claude, "codex": _read_codex, "opencode": _read_opencode, "pi": _read_pi}
