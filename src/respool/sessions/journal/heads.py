"""Moves the head of a session that no run holds. Each move checks, in its transaction, that nobody was quicker."""

from collections.abc import Sequence
from typing import Unpack

from respool.errors import Conflict
from respool.history.checkpoints import AFTER_A_REWIND
from respool.history.entries import Body, Compaction, Edit, Entry
from respool.history.ids import now
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, continuations, entries, events, sessions
from respool.store.tables.sessions import Changes


class HeadMoved(Conflict):
    """A session has moved, or has got a run, since it was read."""

    def __init__(self, while_being: str = "changed") -> None:
        message = f"The session moved on while it was being {while_being}. Try again."
        super().__init__(message, code="session_busy")


def require_unmoved(tx: Transaction, seen: Session, while_being: str = "changed") -> Session:
    """The session as it is now. This is the check of `move`, for work that comes before one."""
    session = sessions.get(tx, seen.id)
    if session.active_run_id or session.head_id != seen.head_id:
        raise HeadMoved(while_being)
    return session


def move(tx: Transaction, seen: Session, head_id: int | None, **changes: Unpack[Changes]) -> None:
    if not sessions.advance_idle(tx, seen, head_id, None, **changes):
        raise HeadMoved


def give_to_run(tx: Transaction, seen: Session, run_id: int, **changes: Unpack[Changes]) -> None:
    """From now until the run ends, only its journal can move the head."""
    if not sessions.advance_idle(tx, seen, seen.head_id, run_id, **changes):
        raise HeadMoved


def follow(tx: Transaction, session_id: int, head_id: int | None, *, release: bool = False) -> None:
    """Move the head to where a recorded agent stands. If it is in a turn, `release` ends that turn's hold."""
    session = sessions.get(tx, session_id)
    if session.active_run_id:
        sessions.advance(tx, session_id, session.active_run_id, head_id, release=release)
    else:
        move(tx, session, head_id)


def jump(tx: Transaction, session_id: int, head_id: int | None, **changes: Unpack[Changes]) -> None:
    """Follow an agent or a client that holds its own history to another branch. The files stay where they are."""
    left_id = checkpoints.mark(tx, session_id, "rewind", sessions.get(tx, session_id).head_id)
    follow(tx, session_id, head_id)
    sessions.update(tx, session_id, **changes)
    mark_if_apart(tx, sessions.get(tx, session_id))
    target = checkpoints.last_at(tx, session_id, head_id)
    target_id = target.id if target else checkpoints.mark(tx, session_id, "rewind", head_id)
    told = {"checkpoint_id": target_id, "undo_checkpoint_id": left_id, "scope": "conversation"}
    events.add(tx, session_id, "session.rewound", created_at=now() // 1000, by_agent=True, **told)


def mark_if_apart(tx: Transaction, session: Session) -> None:
    """The last checkpoint at the head is where taking back the next turn leads, so it must have today's files."""
    standing = checkpoints.last_at(tx, session.id, session.head_id)
    if session.workspace and (standing is None or standing.span_id != session.span_id):
        checkpoints.label(tx, checkpoints.mark(tx, session.id, "rewind", session.head_id), AFTER_A_REWIND)


def append(tx: Transaction, seen: Session, bodies: Sequence[Body], run_id: int | None = None) -> list[Entry]:
    """Add entries at the head, with a checkpoint behind them."""
    added = entries.append(tx, seen.head_id, run_id, bodies)
    if added:
        events.announce(tx, seen.id, added)
        move(tx, seen, added[-1].id)
        checkpoints.mark(tx, seen.id, "turn", added[-1].id)
    return added


def write_edit(tx: Transaction, session_id: int, tip_id: int | None, run_id: int | None, edit: Edit) -> Entry:
    """Write a compaction or a mask, and all that must change with it but the head."""
    [entry] = entries.append(tx, tip_id, run_id, [edit])
    events.announce(tx, session_id, [entry])
    if run_id is not None or _holds_the_chain(tx, session_id, tip_id):
        continuations.record(tx, tip_id, entry.id)
    if isinstance(edit, Compaction):
        checkpoints.note_compaction(tx, checkpoints.mark(tx, session_id, "compaction", tip_id), entry.id)
    return entry


def _holds_the_chain(tx: Transaction, session_id: int, tip_id: int | None) -> bool:
    """A fork that is compacted by hand must not change how its parent's responses are continued."""
    holder = sessions.idle_at(tx, tip_id) if tip_id else None
    return holder is not None and holder.id == session_id
