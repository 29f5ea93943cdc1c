"""How a session stands to its folder, to the session that it would be merged into, and to its forks in worktrees."""

import asyncio
import os
from dataclasses import dataclass, replace

from respool.history.sessions import Session
from respool.sessions.core.lineage import lineage_of
from respool.sessions.core.lookups import session_named
from respool.sessions.rewind.places import Apart, apart
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, sessions, spans


@dataclass(frozen=True, slots=True)
class WorktreeFork:
    """A fork in a worktree of its own. `was_merged` if a whole merge of it stands in its parent's files."""

    uid: str
    start_id: int
    was_merged: bool


@dataclass(frozen=True, slots=True)
class Family:
    """A session's forks in worktrees, oldest first, and the session that a merge of it would go into."""

    forks: list[WorktreeFork]
    merges_into: Session | None
    apart: Apart | None
    is_folder_gone: bool = False


async def family_of(db: Database, session_uid: str) -> Family:
    def read(tx: Transaction) -> tuple[Session, Family]:
        session = session_named(tx, session_uid)
        return session, Family(_worktree_forks(tx, session), _merge_target(tx, session), apart(tx, session))

    session, family = await db.read(read)
    if session.workspace is None or session.node != db.node:
        return family
    return replace(family, is_folder_gone=not await asyncio.to_thread(os.path.isdir, session.workspace))


def _worktree_forks(tx: Transaction, parent: Session) -> list[WorktreeFork]:
    children = (each for each in sessions.descendants(tx, parent.id) if each.parent_id == parent.id)
    return [
        WorktreeFork(
            fork.uid,
            checkpoints.first(tx, fork.id).id,
            spans.last_merged(tx, fork.id, parent.span_id) is not None,
        )
        for fork in children
        if fork.worktree and fork.workspace != parent.workspace and not fork.deleted_at
    ]


def _merge_target(tx: Transaction, session: Session) -> Session | None:
    if not (session.workspace and session.parent_id):
        return None
    parent = lineage_of(tx, session).parent
    return parent if parent and parent.workspace and not parent.deleted_at else None
