"""Finds what a caller named, or says that it does not exist."""

from respool.errors import NotFound
from respool.history.entries import Entry
from respool.history.ids import parse_entry_ref
from respool.history.sessions import Session
from respool.store import entries, sessions
from respool.store.transaction import Transaction


def session_named(tx: Transaction, uid: str, param: str = "session_id") -> Session:
    if session := sessions.find(tx, uid):
        return session
    raise NotFound("There is no session with this id.", param=param, code="session_not_found")


def entry_named(tx: Transaction, ref: str, param: str = "entry_id") -> Entry:
    if entry := entries.find(tx, parse_entry_ref(ref)):
        return entry
    raise NotFound("There is no entry with this id.", param=param, code="entry_not_found")
