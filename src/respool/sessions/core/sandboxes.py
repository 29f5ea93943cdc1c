"""Each session's sandbox: whether it has one, and what that hides."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from respool.config import Settings
from respool.config.modes import SandboxMode
from respool.errors import Conflict
from respool.history.keys import Caller
from respool.history.sessions import Session, Worktree
from respool.processes.sandbox import backend
from respool.processes.sandbox.policy import Access, Sandbox, SandboxUnavailable
from respool.sessions.core import access
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import sessions
from respool.workspace import git
from respool.workspace.changes import shown


def strictest(*modes: SandboxMode) -> SandboxMode:
    return max(modes, key=get_args(SandboxMode).index)


def mode_of(settings: Settings, session: Session, owner: Caller) -> SandboxMode:
    return strictest(session.sandbox or settings.sandbox, access.sandbox_floor(owner))


class Sandboxes:
    """Builds sandboxes, and keeps their private temporary folders until the server stops."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._temp: Path | None = None
        self._is_known_to_work = False

    async def of(self, db: Database, session: Session) -> Sandbox | None:
        """None for a session that has none."""
        if session.workspace is None:
            return None
        owner = await db.read(lambda tx: access.owner_of(tx, session)) if session.owner_id else db.caller
        mode = mode_of(self._settings, session, owner)
        if mode == "off":
            return None
        workspace = Path(session.workspace)
        repository = await asyncio.to_thread(self._repository, session, owner)
        neighbours = await db.read(lambda tx: _workspaces_under(tx, repository)) if repository else []
        settings, temp = self._settings, await self._temp_of(session)
        roots = [*settings.workspace_roots, settings.worktrees, *neighbours]
        return Sandbox(
            workspace,
            temp,
            settings.tools.sandbox,
            is_offline=mode == "offline",
            secrets=tuple(filter(None, [settings.data, settings.config_file, temp.parent])),
            others=tuple(each for each in roots if not each.is_relative_to(workspace)),
            repository=repository,
        )

    async def require_available(self, db: Database, session: Session) -> None:
        """Refuse a session that must have a sandbox, if this machine can give none."""
        if not self._is_known_to_work and await self.of(db, session):
            if problem := await asyncio.to_thread(backend.problem):
                raise SandboxUnavailable(problem)
            self._is_known_to_work = True

    async def require_own_repositories(self, db: Database, session: Session, tops: Iterable[str]) -> None:
        """Refuse to copy a repository that is out of the sandbox's sight. `tops` are relative to the workspace."""
        sandbox = await self.of(db, session)
        top = await asyncio.to_thread(_leading_out_of_sight, sandbox, tops) if sandbox else None
        if top:
            message = (
                f"{shown(str(top / '.git'))} leads to a repository that this session's sandbox does not show."
            )
            raise Conflict(
                f"{message} Remove it, or list that repository under `tools.sandbox.read`.",
                code="repository_hidden",
            )

    async def remove_temp(self, session_id: int) -> None:
        if self._temp:
            await asyncio.to_thread(shutil.rmtree, self._temp / str(session_id), ignore_errors=True)

    async def close(self) -> None:
        if self._temp:
            await asyncio.to_thread(shutil.rmtree, self._temp, ignore_errors=True)

    async def _temp_of(self, session: Session) -> Path:
        """Made again if the system has cleaned it away."""
        if self._temp is None or not await asyncio.to_thread(self._temp.exists):
            self._temp = await asyncio.to_thread(_new_temp)
        folder = self._temp / str(session.id)
        await asyncio.to_thread(folder.mkdir, exist_ok=True)
        return folder

    def _repository(self, session: Session, owner: Caller) -> Path | None:
        """Git needs to read all of the repository around a workspace. That of a home folder holds too much."""
        workspace = Path(session.workspace or "")
        top, worktree = git.top_around(workspace), Worktree.of(session)
        if top is None or top == workspace or Path.home().resolve().is_relative_to(top):
            return None
        return top if access.may_see(owner, top) or (worktree and top == Path(worktree.path)) else None


def _leading_out_of_sight(sandbox: Sandbox, tops: Iterable[str]) -> Path | None:
    """A command may have written a `.git` that leads anywhere, and the server's git would follow it."""
    view = sandbox.view(os.environ)
    for top in (Path(os.path.normpath(sandbox.workspace / each)) for each in tops):
        folders = git.Repository(top).folders() if view.access(top) is not Access.NONE else None
        used = (*folders, folders[1] / "objects") if folders else ()
        if any(view.access(each.resolve()) is Access.NONE for each in used):
            return top
    return None


def _new_temp() -> Path:
    return Path(tempfile.mkdtemp(prefix="respool-sandboxes-")).resolve()


def _workspaces_under(tx: Transaction, folder: Path) -> list[Path]:
    return sorted({Path(each.workspace or "") for each in sessions.working_under(tx, str(folder))})
