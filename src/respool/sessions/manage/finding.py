"""Finding and listing sessions."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from respool.history.budgets import NO_USER, Standing
from respool.history.keys import Caller
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.core import access, reset_times, session_budgets
from respool.sessions.core.lookups import session_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import budgets, runs, sessions
from respool.workspace.identity import folder_id

_CANDIDATES_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class SessionView:
    """A session with its runs that have not finished. `relatives` has the uids of the sessions that it names."""

    session: Session
    owner: Caller
    instructions: str | None
    active: Run | None
    queued: list[Run]
    relatives: dict[int, str]
    child_of_run_uid: str | None
    reset_due_at: int | None
    budget: Standing | None


async def get_session(db: Database, uid: str) -> SessionView:
    return await db.read(lambda tx: view_of(tx, session_named(tx, uid)))


async def list_sessions(
    db: Database, wanted: sessions.Filter, after_uid: str | None, limit: int
) -> list[SessionView]:
    def read(tx: Transaction) -> list[SessionView]:
        after = session_named(tx, after_uid, "after") if after_uid else None
        found = islice(_matching(tx, wanted, after, limit), limit)
        return [view_of(tx, each, with_instructions=False) for each in found]

    return await (db.read_slowly(read) if wanted.title else db.read(read))


async def former_paths(db: Database, path: str) -> set[str]:
    """The other paths at which sessions worked in the folder that is now at `path`."""
    new_id = await asyncio.to_thread(folder_id, Path(path))
    known = await db.read(lambda tx: sessions.with_folder_id(tx, new_id)) if new_id else []
    olds = {each.workspace for each in known if each.workspace and each.workspace != path}
    # A folder that is still there too has only been mounted a second time.
    return {each for each in olds if await asyncio.to_thread(folder_id, Path(each)) != new_id}


def view_of(tx: Transaction, session: Session, *, with_instructions: bool = True) -> SessionView:
    named = (session.parent_id, session.successor_id, session.reset_to_id, session.child_of_id)
    related = [sessions.get(tx, each) for each in named if each]
    budget = session_budgets.budget_of(tx, session)
    return SessionView(
        session,
        access.owner_of(tx, session),
        instructions=sessions.instructions_of(tx, session) if with_instructions else None,
        active=runs.get(tx, session.active_run_id) if session.active_run_id else None,
        queued=runs.queued(tx, session.id),
        relatives={each.id: each.uid for each in related if not each.deleted_at},
        child_of_run_uid=runs.get(tx, session.child_of_run_id).uid if session.child_of_run_id else None,
        reset_due_at=reset_times.due_at(tx, session),
        budget=budgets.standing(tx, budget, NO_USER) if budget else None,
    )


def _matching(
    tx: Transaction, wanted: sessions.Filter, after: Session | None, limit: int
) -> Iterator[Session]:
    size = max(limit, _CANDIDATES_AT_ONCE) if wanted.title else limit
    while True:
        page = sessions.newest(tx, wanted, after, size)
        yield from (each for each in page if not wanted.title or wanted.title.matches(each.title or ""))
        if len(page) < size:
            return
        after = page[-1]
