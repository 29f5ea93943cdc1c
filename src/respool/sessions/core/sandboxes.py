"""Each session's sandbox, and what it hides."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from respool.config import Settings
from respool.config.modes import SandboxMode
from respool.history.keys import Caller
from respool.history.sessions import Session, Worktree
from respool.processes.sandbox import backend
from respool.processes.sandbox.policy import Sandbox, SandboxUnavailable
from respool.sessions.core import access
from respool.sessions.core.sandbox_modes import mode_of, strictest
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import sessions
from respool.workspace import git


def repository_around(workspace: Path, owner: Caller, worktree: Worktree | None) -> Path | None:
    """The top of the repository above a workspace, if it may be read. That of a home folder holds too much."""
    top = git.top_around(workspace)
    if top is None or top == workspace or Path.home().resolve().is_relative_to(top):
        return None
    return top if access.may_see(owner, top) or (worktree and top == Path(worktree.path)) else None


class Sandboxes:
    """Builds sandboxes, and keeps their private temporary folders until the server stops."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._temp: Path | None = None
        self._is_known_to_work = False

    async def of(self, db: Database, session: Session) -> Sandbox | None:
        """None for a session that has none."""
        sandbox = await self._bounds_of(db, session)
        if sandbox is None:
            return None
        temp = await self._temp_of(session)
        return replace(sandbox, temp=temp, secrets=(*sandbox.secrets, temp.parent))

    @asynccontextmanager
    async def confining_git(self, db: Database, session: Session) -> AsyncIterator[None]:
        """Meanwhile, the server's git runs in the session's sandbox, if it has one."""
        with git.confined(await self._bounds_of(db, session)):
            yield

    @asynccontextmanager
    async def confining_git_to(
        self, db: Database, workspace: Path, asked: SandboxMode | None
    ) -> AsyncIterator[None]:
        """The same, for a session that the caller is about to make."""
        mode = strictest(asked or self._settings.sandbox, access.sandbox_floor(db.caller))
        with git.confined(await self._bounds(db, workspace, mode, db.caller, None)):
            yield

    async def require_available(self, db: Database, session: Session) -> None:
        """Refuse a session that must have a sandbox, if this machine can give none."""
        if not self._is_known_to_work and await self.of(db, session):
            if problem := await asyncio.to_thread(backend.problem):
                raise SandboxUnavailable(problem)
            self._is_known_to_work = True
            git.forget_answers()  # until now, it may have failed for want of a sandbox

    async def remove_temp(self, session_id: int) -> None:
        if self._temp:
            await asyncio.to_thread(shutil.rmtree, self._temp / str(session_id), ignore_errors=True)

    async def close(self) -> None:
        if self._temp:
            await asyncio.to_thread(shutil.rmtree, self._temp, ignore_errors=True)

    async def _bounds_of(self, db: Database, session: Session) -> Sandbox | None:
        if session.workspace is None:
            return None
        owner = await db.read(lambda tx: access.owner_of(tx, session)) if session.owner_id else db.caller
        mode = mode_of(self._settings, session, owner)
        return await self._bounds(db, Path(session.workspace), mode, owner, Worktree.of(session))

    async def _bounds(
        self, db: Database, workspace: Path, mode: SandboxMode, owner: Caller, worktree: Worktree | None
    ) -> Sandbox | None:
        """A sandbox that has yet to be given its temporary folder."""
        if mode == "off":
            return None
        settings = self._settings
        repository = await asyncio.to_thread(repository_around, workspace, owner, worktree)
        neighbours = await db.read(lambda tx: _workspaces_under(tx, repository)) if repository else []
        roots = [*settings.workspace_roots, settings.worktrees, *neighbours]
        return Sandbox(
            workspace,
            Path(os.devnull),
            settings.tools.sandbox,
            is_offline=mode == "offline",
            secrets=tuple(filter(None, [settings.data, settings.config_file])),
            others=tuple(each for each in roots if not each.is_relative_to(workspace)),
            repository=repository,
        )

    async def _temp_of(self, session: Session) -> Path:
        """Made again if the system has cleaned it away."""
        if self._temp is None or not await asyncio.to_thread(self._temp.exists):
            self._temp = await asyncio.to_thread(_new_temp)
        folder = self._temp / str(session.id)
        await asyncio.to_thread(folder.mkdir, exist_ok=True)
        return folder


def _new_temp() -> Path:
    return Path(tempfile.mkdtemp(prefix="respool-sandboxes-")).resolve()


def _workspaces_under(tx: Transaction, folder: Path) -> list[Path]:
    return sorted({Path(each.workspace or "") for each in sessions.working_under(tx, str(folder))})
