"""Queries on sessions: their settings, their forks, and the guarded moves of their heads."""

from dataclasses import dataclass, fields
from typing import Any, TypedDict, Unpack

from respool.config.limits import Limits
from respool.errors import Conflict
from respool.history.ids import new_uid, now
from respool.history.parts import Blob
from respool.history.query import TitleQuery
from respool.history.sessions import Origin, Session
from respool.history.users import stored_name
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, checkpoints, pins, spans, titles

_SELECT = f"SELECT {', '.join(field.name for field in fields(Session))} FROM sessions"

_DESCENDANTS = f"""
WITH RECURSIVE forks (id) AS (
    SELECT id FROM sessions WHERE parent_id = ?
    UNION ALL SELECT s.id FROM forks JOIN sessions s ON s.parent_id = forks.id
)
{_SELECT} WHERE id IN (SELECT id FROM forks) ORDER BY id"""

SETTINGS = (
    "model",
    "agent",
    "workspace",
    "folder_id",
    "worktree",
    "no_snapshots",
    "approval",
    "instructions_blob_id",
    "limits",
    "granted",
    "owner_id",
    "end_user",
    "sandbox",
    "agent_mode",
    "budget",
)

_UNDER = "(workspace = ? OR SUBSTR(workspace, 1, CAST(? AS INTEGER)) = ?)"
_INHERITED = ("title", *SETTINGS, "span_id", "snapshot_id", "position", "metadata")


@dataclass(frozen=True, slots=True)
class Filter:
    """Which sessions to list. None matches anything.

    `title` only narrows the list down to those that may match. `uid` is the start of one.
    Child sessions are left out unless they are asked for: `with_children`, by `child_of_uid` or by `uid`.
    """

    is_archived: bool | None = False
    is_pinned: bool | None = None
    is_busy: bool | None = None
    agent: str | None = None
    origin: str | None = None
    workspace: str | None = None
    key: str | None = None
    end_user: str | None = None
    title: TitleQuery | None = None
    uid: str | None = None
    child_of_uid: str | None = None
    with_children: bool = False


class Changes(TypedDict, total=False):
    """The columns that may simply be set. The head and the run that holds it are not among them."""

    key: str | None
    title: str | None
    model: str | None
    instructions_blob_id: int | None
    granted: str | None
    metadata: str | None
    end_user: str | None
    budget: str | None
    parent_id: int
    successor_id: int
    reset: str | None
    reset_set_at: int
    reset_to_id: int
    workspace: str
    node: str | None
    folder_id: str | None
    worktree: str | None
    span_id: int | None
    snapshot_id: int | None
    position: str | None
    archived_at: int | None
    deleted_at: int
    updated_at: int


def create(tx: Transaction, origin: Origin, **settings: object) -> Session:
    """A new session, with the checkpoint of its start."""
    values: dict[str, Any] = {
        "uid": new_uid(),
        "created_at": now(),
        "updated_at": now(),
        "owner_id": tx.caller.owner_id or 0,
    }
    values |= settings | {"node": tx.node if settings.get("workspace") else None}
    session = get(tx, tx.insert("sessions", origin=origin, **titles.with_folded(values)))
    checkpoints.mark(tx, session.id, "start", session.head_id)
    return session


def branch(
    tx: Transaction, source: Session, head_id: int | None, origin: Origin | None = None, **changes: object
) -> Session:
    """A new session with the settings and pins of `source`. It shares entries, and copies none."""
    inherited = {name: getattr(source, name) for name in _INHERITED}
    session = create(tx, origin or source.origin, head_id=head_id, parent_id=source.id, **inherited | changes)
    pins.inherit(tx, session.id, source.id)
    spans.inherit_written(tx, session.id, source.id)
    return session


def get(tx: Transaction, session_id: int) -> Session:
    return Session(*tx.rows(f"{_SELECT} WHERE id = ?", session_id)[0])


def find(tx: Transaction, uid: str) -> Session | None:
    return tx.find(Session, f"{_SELECT} WHERE uid = ? AND deleted_at IS NULL AND {tx.owns('sessions')}", uid)


def with_key(tx: Transaction, key: str | None, owner_id: int | None = None) -> Session | None:
    """Each owner has keys of its own. By default it is the caller."""
    owner_id = (tx.caller.owner_id or 0) if owner_id is None else owner_id
    return tx.find(Session, f"{_SELECT} WHERE key = ? AND owner_id = ?", key, owner_id)


def take_key(tx: Transaction, session: Session) -> dict[str, Any]:
    """Take its key from a session. Returns the columns that the next holder gets."""
    amend(tx, session.id, key=None, reset=None)
    return {"key": session.key, "reset": session.reset, "reset_set_at": session.reset_set_at}


def latest(tx: Transaction, session_id: int) -> Session:
    """The session that stands in for this one after all rotations and resets. It may be deleted.

    One that has been given a key again stands for itself.
    """
    session = get(tx, session_id)
    while (next_id := session.reset_to_id or session.successor_id) and not session.key:
        session = get(tx, next_id)
    return session


def newest(tx: Transaction, wanted: Filter, after: Session | None, limit: int) -> list[Session]:
    """The sessions that were used last, from behind `after`."""
    tests: dict[str, object] = {
        "(archived_at IS NOT NULL) = ?": wanted.is_archived,
        "(is_pinned = 1) = ?": wanted.is_pinned,
        "(active_run_id IS NOT NULL) = ?": wanted.is_busy,
        "agent = ?": wanted.agent,
        "origin = ?": wanted.origin,
        "workspace = ?": wanted.workspace,
        "key = ?": wanted.key,
        "end_user = ?": stored_name(wanted.end_user),
        "uid LIKE ? ESCAPE '!'": (wanted.uid and f"{_escape_like(wanted.uid)}%") or None,
        "child_of_id = (SELECT id FROM sessions WHERE uid = ?)": wanted.child_of_uid,
        "(child_of_id IS NULL) = ?": None
        if wanted.with_children or wanted.child_of_uid or wanted.uid
        else True,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    where = " AND ".join(["(updated_at, id) < (?, ?)", "deleted_at IS NULL", tx.owns("sessions"), *given])
    start = (after.updated_at, after.id) if after else (2**62, 0)
    has_title, patterns = titles.may_match(wanted.title) if wanted.title else ("TRUE", [])
    sql = f"{_SELECT} WHERE {where} AND {has_title} ORDER BY updated_at DESC, id DESC LIMIT ?"
    return [Session(*row) for row in tx.rows(sql, *start, *given.values(), *patterns, limit)]


def ancestors(tx: Transaction, session: Session) -> list[Session]:
    """The session that it was forked from, and so on, deleted ones included."""
    found = []
    while session.parent_id:
        session = get(tx, session.parent_id)
        found.append(session)
    return found


def descendants(tx: Transaction, session_id: int) -> list[Session]:
    """Its forks and theirs, deleted ones included, oldest first."""
    return [Session(*row) for row in tx.rows(_DESCENDANTS, session_id)]


def children(tx: Transaction, session_id: int) -> list[Session]:
    """Its child sessions, deleted ones included, oldest first."""
    return [Session(*row) for row in tx.rows(f"{_SELECT} WHERE child_of_id = ? ORDER BY id", session_id)]


def busy_with_files(tx: Transaction) -> list[Session]:
    """The sessions with a workspace on this node that have a run in progress. A child's work is its parent's."""
    running = "SELECT session_id FROM runs WHERE finished_at IS NULL AND status != 'queued'"
    found = (Session(*row) for row in tx.rows(f"{_SELECT} WHERE id IN ({running}) AND workspace IS NOT NULL"))
    return [session for session in found if session.node == tx.node and not session.child_of_id]


def with_folder_id(tx: Transaction, folder_id: str) -> list[Session]:
    return _surviving_here(tx, "folder_id = ?", folder_id)


def working_under(tx: Transaction, folder: str) -> list[Session]:
    """The sessions whose workspace is a folder, or below it."""
    return _surviving_here(tx, _UNDER, folder, len(folder) + 1, f"{folder}/")


def shares_folder(tx: Transaction, session_id: int, folder: str) -> bool:
    """Whether any other session, of any owner, works in a folder or below it."""
    sql = f"SELECT 1 FROM sessions WHERE {_UNDER} AND id != ? AND deleted_at IS NULL AND child_of_id IS NULL LIMIT 1"
    return tx.row(sql, folder, len(folder) + 1, f"{folder}/", session_id) is not None


def with_worktrees(tx: Transaction) -> list[Session]:
    return _surviving_here(tx, "worktree IS NOT NULL")


def without_folder_id(tx: Transaction) -> list[Session]:
    return _surviving_here(tx, "workspace IS NOT NULL AND folder_id IS NULL")


def is_child(tx: Transaction, session_id: int) -> bool:
    return tx.value("SELECT child_of_id FROM sessions WHERE id = ?", session_id) is not None


def count_forks(tx: Transaction, session_id: int) -> int:
    return int(tx.value("SELECT COUNT(*) FROM sessions WHERE parent_id = ?", session_id))


def idle_at(tx: Transaction, head_id: int) -> Session | None:
    """The oldest chain of responses that ends at `head_id`, with nothing running in it."""
    conditions = "head_id = ? AND active_run_id IS NULL AND successor_id IS NULL AND origin = 'response'"
    conditions += f" AND {tx.owns('sessions')} AND deleted_at IS NULL"
    return tx.find(Session, f"{_SELECT} WHERE {conditions} ORDER BY id LIMIT 1", head_id)


def update(tx: Transaction, session_id: int, **changes: Unpack[Changes]) -> None:
    """Change a session, which counts as a use of it."""
    tx.update("sessions", session_id, **{"updated_at": now()} | titles.with_folded(changes))


def amend(tx: Transaction, session_id: int, **changes: Unpack[Changes]) -> None:
    """Change a session, and leave it at its place in the list of recent ones."""
    tx.update("sessions", session_id, **titles.with_folded(changes))


def columns(tx: Transaction, settings: dict[str, Any]) -> dict[str, Any]:
    """The stored form of settings that go by the names that callers give them."""
    stored: dict[str, Any] = {}
    for name, value in settings.items():
        match name:
            case "instructions":
                stored["instructions_blob_id"] = blobs.put(tx, Blob.of(value.encode())) if value else None
            case "limits":
                stored[name] = Limits.stored(value) if value else None
            case "reset":
                stored |= {name: value and value.stored(), "reset_set_at": now()}
            case "user":
                stored["end_user"] = stored_name(value)
            case "pinned":
                stored["is_pinned"] = int(value)
            case "archived":
                stored["archived_at"] = now() if value else None
            case "granted":
                stored[name] = None
            case _:
                stored[name] = value
    return stored


def instructions_of(tx: Transaction, session: Session) -> str | None:
    blob_id = session.instructions_blob_id
    return blobs.get(tx, blob_id).decode() if blob_id else None


def name_if_untitled(tx: Transaction, session_id: int, title: str | None) -> None:
    if title and tx.row("SELECT 1 FROM sessions WHERE id = ? AND title IS NULL", session_id):
        amend(tx, session_id, title=title)


def advance(tx: Transaction, session_id: int, run_id: int, head_id: int | None, *, release: bool) -> None:
    """Move the head for the run that holds the session. Any other writer's whole transaction is refused."""
    sql = "UPDATE sessions SET head_id = ?, active_run_id = ?, updated_at = ? WHERE id = ? AND active_run_id = ?"
    if not tx.run(sql, head_id, None if release else run_id, now(), session_id, run_id):
        raise Conflict("The run no longer holds its session.", code="session_lost")


def advance_idle(
    tx: Transaction, seen: Session, head_id: int | None, run_id: int | None, **changes: Unpack[Changes]
) -> bool:
    """Set the head and the run that holds it. False if the session has a run, or has moved since it was `seen`."""
    values = {"head_id": head_id, "active_run_id": run_id, "updated_at": now()} | changes
    assignments = ", ".join(f"{column} = ?" for column in values)
    is_as_seen = "id = ? AND active_run_id IS NULL AND COALESCE(head_id, 0) = ?"
    sql = f"UPDATE sessions SET {assignments} WHERE {is_as_seen}"
    return bool(tx.run(sql, *values.values(), seen.id, seen.head_id or 0))


def remove_if_unused(tx: Transaction, session_id: int) -> None:
    """Take back a session that was made for a run, once that run is gone."""
    uses = "SELECT 1 FROM runs WHERE session_id = ? UNION ALL SELECT 1 FROM checkpoints WHERE session_id = ?"
    if not tx.row(f"{uses} AND compaction_id IS NOT NULL LIMIT 1", session_id, session_id):
        for table in ("pins", "events", "checkpoints"):
            tx.run(f"DELETE FROM {table} WHERE session_id = ?", session_id)
        tx.run("DELETE FROM sessions WHERE id = ?", session_id)


def _escape_like(text: str) -> str:
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def _surviving_here(tx: Transaction, condition: str, *values: object) -> list[Session]:
    """The caller's sessions whose files are on this node."""
    sql = f"{_SELECT} WHERE {condition} AND deleted_at IS NULL AND {tx.owns('sessions')} ORDER BY id"
    found = (Session(*row) for row in tx.rows(sql, *values))
    return [session for session in found if session.node == tx.node]
