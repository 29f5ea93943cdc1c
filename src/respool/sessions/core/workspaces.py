"""The folders that sessions may work in, and their snapshots."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from respool.config import Settings
from respool.errors import Forbidden, InvalidRequest
from respool.history.keys import Caller
from respool.history.sessions import Session, Worktree
from respool.sessions.core import access
from respool.sessions.core.locks import folders_overlap
from respool.sessions.core.lookups import require_here
from respool.sessions.core.sandboxes import Sandboxes
from respool.store.db.database import Database
from respool.store.tables import rewinds, sessions, spans
from respool.text import clean
from respool.workspace.changes import GitMove, Snapshot, decode_git_moves, decode_moves, inverse
from respool.workspace.snapshots import Snapshots

# Where an external agent works if its session names no folder: its tools cannot do without one.
FIRST_ROOT = "."


@dataclass(frozen=True, slots=True)
class Workspaces:
    """Checks a session's folder against the server's roots, and takes its snapshots."""

    settings: Settings
    snapshots: Snapshots
    last_end: int  # until when the processes of the server before this one lived
    sandboxes: Sandboxes
    granted_roots: set[Path] = field(default_factory=set)

    async def allowed(self, caller: Caller, name: str, *, must_exist: bool = True) -> str:
        """The real path of a folder under one of the roots. A relative name starts at the first that is allowed."""

        def check() -> str:
            roots, folder = self.settings.workspace_roots, access.granted_folder(caller, name)
            # A key must not hear what the roots are.
            if caller.key and not any(Path(folder).is_relative_to(root.resolve()) for root in roots):
                raise _refused(
                    "The folder that this key was granted is no longer under one of the server's roots."
                )
            return self._under(roots, folder, must_exist)

        return await asyncio.to_thread(check)

    async def require_allowed(self, caller: Caller, session: Session, *, must_exist: bool = True) -> str:
        """The real path of a session's workspace. A worktree of ours is allowed if the project that it is of is."""
        assert session.workspace
        if worktree := Worktree.of(session):
            with suppress(InvalidRequest, Forbidden):
                await self.allowed(caller, worktree.origin, must_exist=False)
                return await asyncio.to_thread(
                    self._under, [Path(worktree.path)], session.workspace, must_exist
                )
        return await self.allowed(caller, session.workspace, must_exist=must_exist)

    async def grant_root(self, name: str) -> str:
        """Make a folder a root until the server stops. The caller must have proved to be its operator."""
        folder = await asyncio.to_thread(self._under, [Path("/")], name, must_exist=True)
        roots = self.settings.workspace_roots
        if not any(Path(folder).is_relative_to(root) for root in roots):
            roots.append(Path(folder))
            self.granted_roots.add(Path(folder))
        return folder

    def is_only_granted(self, folder: str) -> bool:
        """Whether the next server will lack the roots that a folder lies under."""
        above = {root for root in self.settings.workspace_roots if Path(folder).is_relative_to(root)}
        return bool(above) and above <= self.granted_roots

    async def snapshot(self, db: Database, session: Session, *, is_vital: bool = False) -> Snapshot:
        assert session.workspace
        require_here(session, db.node)
        if session.no_snapshots:
            return await self.snapshots.declined(session.no_snapshots)
        written = await db.read(lambda tx: spans.written(tx, session.id))
        async with self.sandboxes.confining_git(db, session):
            return await self.snapshots.take(Path(session.workspace), written, is_vital=is_vital)

    async def snapshot_id(self, db: Database, session: Session) -> int | None:
        """That of the session's files as they are now, if it has any.

        A key can read a snapshot, so it gets none of a folder that has been taken from it.
        """
        if session.workspace and db.caller.key:
            await self.require_allowed(db.caller, session, must_exist=False)
        return (await self.snapshot(db, session)).id if session.workspace else None

    async def undo_unfinished_rewinds(self, db: Database, folder: str) -> None:
        """Put back the files of a rewind that failed or crashed half-way. It has moved no pointer yet.

        Raises if they cannot be put back. The rewind then stays on record, and blocks the folder.
        """
        for rewind in await db.read(rewinds.unfinished):
            if folders_overlap(folder, rewind.workspace):
                # A commit whose sync failed stays in SQLite's log until the next, and a restart would take it.
                await db.write(partial(rewinds.keep_unfinished, rewind_id=rewind.id), is_vital=True)
                root = Path(rewind.workspace)
                back = [
                    GitMove(path, target, current)
                    for path, current, target in decode_git_moves(rewind.git_moves)
                ]
                session = await db.read(partial(sessions.get, session_id=rewind.session_id))
                async with self.sandboxes.confining_git(db, session):
                    await self.snapshots.apply_git(root, back)
                await self.snapshots.apply(root, inverse(decode_moves(rewind.moves)))
                await db.write(partial(rewinds.remove, rewind_id=rewind.id), is_vital=True)

    def _under(self, roots: list[Path], name: str, must_exist: bool) -> str:
        roots = [root.resolve() for root in roots]
        try:
            folder = Path(*roots[:1], Path(name).expanduser()).resolve()
            exists = folder.is_dir()
        except (OSError, RuntimeError) as error:
            raise _refused(f"The workspace cannot be opened: {error}.", "workspace_not_found") from None
        if not any(folder.is_relative_to(root) for root in roots):
            listed = ", ".join(map(str, roots))
            advice = "Add one with --workspace-root."
            raise _refused(f"The workspace must lie under one of the server's roots: {listed}. {advice}")
        if folder.is_relative_to(self.settings.data.resolve()):
            raise _refused("The workspace must not lie in the server's data folder.")
        if clean(str(folder)) != str(folder):
            raise _refused("The workspace's real path is not valid UTF-8.")
        if must_exist and not exists:
            raise _refused(f"The workspace {folder} is not a folder that exists.", "workspace_not_found")
        return str(folder)


def _refused(message: str, code: str = "workspace_not_allowed") -> InvalidRequest:
    return InvalidRequest(clean(message), param="workspace", code=code)
