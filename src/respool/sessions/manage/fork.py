"""Forking: a new session that shares another's history up to a checkpoint, and copies none of it."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from respool.config.modes import SandboxMode
from respool.errors import Conflict, InvalidRequest
from respool.history.checkpoints import Checkpoint
from respool.history.ids import new_uid
from respool.history.sessions import BUILTIN, Session, Worktree
from respool.models.router import Router
from respool.sessions.core import access
from respool.sessions.core.locks import SessionLocks
from respool.sessions.core.lookups import reachable_checkpoint, require_here, session_named
from respool.sessions.core.workspaces import FIRST_ROOT, Workspaces
from respool.sessions.manage.finding import SessionView, view_of
from respool.sessions.manage.sessions import (
    Changes,
    already_made,
    checked,
    require_floor,
)
from respool.sessions.runs.external_agents import ExternalAgents
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, idempotency, runs, sessions, spans
from respool.tasks import uninterrupted
from respool.workspace import git, nested_clones, worktrees


@dataclass(frozen=True, slots=True)
class ForkRequest:
    """Where and how to fork. By default, where the session is or, if it is busy, where it was last at rest."""

    checkpoint_id: int | None = None
    agent: str | None = None
    model: str | None = None
    workspace: str | None = None
    title: str | None = None
    key: idempotency.Key | None = None
    worktree: bool = False
    sandbox: SandboxMode | None = None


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
        changes["agent_mode"] = source.agent_mode if agent == source.agent else None
        changes["sandbox"] = request.sandbox or source.sandbox
        if not request.worktree:
            needs_folder = agent != BUILTIN and source.workspace is None
            workspace = request.workspace or (FIRST_ROOT if needs_folder else None)
            changes |= await self._files(db, source, point, workspace, changes["sandbox"])
            return await self._store(db, source, point, request, changes)
        worktree, folder, snapshot_id = await self._new_worktree(db, source, point, request)
        try:
            async with self.workspaces.sandboxes.confining_git(db, source):
                with git.also_writing(Path(worktree.path)):
                    await self._fill(source, worktree, folder, snapshot_id)
                    changes |= await self._moved_to(db, source, point, folder)
            changes["worktree"] = worktree.stored()
            return await self._store(db, source, point, request, changes)
        except BaseException:
            await asyncio.to_thread(worktrees.remove, worktree)
            raise

    async def _store(
        self, db: Database, source: Session, point: Checkpoint | None, request: ForkRequest, changes: Changes
    ) -> SessionView:
        agent = changes["agent"]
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

        view = await db.write(write)
        self.agents.environments.inherit(source.uid, view.session.uid)
        return view

    async def _files(
        self,
        db: Database,
        source: Session,
        point: Checkpoint | None,
        workspace: str | None,
        mode: SandboxMode | None,
    ) -> Changes:
        """In the same folder, the files stay as they are. A new folder gets those of the checkpoint."""
        workspaces = self.workspaces
        if workspace is not None:
            workspace = await workspaces.allowed(db.caller, workspace, must_exist=source.workspace is None)
        if workspace is None or workspace == source.workspace:
            # What the source's later runs wrote stays, and is not the fork's to take back.
            return {
                "span_id": (point or source).span_id,
                "snapshot_id": await workspaces.snapshot_id(db, source),
            }
        if source.workspace:
            await workspaces.snapshots.export(await self._snapshot_id(db, source, point), Path(workspace))
        async with workspaces.sandboxes.confining_git_to(db, Path(workspace), mode):
            return await self._moved_to(db, source, point, Path(workspace))

    async def _new_worktree(
        self, db: Database, source: Session, point: Checkpoint | None, request: ForkRequest
    ) -> tuple[Worktree, Path, int]:
        """A worktree at the checkpoint's commit, the workspace in it, and the snapshot that it is to be filled with."""
        if request.workspace or source.workspace is None:
            cause = (
                "chooses its own folder, so leave out `workspace`"
                if request.workspace
                else "needs a session with a workspace"
            )
            raise InvalidRequest(f"`worktree` {cause}.", param="worktree", code="invalid_value")
        origin = Path(await self.workspaces.require_allowed(db.caller, source))
        snapshot_id = await self._snapshot_id(db, source, point)
        snapshot = await self.workspaces.snapshots.get(snapshot_id)
        repositories = snapshot.repositories if snapshot else {}
        # A checkpoint in format 6 knows no commit.
        repositories = repositories or (await self.workspaces.snapshot(db, source)).repositories
        parent = self.workspaces.settings.worktrees
        # A key may be able to write the repository's config, and yet have no right to run a program.
        trusts_config = not source.owner_id
        async with self.workspaces.sandboxes.confining_git(db, source):
            worktree, folder = await asyncio.to_thread(
                worktrees.create, parent, new_uid()[:8], origin, repositories, trusts_config=trusts_config
            )
        # It outlives a worktree that it was forked from, so it is of that one's project.
        project = Worktree.of(source)
        return replace(worktree, origin=project.origin) if project else worktree, folder, snapshot_id

    async def _fill(self, source: Session, worktree: Worktree, folder: Path, snapshot_id: int) -> None:
        await self.workspaces.snapshots.fill(folder, snapshot_id, is_empty=worktree.branch is None)
        if snapshot := await self.workspaces.snapshots.get(snapshot_id):
            origin = Path(source.workspace or "")
            await asyncio.to_thread(nested_clones.add, origin, folder, snapshot.repositories)

    async def _snapshot_id(self, db: Database, source: Session, point: Checkpoint | None) -> int:
        snapshot_id = point.snapshot_id if point else await self.workspaces.snapshot_id(db, source)
        if snapshot_id is None:
            raise Conflict("This checkpoint holds no files.", param="checkpoint_id", code="snapshot_gone")
        return snapshot_id

    async def _moved_to(
        self, db: Database, source: Session, point: Checkpoint | None, folder: Path
    ) -> Changes:
        written = await db.read(lambda tx: spans.written(tx, source.id))
        snapshot = await self.workspaces.snapshots.take(folder, written)
        files = {"span_id": (point or source).span_id, "snapshot_id": snapshot.id}
        return {"workspace": str(folder), "folder_id": snapshot.folder_id, "worktree": None, **files}


def _source(tx: Transaction, session_uid: str, request: ForkRequest) -> tuple[Session, Checkpoint | None]:
    session = session_named(tx, session_uid)
    require_floor(access.owner_of(tx, session), request.sandbox)
    if request.checkpoint_id is not None:
        return session, reachable_checkpoint(tx, session, request.checkpoint_id)
    if session.active_run_id is None:
        return session, None
    if at_rest := checkpoints.last_at(tx, session.id, runs.get(tx, session.active_run_id).start_id):
        return session, at_rest
    raise Conflict("The session has a run in progress. Name a checkpoint to fork from.", code="session_busy")
