"""Searching the history of every session, or of one."""

import asyncio
import logging
import time
from dataclasses import dataclass

from respool.errors import InvalidRequest, NotFound
from respool.history.ids import parse_entry_ref
from respool.history.query import Query, Span
from respool.history.searchable import searchable_text
from respool.history.sessions import Session
from respool.sessions.core.lookups import session_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.search.candidates import candidates
from respool.store.search.indexing import catch_up, fold_titles, run_search
from respool.store.tables import holders, sessions, tombstones

INDEX_EVERY_SECONDS = 5
# A phrase of common words can have any number of candidates that do not match.
PAGE_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Match:
    session: Session
    entry_id: int
    kind: str
    created_at: int
    snippet: str
    marks: list[Span]


@dataclass(frozen=True, slots=True)
class Matches:
    hits: list[Match]
    next_before: int | None = None


async def search(db: Database, text: str, session_uid: str | None, before: str | None, limit: int) -> Matches:
    query = await asyncio.to_thread(Query, text)
    before_id = None if before is None else parse_entry_ref(before)
    if before is not None and not before_id:
        raise InvalidRequest(
            "`before` must be an entry id, such as e12.", param="before", code="invalid_value"
        )
    return await run_search(db, lambda tx: _page(tx, query, _scope(tx, session_uid), before_id, limit))


async def keep_indexed(db: Database) -> None:
    """Runs until it is cancelled, so that a search has little to catch up on."""
    was_current = True
    while True:
        is_current = await catch_up(db) and await fold_titles(db)
        if was_current and not is_current:
            log.warning("The search index cannot be written. Searches are slower until it can.")
        was_current = is_current
        await asyncio.sleep(INDEX_EVERY_SECONDS)


def _scope(tx: Transaction, session_uid: str | None) -> int | None:
    if session_uid is None:
        return None
    session = session_named(tx, session_uid, "session")
    if not holders.survives(tx, session.id):
        raise NotFound("This session was deleted.", param="session", code="session_not_found")
    return session.id


def _page(tx: Transaction, query: Query, session_id: int | None, before: int | None, limit: int) -> Matches:
    within = None if session_id is None else holders.held_by(tx, session_id)
    holder = holders.Holders(tx)
    survivors = tombstones.Survivors(tx)
    deadline = time.monotonic() + PAGE_SECONDS
    hits: list[Match] = []
    for entry in candidates(tx, query, within, before):
        snippet = query.snippet(searchable_text(entry.body))
        holder_id = (session_id or holder.of(entry)) if snippet else None
        if holder_id and (left := survivors.of(entry, holder_id)) is not entry:
            snippet = query.snippet(searchable_text(left.body)) if left else None
        if snippet and holder_id:
            if len(hits) == limit:
                return Matches(hits, hits[-1].entry_id)
            session, marks = sessions.get(tx, holder_id), query.marks(snippet)
            hits.append(Match(session, entry.id, entry.body.kind, entry.created_at, snippet, marks))
        if time.monotonic() > deadline:
            return Matches(hits, entry.id)
    return Matches(hits)
