"""Finds what a caller named, or says that it does not exist or is in the wrong state."""

from respool.errors import Conflict, InvalidRequest, NotFound
from respool.history.checkpoints import Checkpoint
from respool.history.entries import Entry
from respool.history.ids import parse_entry_ref
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.core.locks import folders_overlap
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, holders, runs, sessions
from respool.store.tables.entries import Ancestry
from respool.store.tables.holders import Holders


def session_named(tx: Transaction, uid: str, param: str = "session_id") -> Session:
    if session := sessions.find(tx, uid):
        return session
    raise NotFound("There is no session with this id.", param=param, code="session_not_found")


def entry_named(tx: Transaction, ref: str, param: str = "entry_id") -> Entry:
    entry = entries.find(tx, parse_entry_ref(ref))
    if entry and Holders(tx).of(entry):
        return entry
    raise NotFound("There is no entry with this id.", param=param, code="entry_not_found")


def run_named(tx: Transaction, uid: str, param: str = "run_id") -> Run:
    if run := runs.find(tx, uid):
        return run
    raise NotFound("There is no run with this id.", param=param, code="run_not_found")


def checkpoint_named(tx: Transaction, checkpoint_id: int, param: str = "checkpoint_id") -> Checkpoint:
    checkpoint = checkpoints.find(tx, checkpoint_id)
    if checkpoint is None:
        raise _no_checkpoint(param)
    holder_of(tx, checkpoint, param)
    return checkpoint


def holder_of(tx: Transaction, checkpoint: Checkpoint, param: str = "checkpoint_id") -> Session:
    """The session that made a checkpoint or, once that is deleted, the oldest fork that inherited it."""
    maker = sessions.get(tx, checkpoint.session_id)
    heirs = holders.heirs(tx, maker.id) if maker.deleted_at else []
    forks = (
        each.session
        for each in heirs
        if checkpoint.id < each.first_checkpoint_id and each.path.holds(tx, checkpoint.entry_id)
    )
    for session in (maker, *forks):
        if sessions.find(tx, session.uid):
            return session
    raise _no_checkpoint(param)


def reachable_checkpoint(tx: Transaction, session: Session, checkpoint_id: int) -> Checkpoint:
    """One of the session's own checkpoints, or one of the history that it was forked with."""
    checkpoint = checkpoint_named(tx, checkpoint_id)
    if checkpoint.session_id != session.id:
        is_related = checkpoint.session_id in [each.id for each in sessions.ancestors(tx, session)]
        if not (is_related and inherited_path(tx, session).holds(tx, checkpoint.entry_id)):
            message = "This checkpoint belongs to another session's history."
            raise InvalidRequest(message, param="checkpoint_id", code="checkpoint_unrelated")
    return checkpoint


def inherited_path(tx: Transaction, session: Session) -> Ancestry:
    """The history that a session was forked with."""
    return entries.ancestry(tx, checkpoints.first(tx, session.id).entry_id)


def require_unfinished(run: Run) -> Run:
    if run.status.is_final:
        raise Conflict(f"The run has already finished: it is {run.status}.", code="run_finished")
    return run


def require_idle(session: Session) -> None:
    if session.active_run_id:
        raise Conflict("The session has a run in progress. Wait for it, or stop it.", code="session_busy")


def require_here(session: Session, node: str | None) -> None:
    """Refuse a session whose files are on another node."""
    if session.node != node and session.workspace:
        message = f"This session's files are on the node {session.node}. Send this request there."
        error = Conflict(message, code="wrong_node")
        error.details["node"] = session.node
        raise error


def require_folder_idle(tx: Transaction, session_id: int, folder: str | None) -> None:
    for other in sessions.busy_with_files(tx):
        if other.id != session_id and folders_overlap(folder, other.workspace):
            message = (
                "Another session is running in this folder. Wait for it, or rewind only the conversation."
            )
            raise Conflict(message, code="workspace_busy")


def _no_checkpoint(param: str) -> NotFound:
    return NotFound("There is no checkpoint with this id.", param=param, code="checkpoint_not_found")
