"""Making checkpoints by hand, listing them, and the branches that they form."""

from dataclasses import dataclass

from respool.history.checkpoints import Checkpoint
from respool.history.entries import Compaction
from respool.history.sessions import Session, title_from
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import (
    checkpoint_named,
    holder_of,
    inherited_path,
    require_idle,
    session_named,
)
from respool.sessions.core.workspaces import Workspaces
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, entries, idempotency, runs, sessions, snapshots
from respool.store.tables.entries import Ancestry
from respool.workspace.blocking_store import describe
from respool.workspace.changes import Snapshot


@dataclass(frozen=True, slots=True)
class CheckpointView:
    """A checkpoint with the run that led to it. `snapshot` is None if there is none, or no longer."""

    checkpoint: Checkpoint
    session_uid: str
    is_on_path: bool
    run_uid: str | None
    prompt: str | None
    snapshot: Snapshot | None
    compaction: Compaction | None


@dataclass(frozen=True, slots=True)
class BranchView:
    """A line of history, by its last checkpoint. `parts_at` is the last entry that it shares with the head."""

    tip: CheckpointView
    parts_at: int | None


async def make_checkpoint(
    db: Database,
    locks: SessionLocks,
    workspaces: Workspaces,
    session_uid: str,
    label: str | None,
    key: idempotency.Key | None,
) -> CheckpointView:
    def write(tx: Transaction) -> CheckpointView:
        session = session_named(tx, session_uid)
        if not (made := idempotency.lookup(tx, key)):
            require_idle(session)
            sessions.amend(tx, session.id, snapshot_id=snapshot_id)
            made = str(checkpoints.mark(tx, session.id, "manual", session.head_id))
            if label:
                checkpoints.label(tx, int(made), label)
            idempotency.claim(tx, key, made)
        return _view(tx, checkpoint_named(tx, int(made)), entries.ancestry(tx, session.head_id))

    seen = await db.read(lambda tx: session_named(tx, session_uid))
    async with locks.on(seen.id, seen.workspace):
        snapshot_id = await workspaces.snapshot_id(db, seen)
        return await db.write(write)


async def get_checkpoint(db: Database, checkpoint_id: int) -> CheckpointView:
    def read(tx: Transaction) -> CheckpointView:
        checkpoint = checkpoint_named(tx, checkpoint_id)
        return _view(tx, checkpoint, entries.ancestry(tx, holder_of(tx, checkpoint).head_id))

    return await db.read(read)


async def list_checkpoints(
    db: Database, session_uid: str, before_id: int | None, limit: int, *, inherited: bool
) -> list[CheckpointView]:
    """The last `limit` before `before_id`, oldest first."""

    def read(tx: Transaction) -> list[CheckpointView]:
        session = session_named(tx, session_uid)
        page = checkpoints.newest(tx, session.id, before_id, limit)[::-1]
        if inherited and len(page) < limit:
            page[:0] = [
                each for each in of_ancestors(tx, session) if before_id is None or each.id < before_id
            ]
        path = entries.ancestry(tx, session.head_id)
        return [_view(tx, each, path) for each in page[-limit:]]

    return await db.read(read)


async def list_branches(db: Database, session_uid: str) -> list[BranchView]:
    """Each checkpoint that no other goes on from, oldest first."""

    def read(tx: Transaction) -> list[BranchView]:
        session = session_named(tx, session_uid)
        path = entries.ancestry(tx, session.head_id)
        covered = Ancestry({})
        branches: list[BranchView] = []
        for each in sorted(
            checkpoints.of(tx, session.id), key=lambda each: (each.entry_id or 0, each.id), reverse=True
        ):
            if not branches or not covered.holds(tx, each.entry_id):
                reach = entries.ancestry(tx, each.entry_id).reach
                shared = (min(last, path.reach[line]) for line, last in reach.items() if line in path.reach)
                branches.append(BranchView(_view(tx, each, path), max(shared, default=None)))
                covered.reach.update(
                    {line: max(last, covered.reach.get(line, 0)) for line, last in reach.items()}
                )
        return branches[::-1]

    return await db.read(read)


def of_ancestors(tx: Transaction, session: Session) -> list[Checkpoint]:
    """The checkpoints of the history that a session was forked with, oldest first."""
    shared, first_id = inherited_path(tx, session), checkpoints.first(tx, session.id).id
    older = (checkpoints.of(tx, each.id) for each in sessions.ancestors(tx, session))
    found = (
        each for some in older for each in some if each.id < first_id and shared.holds(tx, each.entry_id)
    )
    return sorted(found, key=lambda each: each.id)


def _view(tx: Transaction, checkpoint: Checkpoint, path: Ancestry) -> CheckpointView:
    run_id = checkpoints.run_at(tx, checkpoint.entry_id)
    run = runs.by_id(tx, [run_id]).get(run_id or 0)
    opening = entries.get_all(tx, checkpoints.opening_of(tx, run)) if run else []
    row = snapshots.get(tx, checkpoint.snapshot_id) if checkpoint.snapshot_id else None
    edit = entries.find(tx, checkpoint.compaction_id)
    return CheckpointView(
        checkpoint,
        session_uid=holder_of(tx, checkpoint).uid,
        is_on_path=path.holds(tx, checkpoint.entry_id),
        run_uid=run.uid if run else None,
        prompt=title_from(entry.body for entry in opening if entry.body.kind == "user"),
        snapshot=describe(checkpoint.snapshot_id or 0, row) if row else None,
        compaction=edit.body if edit and isinstance(edit.body, Compaction) else None,
    )
