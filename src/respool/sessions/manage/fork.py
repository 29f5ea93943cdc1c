"""Forking: a new session that shares another's history up to a checkpoint, and copies none of it."""

from dataclasses import dataclass, replace
from pathlib import Path

from respool.errors import Conflict
from respool.history.checkpoints import Checkpoint
from respool.history.sessions import BUILTIN, Session
from respool.models.router import Router
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import reachable_checkpoint, require_here, session_named
from respool.sessions.core.workspaces import FIRST_ROOT, Workspaces
from respool.sessions.manage.sessions import Changes, SessionView, already_made, checked, view_of
from respool.sessions.runs.external_agents import ExternalAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, idempotency, runs, sessions, spans
from respool.tasks import uninterrupted


@dataclass(frozen=True, slots=True)
class ForkRequest:
    """Where and how to fork. By default, where the session is or, if it is busy, where it was last at rest."""

    checkpoint_id: int | None = None
    agent: str | None = None
    model: str | None = None
    workspace: str | None = None
    title: str | None = None
    key: idempotency.Key | None = None


@dataclass(frozen=True, slots=True)
class Forker:
    """Makes a fork, with its files and a copy of its external agent's conversation."""

    locks: SessionLocks
    router: Router
    workspaces: Workspaces
    agents: ExternalAgents

    async def fork(self, db: Database, session_uid: str, request: ForkRequest) -> SessionView:
        async def lock_and_fork(session_id: int) -> SessionView:
            async with self.locks.on(session_id):
                if earlier := await db.read(lambda tx: already_made(tx, request.key)):
                    return earlier
                source, point = await db.read(lambda tx: _source(tx, session_uid, request))
                return await self._fork(db, source, point, request)

        session = await db.read(lambda tx: session_named(tx, session_uid))
        return await uninterrupted(lock_and_fork(session.id))

    async def _fork(
        self, db: Database, source: Session, point: Checkpoint | None, request: ForkRequest
    ) -> SessionView:
        require_here(source, db.node)
        agent = request.agent or source.agent
        model = request.model or (source.model if agent == source.agent else None)
        changes = await checked(db.caller, self.router, self.workspaces, {"agent": agent, "model": model})
        needs_folder = agent != BUILTIN and source.workspace is None
        changes |= await self._files(
            db, source, point, request.workspace or (FIRST_ROOT if needs_folder else None)
        )
        owner = await db.read(lambda tx: sessions.get(tx, point.session_id if point else source.id))
        shared = (point or source).position if owner.agent == agent else None
        changes["position"] = await self.agents.copy(db, replace(source, **changes), shared)

        def write(tx: Transaction) -> SessionView:
            session_named(tx, source.uid)  # it may have been deleted meanwhile
            head_id = point.entry_id if point else source.head_id
            made = sessions.branch(
                tx, source, head_id, "native", title=request.title or source.title, **changes
            )
            idempotency.claim(tx, request.key, made.uid)
            return view_of(tx, made)

        return await db.write(write)

    async def _files(
        self, db: Database, source: Session, point: Checkpoint | None, workspace: str | None
    ) -> Changes:
        """In the same folder, the files stay as they are. A new folder gets those of the checkpoint."""
        workspaces = self.workspaces
        if workspace is not None:
            workspace = await workspaces.allowed(db.caller, workspace, must_exist=source.workspace is None)
        if workspace is None or workspace == source.workspace:
            return {"snapshot_id": await workspaces.snapshot_id(db, source)}
        if source.workspace:
            snapshot_id = point.snapshot_id if point else await workspaces.snapshot_id(db, source)
            if snapshot_id is None:
                raise Conflict("This checkpoint holds no files.", param="checkpoint_id", code="snapshot_gone")
            await workspaces.snapshots.export(snapshot_id, Path(workspace))
        written = await db.read(lambda tx: spans.written(tx, source.id))
        snapshot = await workspaces.snapshots.take(Path(workspace), written)
        return {"workspace": workspace, "span_id": (point or source).span_id, "snapshot_id": snapshot.id}


def _source(tx: Transaction, session_uid: str, request: ForkRequest) -> tuple[Session, Checkpoint | None]:
    session = session_named(tx, session_uid)
    if request.checkpoint_id is not None:
        return session, reachable_checkpoint(tx, session, request.checkpoint_id)
    if session.active_run_id is None:
        return session, None
    if at_rest := checkpoints.last_at(tx, session.id, runs.get(tx, session.active_run_id).start_id):
        return session, at_rest
    raise Conflict("The session has a run in progress. Name a checkpoint to fork from.", code="session_busy")
