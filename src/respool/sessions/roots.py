"""The folders that sessions may work in."""

import asyncio
from pathlib import Path

from respool.errors import InvalidRequest
from respool.sessions.runtime import Runtime
from respool.text import clean


async def allowed_workspace(runtime: Runtime, name: str, *, must_exist: bool = True) -> str:
    """The real path of a folder under one of the roots. A relative name starts at the first root."""
    return await asyncio.to_thread(_allowed, runtime, name, must_exist)


def _allowed(runtime: Runtime, name: str, must_exist: bool) -> str:
    roots = [root.resolve() for root in runtime.settings.workspace_roots]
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
