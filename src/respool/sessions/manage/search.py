"""Searching the history of every session, of one, or of one end user's."""

import asyncio
import logging
import time
from dataclasses import dataclass

from respool.errors import InvalidRequest, NotFound
from respool.history.ids import parse_entry_ref
from respool.history.query import Query, Span
from respool.history.searchable import searchable_text
from respool.history.sessions import Session
from respool.history.users import stored_name
from respool.sessions.core.lookups import session_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.search.candidates import PAGE_SECONDS, candidates
from respool.store.search.indexing import fold_titles, follow, run_search
from respool.store.tables import holders, sessions, tombstones
from respool.store.tables.entries import Ancestry

INDEX_EVERY_SECONDS = 5
# The index is asked once for each of an end user's sessions. Beyond this many, it is asked for everyone's.
MAX_SESSIONS_APART = 500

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


async def search(
    db: Database, text: str, session_uid: str | None, end_user: str | None, before: str | None, limit: int
) -> Matches:
    query = await asyncio.to_thread(Query, text)
    before_id = None if before is None else parse_entry_ref(before)
    if before is not None and not before_id:
        raise InvalidRequest(
            "`before` must be an entry id, such as e12.", param="before", code="invalid_value"
        )
    user = stored_name(end_user)
    return await run_search(db, lambda tx: _page(tx, query, _scope(tx, session_uid), user, before_id, limit))


async def keep_indexed(db: Database) -> None:
    """Runs until it is cancelled, so that a search has little to catch up on."""
    was_current = True
    while True:
        while db.index_pause.is_on:  # noqa: ASYNC110
            await asyncio.sleep(INDEX_EVERY_SECONDS)
        is_current = await follow(db) and await fold_titles(db)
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


def _held_for(tx: Transaction, end_user: str) -> Ancestry | None:
    """All that an end user's sessions hold. None if they have too many."""
    theirs = sessions.newest(
        tx,
        sessions.Filter(is_archived=None, end_user=end_user, with_children=True),
        None,
        MAX_SESSIONS_APART + 1,
    )
    if len(theirs) > MAX_SESSIONS_APART:
        return None
    reach: dict[int, int] = {}
    for session in theirs:
        for line_id, last_id in holders.held_by(tx, session.id).reach.items():
            reach[line_id] = max(last_id, reach.get(line_id, 0))
    return Ancestry(reach)


def _page(
    tx: Transaction,
    query: Query,
    session_id: int | None,
    end_user: str | None,
    before: int | None,
    limit: int,
) -> Matches:
    if session_id is None:
        within = _held_for(tx, end_user) if end_user else None
    elif end_user in (None, sessions.get(tx, session_id).end_user):
        within = holders.held_by(tx, session_id)
    else:
        return Matches([])
    holder = holders.Holders(tx, end_user)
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
