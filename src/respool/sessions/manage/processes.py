"""Background processes outlive a run that completed. This lists and ends them."""

from respool.errors import NotFound
from respool.history.runs import Run
from respool.processes.registry import Background
from respool.sessions.core.access import require_here
from respool.sessions.core.lookups import session_named
from respool.sessions.node.node import Runtime
from respool.store.tables import runs


async def processes_of(runtime: Runtime, session_uid: str) -> list[tuple[Background, Run]]:
    session = await runtime.db.read(lambda tx: session_named(tx, session_uid))
    require_here(session, runtime.db.node)
    found = await runtime.processes.of_session(session.id)
    return await runtime.db.read(lambda tx: [(process, runs.get(tx, process.run_id)) for process in found])


async def end_process(runtime: Runtime, session_uid: str, process_id: int) -> None:
    session = await runtime.db.read(lambda tx: session_named(tx, session_uid))
    require_here(session, runtime.db.node)
    if not await runtime.processes.end(session.id, process_id):
        raise NotFound("The session has no such process. It may have ended.", code="process_not_found")
