"""What a call that waits for approval would do to a file."""

import asyncio
from pathlib import Path

from respool import safe_json
from respool.history.approvals import Approval
from respool.history.sessions import BUILTIN, Session
from respool.sessions.lookup import run_named
from respool.sessions.roots import allowed_workspace
from respool.sessions.runtime import Runtime
from respool.store import open_calls, sessions
from respool.store.transaction import Transaction
from respool.text import clean
from respool.tools.base import ToolError
from respool.tools.changing import rehearsed
from respool.tools.scope import Scope
from respool.workspace.hunks import Matcher
from respool.workspace.patches import MAX_FILE_BYTES, MAX_FILE_STEPS


async def proposed_change(runtime: Runtime, run_uid: str, call_id: str) -> str | None:
    """The hunks of a diff from the file as it is now.

    None if the call is no such change, if it would fail, or if the file is on another node.
    """

    def read(tx: Transaction) -> tuple[Session, int, Approval | None]:
        run = run_named(tx, run_uid)
        asked = next((each for each in open_calls.pending(tx, run.id) if each.call_id == call_id), None)
        return sessions.get(tx, run.session_id), run.id, asked

    session, run_id, asked = await runtime.db.read(read)
    if not (asked and asked.tool in ("write", "edit") and session.agent == BUILTIN and session.workspace):
        return None
    if session.node != runtime.db.node:
        return None
    folder = Path(await allowed_workspace(runtime, session.workspace))
    scope = Scope(folder, runtime.settings, runtime.processes, session.id, run_id, _never_written)
    try:
        before, after = await rehearsed(scope, asked.tool, safe_json.loads(clean(asked.arguments).encode()))
    except ToolError:
        return None
    return await asyncio.to_thread(_hunks, before, after)


def _hunks(before: bytes, after: bytes) -> str | None:
    if max(len(before), len(after)) > MAX_FILE_BYTES:
        return None
    old, new = (data.decode(errors="replace") for data in (before, after))
    return "".join(Matcher(old, new, MAX_FILE_STEPS).hunks())


async def _never_written(path: Path) -> None:
    raise AssertionError("A rehearsal writes nothing.")
