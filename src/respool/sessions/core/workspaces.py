"""The folders that sessions may work in."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import Path

from respool.errors import Forbidden, InvalidRequest
from respool.sessions.core.locks import folders_overlap
from respool.sessions.node.node import Runtime
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import keys, rewinds, runs, sessions
from respool.text import clean
from respool.workspace.changes import decode_moves, inverse

# Where an external agent works if its session names no folder: its tools cannot do without one.
FIRST_ROOT = "."


async def allowed_workspace(runtime: Runtime, name: str, *, must_exist: bool = True) -> str:
    """The real path of a folder under one of the roots. A relative name starts at the first that is allowed."""
    if key := keys.caller.get():
        name = await asyncio.to_thread(_granted, name, key.grants.workspaces)
    return await asyncio.to_thread(_allowed, runtime, name, must_exist, runtime.settings.workspace_roots)


async def grant_root(runtime: Runtime, name: str) -> str:
    """Make a folder a root until the server stops. The caller must have proved to be its operator."""
    folder = await asyncio.to_thread(_allowed, runtime, name, True, [Path("/")])
    roots = runtime.settings.workspace_roots
    if not any(Path(folder).is_relative_to(root) for root in roots):
        roots.append(Path(folder))
    return folder


async def workspaces_in_use(db: Database) -> list[Path]:
    """Where the runs that have not finished work."""

    def read(tx: Transaction) -> set[str | None]:
        return {sessions.get(tx, run.session_id).workspace for run in runs.unfinished(tx)}

    return [Path(workspace) for workspace in await db.read(read) if workspace]


def _granted(name: str, folders: tuple[str, ...]) -> str:
    with suppress(OSError, RuntimeError):
        folder = Path(*folders[:1], name).resolve()
        if any(folder.is_relative_to(each) for each in folders):
            return str(folder)
    message = f"This key may work only under the folders that it was granted: {', '.join(folders) or 'none'}."
    raise Forbidden(message, param="workspace", code="workspace_not_allowed")


def _allowed(runtime: Runtime, name: str, must_exist: bool, roots: list[Path]) -> str:
    roots = [root.resolve() for root in roots]
    try:
        folder = Path(*roots[:1], Path(name).expanduser()).resolve()
        exists = folder.is_dir()
    except (OSError, RuntimeError) as error:
        raise _refused(f"The workspace cannot be opened: {error}.", "workspace_not_found") from None
    if not any(folder.is_relative_to(root) for root in roots):
        listed = ", ".join(map(str, roots))
        message = f"The workspace must lie under one of the server's roots: {listed}. Add one with --workspace-root."
        raise _refused(message, "workspace_not_allowed")
    if folder.is_relative_to(runtime.settings.data.resolve()):
        raise _refused("The workspace must not lie in the server's data folder.", "workspace_not_allowed")
    if clean(str(folder)) != str(folder):
        raise _refused("The workspace's real path is not valid UTF-8.", "workspace_not_allowed")
    if must_exist and not exists:
        raise _refused(f"The workspace {folder} is not a folder that exists.", "workspace_not_found")
    return str(folder)


def _refused(message: str, code: str) -> InvalidRequest:
    return InvalidRequest(clean(message), param="workspace", code=code)


async def undo_unfinished(runtime: Runtime, folder: str) -> None:
    """Raises if the files cannot be put back. The rewind then stays on record, and blocks the folder."""
    for rewind in await runtime.db.read(rewinds.unfinished):
        if folders_overlap(folder, rewind.workspace):
            await runtime.snapshots.apply(Path(rewind.workspace), inverse(decode_moves(rewind.moves)))
            await runtime.db.write(partial(rewinds.remove, rewind_id=rewind.id), is_vital=True)
