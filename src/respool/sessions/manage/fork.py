"""Forking: a new session that shares another's history up to a checkpoint, and copies none of it."""

from dataclasses import dataclass, replace
from pathlib import Path

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint
from respool.history.sessions import BUILTIN, Session
from respool.sessions.core import access
from respool.sessions.core.lookups import session_named
from respool.sessions.core.workspaces import FIRST_ROOT, allowed_workspace
from respool.sessions.manage import sessions as manage
from respool.sessions.manage.sessions import Changes, SessionView
from respool.sessions.node.node import Runtime
from respool.sessions.rewind.checkpoints import reachable_checkpoint
from respool.sessions.runs.external_agents import copy_of
from respool.sessions.runs.file_changes import current_snapshot_id
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, idempotency, runs, sessions, spans
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class ForkRequest:
    """Without a checkpoint, the fork starts where the session is or, if it is busy, where it was last at rest."""

    checkpoint_id: int | None = None
    agent: str | None = None
    model: str | None = None
    workspace: str | None = None
    title: str | None = None
    key: idempotency.Key | None = None


async def fork(runtime: Runtime, session_uid: str, ask: ForkRequest) -> SessionView:
    async def hold_and_fork(session_id: int) -> SessionView:
        async with runtime.holds.on(session_id):
            if earlier := await runtime.db.read(lambda tx: manage.already_made(tx, ask.key)):
                return earlier
            return await _fork(runtime, *await runtime.db.read(lambda tx: _source(tx, session_uid, ask)), ask)

    session = await runtime.db.read(lambda tx: session_named(tx, session_uid))
    return await uninterrupted(hold_and_fork(session.id))


def _source(tx: Transaction, session_uid: str, ask: ForkRequest) -> tuple[Session, Checkpoint | None]:
    session = session_named(tx, session_uid)
    if ask.checkpoint_id is not None:
        return session, reachable_checkpoint(tx, session, ask.checkpoint_id)
    if session.active_run_id is None:
        return session, None
    if at_rest := checkpoints.last_at(tx, session.id, runs.get(tx, session.active_run_id).start_id):
        return session, at_rest
    raise Conflict("The session has a run in progress. Name a checkpoint to fork from.", code="session_busy")


async def _fork(runtime: Runtime, source: Session, point: Checkpoint | None, ask: ForkRequest) -> SessionView:
    access.require_here(source, runtime.db.node)
    agent = ask.agent or source.agent
    model = ask.model or (source.model if agent == source.agent else None)
    changes = await manage.checked(runtime, {"agent": agent, "model": model})
    needs_folder = agent != BUILTIN and source.workspace is None
    changes |= await _files(runtime, source, point, ask.workspace or (FIRST_ROOT if needs_folder else None))
    owner = await runtime.db.read(lambda tx: sessions.get(tx, point.session_id if point else source.id))
    shared = (point or source).position if owner.agent == agent else None
    position = await copy_of(runtime, replace(source, **changes), shared)

    def write(tx: Transaction) -> SessionView:
        session_named(tx, source.uid)  # it may have been deleted meanwhile
        head_id = point.entry_id if point else source.head_id
        made = sessions.branch(
            tx, source, head_id, "native", title=ask.title or source.title, position=position, **changes
        )
        idempotency.claim(tx, ask.key, made.uid)
        return manage.view_of(tx, made)

    return await runtime.db.write(write)


async def _files(
    runtime: Runtime, source: Session, point: Checkpoint | None, workspace: str | None
) -> Changes:
    """In the same folder, the files stay as they are. A new folder gets those of the checkpoint."""
    if workspace is not None:
        workspace = await allowed_workspace(runtime, workspace, must_exist=source.workspace is None)
    if workspace in (None, source.workspace):
        return {"snapshot_id": await current_snapshot_id(runtime, source)}
    assert workspace
    if source.workspace:
        snapshot_id = point.snapshot_id if point else await current_snapshot_id(runtime, source)
        if snapshot_id is None:
            raise Conflict("This checkpoint holds no files.", param="checkpoint_id", code="snapshot_gone")
        await runtime.snapshots.export(snapshot_id, Path(workspace))
    written = await runtime.db.read(lambda tx: spans.written(tx, source.id))
    snapshot = await runtime.snapshots.take(Path(workspace), written)
    return {"workspace": workspace, "span_id": (point or source).span_id, "snapshot_id": snapshot.id}
