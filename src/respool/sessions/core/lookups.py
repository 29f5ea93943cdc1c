"""Finds what a caller named, or says that it does not exist."""

from respool.errors import Conflict, NotFound
from respool.history.entries import Entry
from respool.history.ids import parse_entry_ref
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, runs, sessions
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


def require_unfinished(run: Run) -> Run:
    if run.status.is_final:
        raise Conflict(f"The run has already finished: it is {run.status}.", code="run_finished")
    return run


def require_idle(session: Session) -> None:
    if session.active_run_id:
        raise Conflict("The session has a run in progress. Wait for it, or stop it.", code="session_busy")
